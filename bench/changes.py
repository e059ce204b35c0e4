"""Times the jobs that read only what has changed, and qcow2 images, each against a peer in the same run.

usage: ./dev exec python bench/changes.py [--image-gib N] [WORKLOAD...]
The temporary folder must have room for the image, and memory must keep it cached. `qcow2` needs qemu-img.
"""

import argparse
import os
import random
import shutil
from collections.abc import Callable
from pathlib import Path

from workloads import GIB, MIB, output, race, run_in_fresh_folders

CLUSTER = 64 << 10


def expect_same(*commands: str) -> None:
    if len({output(command).split()[0] for command in commands}) != 1:
        raise SystemExit(f"these disagree: {commands}")


def changed_image(size: int) -> None:
    generator = random.Random(1)
    pool = memoryview(generator.randbytes(65 * MIB))
    with open("image", "wb") as file:
        for _ in range(size // (64 * MIB)):
            file.write(pool[generator.randrange(MIB) :][: 64 * MIB])
    output("hopsum image --write-map map")
    offsets = sorted(CLUSTER * index for index in generator.sample(range(size // CLUSTER), size // CLUSTER // 1000))
    with open("image", "r+b") as file:
        for offset in offsets:
            os.pwrite(file.fileno(), generator.randbytes(CLUSTER), offset)
    Path("list").write_text("".join(f"{offset} {CLUSTER}\n" for offset in offsets))
    output("sync; cat image >/dev/null")
    update, whole = "hopsum image --base-map map --changed list", "hopsum image"
    expect_same(update, whole)
    race(f"{size // GIB} GiB with 0.1% changed, against all of it", update, whole)
    if shutil.which("fincore"):
        print(f"of the image, cached: {int(output('fincore --bytes --noheadings --output RES image')) / size:.0%}")
    race(
        "the same, both writing a map", f"{update} --write-map new --force", f"{whole} --write-map new --force", runs=3
    )


def qcow2() -> None:
    if not shutil.which("qemu-img"):
        print("qcow2: not measured, no qemu-img")
        return
    # 1 GiB of data in a disk of 4 GiB. It is made of words, so that it compresses to about half, like a real disk.
    generator = random.Random(1)
    words = [generator.randbytes(generator.randrange(2, 12)) for _ in range(400)]
    pool = b"".join(generator.choices(words, k=2 * MIB))
    with open("raw", "wb") as file:
        for offset in range(0, 4 * GIB, 16 * MIB):
            os.pwrite(file.fileno(), pool[generator.randrange(4 * MIB) :][: 4 * MIB], offset)
        file.truncate(4 * GIB)
    for name, how in {"plain": "", "zlib": "-c", "zstd": "-c -o compression_type=zstd"}.items():
        output(f"qemu-img convert -f raw -O qcow2 {how} raw {name}; sync; cat raw {name} >/dev/null")
        ours = f"hopsum --image qcow2 {name}"
        expect_same(ours, "hopsum raw")
        if how:
            convert = f"qemu-img convert -W -f qcow2 {name} copy && hopsum copy && rm copy"
            race(f"{name} qcow2 of {os.path.getsize(name) // MIB} MiB, against converting it", ours, convert, runs=3)
        else:
            race("uncompressed qcow2, against the sparse raw file", ours, "hopsum raw", runs=15)


def manifest() -> None:
    generator = random.Random(1)
    for folder in range(100):
        os.makedirs(f"files/{folder}")
        for name in range(1000):
            Path(f"files/{folder}/{name}").write_bytes(generator.randbytes(generator.randrange(1, 8000)))
    update = "hopsum -r files -o manifest --update"
    output(f"sync; {update}")
    race("--update of 100,000 unchanged files, against du", update, "du -s files", runs=15)
    print(output(f"{update} 2>&1"), end="")


def main() -> None:
    workloads: dict[str, Callable[[], None]] = {
        "image": lambda: changed_image(arguments.image_gib * GIB),
        "qcow2": qcow2,
        "manifest": manifest,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image-gib", type=int, default=16)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(workloads))
    arguments: argparse.Namespace = parser.parse_args()
    run_in_fresh_folders([workloads[name] for name in arguments.workloads or workloads])


if __name__ == "__main__":
    main()
