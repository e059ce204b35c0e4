"""Times a scrub against a plain check, watches how evenly --rate reads, and times the choice among many files.

usage: ./dev exec python bench/scrub.py [--mib N] [--files N] [WORKLOAD...]
The temporary folder must be on a disk that has direct I/O.
"""

import argparse
import os
import random
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from workloads import MIB, output, race, run_in_fresh_folders

WINDOW = 5.0


def make_files(folder: str, count: int, size: int) -> None:
    generator = random.Random(1)
    pool = memoryview(os.urandom(size + MIB))
    os.mkdir(folder)
    for name in range(count):
        Path(folder, str(name)).write_bytes(pool[generator.randrange(MIB) :][:size])
    output(f"sync; hopsum -r {folder} -o {folder}.k12")


def no_limit(size: int) -> None:
    for folder, count, each in (
        ("large", 8, size // 8),
        ("medium", size // 3_000_000, 3_000_000),
        ("small", 10_000, 4000),
    ):
        make_files(folder, count, each)
        check = f"hopsum -c {folder}.k12"
        race(
            f"a scrub of {count:,} files of {each:,} bytes, against -c --direct",
            f"{check} --scrub",
            f"{check} --direct",
        )
        output(f"rm -r {folder}")


def bytes_read_by(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


def watch(what: str, command: str, rate: int, reader: int | None = None) -> None:
    """Samples the kernel's count of the bytes that were read, and gives the lowest and highest rate of any window."""
    samples: list[tuple[float, int]] = []
    with subprocess.Popen([*shlex.split(command), f"--rate={rate}"], stdout=subprocess.DEVNULL) as process:
        while not samples or samples[-1][0] < samples[0][0] + WINDOW + 2:
            if process.poll() is not None:
                raise SystemExit(f"{what}: it ended too soon")
            samples.append((time.monotonic(), bytes_read_by(reader or process.pid)))
            time.sleep(0.02)
        process.kill()
    ratios = []
    for start, before in samples:
        if later := next((sample for sample in samples if sample[0] >= start + WINDOW), None):
            ratios.append((later[1] - before) / (later[0] - start) / rate)
    print(f"{what}, at {rate / MIB:g} MiB/s: {min(ratios):.3f} to {max(ratios):.3f} of the rate", flush=True)


def rates(size: int) -> None:
    make_files("large", 2, size // 2)
    make_files("small", 2000, 100_000)
    command = ["hopsumd", "--listen", "unix:socket", "--root", os.getcwd(), "--log-level", "error"]
    with subprocess.Popen(command) as daemon:
        try:
            while not os.path.exists("socket") and daemon.poll() is None:
                time.sleep(0.05)
            on_server = "--server unix:socket --on-server"
            for folder, rate in ("large", size // 10), ("small", 20 * MIB):
                scrub = f"hopsum -c {folder}.k12 --scrub --for 1h"
                watch(f"a scrub of {folder} files", scrub, rate)
                watch("the same, --on-server", f"{scrub} {on_server}", rate, daemon.pid)
            watch("hashing a large file", "hopsum large/0", MIB)
            watch("hopsum-dedup estimate", "hopsum-dedup estimate large", size // 10)
        finally:
            daemon.terminate()


def time_to_first_verdict(command: str) -> float:
    start = time.perf_counter()
    with subprocess.Popen(shlex.split(command), stdout=subprocess.PIPE) as process:
        assert process.stdout
        line = process.stdout.readline()
        taken = time.perf_counter() - start
        process.kill()
    if not line.endswith(b": OK\n"):
        raise SystemExit(f"{command} printed {line!r}")
    return taken


def choice(count: int) -> None:
    """Each folder is a link to one of 1,000 files, which makes the names quickly. The scrub cannot tell."""
    make_files("files", 1000, 100)
    lines = [line.split("  files/") for line in Path("files.k12").read_text().splitlines()]
    os.makedirs("archive/collections")
    with open("many.k12", "w") as manifest:
        for folder in range(count // 1000):
            os.symlink("../../files", f"archive/collections/box-{folder:04}")
            manifest.writelines(f"{digest}  archive/collections/box-{folder:04}/{name}\n" for digest, name in lines)
    scrub = "hopsum -c many.k12 --scrub"

    def report(what: str, before: str) -> None:
        taken = []
        for _ in range(3):
            output(before)
            taken.append(time_to_first_verdict(f"{scrub} --for 1h --share 5"))
        print(f"{count:,} files, {what}: {statistics.median(taken):.2f} s to the first verdict", flush=True)

    report("with no record", "rm -f many.k12.hopsum-scrub")
    output(f"{scrub} --quiet; {scrub} --quiet --share 30")
    report("with a record of all", "true")
    report("after an update, which has the record rewritten", "sed -i '$d' many.k12; sync")
    print(f"the record has {os.path.getsize('many.k12.hopsum-scrub') / count:.0f} bytes for each file")


def main() -> None:
    workloads: dict[str, Callable[[], None]] = {
        "no-limit": lambda: no_limit(arguments.mib * MIB),
        "rate": lambda: rates(arguments.mib * MIB),
        "choice": lambda: choice(arguments.files),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048)
    parser.add_argument("--files", type=int, default=1_000_000)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(workloads))
    arguments: argparse.Namespace = parser.parse_args()
    run_in_fresh_folders([workloads[name] for name in arguments.workloads or workloads])


if __name__ == "__main__":
    main()
