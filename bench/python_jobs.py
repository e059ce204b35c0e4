"""Races Python's jobs against the programs on the same cached files, and prints each ratio with its aim.

./dev exec scripts/python-env python bench/python_jobs.py [small] [large] [--rounds N] [--folder DIR]

A call is timed inside this process, and a program from its start to its end.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import hopsum

# The number of files, and the size of each.
DATA = {"small": (100_000, 4096), "large": (4, 512 << 20)}


def make_files(count: int, size: int) -> list[str]:
    """Every second file is a copy of the one before it."""
    paths = [f"data/{index // 500:03}/{index:06}" for index in range(count)]
    for index, path in enumerate(paths):
        if index % 2 == 0:
            block = os.urandom(min(size, 1 << 20))
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") as file:
            file.writelines([block] * (size // len(block)))
    os.sync()
    return paths


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def race(name: str, call: Callable[[], object], command: str, rounds: int) -> None:
    """The two take turns, so that a busy moment affects them alike. The best round of each counts."""
    ways: tuple[Callable[[], object], ...] = (
        call,
        partial(subprocess.run, command.split(), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
    )
    walls: list[list[float]] = [[], []]
    cpus: list[list[float]] = [[], []]
    for _ in range(rounds):
        for way, wall, cpu in zip(ways, walls, cpus, strict=True):
            start, start_cpu = time.perf_counter(), cpu_seconds()
            result = way()
            wall.append(time.perf_counter() - start)
            cpu.append(cpu_seconds() - start_cpu)
            if not result:
                raise SystemExit(f"{name} failed: {result}")
            del result
    (ours, theirs), (our_cpu, their_cpu) = map(min, walls), map(min, cpus)
    print(f"{name}: {ours:.3f} s, {theirs / ours:.2f}x the program (aim 0.9); {their_cpu / our_cpu:.2f}x by CPU time")


def race_all(name: str, rounds: int) -> None:
    paths = make_files(*DATA[name])
    Path("paths").write_text("\n".join(paths))
    write = partial(hopsum.write_manifest, "data")
    subprocess.run(["hopsum", "-r", "data", "-o", "list"], check=True)
    listed = [line.split()[0] for line in Path("list").read_text().splitlines()]
    write("ours")
    if [digest.hex() for digest in hopsum.hash_files(paths)] != listed or Path("ours").read_text() != Path(
        "list"
    ).read_text():
        raise SystemExit("a digest is wrong")

    races: dict[str, tuple[Callable[[], object], str]] = {
        "hash_files": (lambda: list(hopsum.hash_files(paths)), "hopsum --files-from paths"),
        "write_manifest": (partial(write, "ours", overwrite=True), "hopsum -r data -o theirs --force"),
        "update": (partial(write, "ours", update=True), "hopsum -r data -o theirs --update"),
        "check": (partial(hopsum.check, "list"), "hopsum -c list --quiet"),
        "audit": (partial(hopsum.audit, "list", "data"), "hopsum -c list --audit data"),
        "compare": (partial(hopsum.compare, "list", "ours"), "hopsum --compare list ours"),
        "find_duplicates": (partial(hopsum.find_duplicates, "data"), "hopsum-dedup find data"),
    }
    for job, (call, command) in races.items():
        race(f"{name} files, {job}", call, command, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="*", help=f"of {', '.join(DATA)}; both by default")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--folder", help="where to put the files, which take up to 2 GiB")
    arguments = parser.parse_args()
    if unknown := set(arguments.data) - set(DATA):
        parser.error(f"there is no data called {min(unknown)}")
    for name in arguments.data or DATA:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder, chdir(folder):
            race_all(name, arguments.rounds)


if __name__ == "__main__":
    main()
