"""Times the repair of an image of which 0.1% is damaged, against rsync in the same run.

usage: ./dev exec python bench/repair.py [--image-gib N] [--runs N]
The temporary folder must have room for two images, and memory must keep both cached.
"""

import argparse
import os
import random
import subprocess
from pathlib import Path

from workloads import GIB, MIB, output, run_in_fresh_folders, seconds

CHUNK = 8192
OURS = "hopsum-repair image --map map --from source"
RSYNC = "rsync --inplace --no-whole-file --ignore-times source image"


def bytes_read_from_source(size: int) -> int:
    """Counts all that comes from the disk but the one pass over the image, so the kernel's reading ahead counts too."""
    with open("source", "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    process = subprocess.Popen(OURS.split(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status != 0:
        raise SystemExit("the repair failed")
    beyond_image = 512 * usage.ru_inblock - size
    if beyond_image < 0:
        raise SystemExit("the temporary folder must be on a disk that has direct I/O")
    return beyond_image


def scattered_damage(size: int, runs: int) -> None:
    generator = random.Random(1)
    # No part repeats, since rsync would look for it elsewhere in the file.
    output(f"head -c {size} /dev/urandom | tee image >source; sync")
    digest = output("hopsum source --no-names --write-map map").strip()
    chunks = generator.sample(range(size // CHUNK), size // CHUNK // 1000)

    def damage() -> None:
        for saved in Path().glob("image.hopsum-saved-*"):
            saved.unlink()
        with open("image", "r+b") as file:
            for chunk in chunks:
                os.pwrite(file.fileno(), generator.randbytes(CHUNK), chunk * CHUNK)
            os.fsync(file.fileno())

    def check_then_damage() -> None:
        output(f"hopsum image --expect {digest} && cat image source >/dev/null")
        damage()

    ours, theirs = seconds(OURS, RSYNC, runs=runs, before=check_then_damage)
    what = f"{len(chunks)} scattered chunks of {size // MIB} MiB"
    print(f"{what}, against rsync: {theirs / ours:.2f}x ({ours:.3f} s against {theirs:.3f} s)")
    check_then_damage()
    print(f"read from the disk with the source uncached: {bytes_read_from_source(size) / size:.3%} of its size")
    output(f"hopsum image --expect {digest}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image-gib", type=int, default=8)
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    run_in_fresh_folders([lambda: scattered_damage(arguments.image_gib * GIB, arguments.runs)])


if __name__ == "__main__":
    main()
