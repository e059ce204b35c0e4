"""Times MD5, SHA-1, SHA-2 and SHA3-256 against the fastest of OpenSSL, RHash and coreutils, one process for each core.

usage: ./dev exec python bench/checksums.py [WORKLOAD...]
It needs about 4 GiB in the temporary folder, which must be on a disk for `uncached` and stay cached for the rest.
"""

import argparse
import os
import random
import shutil
from collections.abc import Callable
from pathlib import Path

from workloads import GIB, MIB, output, peak_mib, race, race_uncached, run_in_fresh_folders, seconds

FUNCTIONS = "md5", "sha1", "sha256", "sha512", "sha3-256"


def write_files(count: int, least: int, most: int) -> list[Path]:
    generator = random.Random(1)
    pool = memoryview(generator.randbytes(most + MIB))
    files = [Path(f"files/{index // 1000:03}/{index:06}") for index in range(count)]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pool[generator.randrange(MIB) :][: generator.randrange(least, most)])
    os.sync()
    return files


def race_the_fastest(what: str, files: list[Path]) -> None:
    """The peers are given the names, already shared out, so only hopsum pays for walking the folder."""
    cores = len(os.sched_getaffinity(0))
    for core in range(cores):
        Path(f"names{core}").write_text("".join(f"{path}\n" for path in files[core::cores]))
    for name in FUNCTIONS:
        tools = [f"openssl dgst -r -{name}", f"rhash --{name}", f"{name}sum"]
        tools = [tool for tool in tools if shutil.which(tool.split()[0])]
        peers = ["".join(f"xargs {tool} <names{core} & " for core in range(cores)) + "wait" for tool in tools]
        ours = f"hopsum -a {name} -r files"
        if output(ours) != output(f"find files -type f | sort | xargs {tools[0]}").replace(" *", "  "):
            raise SystemExit(f"hopsum and OpenSSL disagree on {name}")
        fastest = min(zip(seconds(*peers, runs=1), peers, tools, strict=True))
        race(f"{what}, {name}, against {fastest[2].split()[0]}", ours, fastest[1], runs=3)


def large() -> None:
    race_the_fastest("256 files of 1 to 16 MiB", write_files(256, MIB, 16 * MIB))
    both = "hopsum -a md5,sha256 -r files"
    race("MD5 and SHA-256, against hashdeep", both, "hashdeep -c md5,sha256 -r files", "hashdeep", 1)
    output("hopsum -a sha256 -r files -o sums")
    race("-c of SHA-256 with no -a, against writing the list", "hopsum -c sums", "hopsum -a sha256 -r files", runs=3)
    race("-c with -o, against without", "hopsum -c sums -o manifest --force", "hopsum -c sums", runs=3)


def small() -> None:
    race_the_fastest("100,000 files under 8 KB", write_files(100_000, 1, 8000))


def lone() -> None:
    output(f"head -c {GIB // 2} /dev/urandom >file; sync")
    for name in FUNCTIONS:
        race(f"one file, {name}, against openssl", f"hopsum -a {name} file", f"openssl dgst -{name} file", "openssl", 3)


def uncached() -> None:
    files = write_files(256, MIB, 16 * MIB)
    for name in "md5", "sha256":
        ours = f"hopsum -a {name} -r files"
        output("cat files/*/* >/dev/null")
        rate = sum(path.stat().st_size for path in files) / seconds(ours, runs=3)[0] / 1e9
        disk = "ls files/*/* | xargs -P16 -I@ dd if=@ of=/dev/null bs=4M iflag=direct"
        race_uncached(f"256 uncached files, {name} ({rate:.1f} GB/s when cached)", files, ours, {"dd": disk})


def million() -> None:
    write_files(1_000_000, 1, 2000)
    for command in "hopsum -a sha256 -r files -o sums", "hopsum -c sums":
        print(f"peak memory for a million files, {command}: {peak_mib(command):.0f} MiB")


def main() -> None:
    workloads: dict[str, Callable[[], None]] = {run.__name__: run for run in (large, small, lone, uncached, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(workloads))
    arguments = parser.parse_args()
    run_in_fresh_folders([workloads[name] for name in arguments.workloads or workloads])


if __name__ == "__main__":
    main()
