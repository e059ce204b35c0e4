"""Times --compare of a folder with its upload in a local MinIO, against `rclone check` and against reading the objects.

usage: ./dev exec python tests/helpers/stores.py python bench/compare.py [--files N] [--mib SIZE]
It needs about twice the folder's size in the temporary folder, and that must stay cached.
"""

import argparse
import os
import random
import subprocess
from pathlib import Path

from workloads import MIB, output, race, run_in_fresh_folders


def write_folder(count: int, size: int) -> None:
    pool = memoryview(random.Random(1).randbytes(size + MIB))
    Path("data").mkdir()
    for index in range(count):
        Path(f"data/{index:05}").write_bytes(pool[index % MIB :][:size])


def race_rclone(what: str, bucket: str, upload_options: str = "") -> None:
    output(f"rclone copy {upload_options} data store:{bucket}; sync")
    ours, theirs = f"hopsum --compare data s3://{bucket}", f"rclone check data store:{bucket}"
    our_report, their_report = (
        subprocess.run(command.split(), check=True, capture_output=True, text=True).stderr for command in (ours, theirs)
    )
    if ", 0 read" not in our_report or "could not be checked" in their_report:
        raise SystemExit(f"the two did not both judge by the store's checksums:\n{our_report}{their_report}")
    race(f"{what}, against rclone check", ours, theirs, runs=3)
    race(f"{what}, against --download", ours, f"{ours} --download", runs=1)
    output(f"rclone purge store:{bucket}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=8, help="how many large files")
    parser.add_argument("--mib", type=int, default=256, help="the size of each; rclone uploads over 200 in parts")
    arguments = parser.parse_args()
    if not os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://127.0.0.1:"):
        parser.error("run it through tests/helpers/stores.py, which starts the store")

    def large() -> None:
        write_folder(arguments.files, arguments.mib * MIB)
        what = f"{arguments.files} files of {arguments.mib} MiB"
        race_rclone(f"{what}, uploaded with rclone's defaults", "defaults")
        race_rclone(f"{what}, each uploaded whole", "whole", "--s3-upload-cutoff 5G")

    def medium() -> None:
        write_folder(64, 16 * MIB)
        race_rclone("64 files of 16 MiB", "medium")

    def small() -> None:
        write_folder(2000, 4096)
        race_rclone("2,000 files of 4 KiB", "small", "--transfers 16")

    run_in_fresh_folders([large, medium, small])


if __name__ == "__main__":
    main()
