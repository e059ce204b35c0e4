"""Streams one large file to one daemon from Python and from `hopsum --server`, and prints the rates and ratios.

./dev exec scripts/python-env python bench/python_client.py FILE
"""

import argparse
import asyncio
import json
import os
import secrets
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import hopsum

ONE_STREAM, DEFAULT = "hopsum --streams 1", "hopsum"


@contextmanager
def daemon(listen: str, token_file: Path, *options: str) -> Iterator[str]:
    command = ["hopsumd", "--listen", listen, "--token-file", str(token_file), *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            for event in map(json.loads, process.stderr):
                if event["event"] == "cannot_start":
                    raise SystemExit(event["message"])
                if event["event"] == "listening":
                    yield event["address"]
                    break
        finally:
            process.terminate()


def contenders(path: Path, address: str, token_file: Path) -> dict[str, Callable[[], str]]:
    """The ways to send the file. Each makes a new connection, as the program must, and returns the digest."""

    def program(*options: str) -> str:
        command = ["hopsum", "--server", address, "--token-file", str(token_file), "--no-names", *options, "--"]
        return subprocess.run([*command, path], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def hash_file() -> str:
        with hopsum.connect(address, token_file=token_file) as client:
            return client.hash_file(path).hex()

    async def hash_file_with_asyncio() -> str:
        async with hopsum.aio.connect(address, token_file=token_file) as client:
            return (await client.hash_file(path)).hex()

    def update() -> str:
        with hopsum.connect(address, token_file=token_file) as client, path.open("rb", buffering=0) as file:
            hasher = client.new()
            while piece := file.read(1 << 20):
                hasher.update(piece)
            return hasher.hexdigest()

    return {
        ONE_STREAM: lambda: program("--streams", "1"),
        DEFAULT: program,
        "Python hash_file": hash_file,
        "Python aio hash_file": lambda: asyncio.run(hash_file_with_asyncio()),
        "Python new, update": update,
    }


def median_seconds(ways: dict[str, Callable[[], str]], rounds: int) -> dict[str, float]:
    expected = ways[DEFAULT]()  # also warms the page cache
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    # The ways take turns, so that a busy moment affects them all alike.
    for _ in range(rounds):
        for name, way in ways.items():
            start = time.perf_counter()
            digest = way()
            seconds[name].append(time.perf_counter() - start)
            if digest != expected:
                raise SystemExit(f"{name} gave {digest}, not {expected}")
    return {name: statistics.median(times) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="a gigabyte or more, with no holes, that fits in the page cache")
    parser.add_argument("--rounds", type=int, default=5, help="the median of this many is shown (default 5)")
    arguments = parser.parse_args()
    size = arguments.file.stat().st_size

    print(f"{size} bytes, {len(os.sched_getaffinity(0))} cores, median of {arguments.rounds}")
    with tempfile.TemporaryDirectory() as folder:
        token_file = Path(folder, "token")
        token_file.write_text(secrets.token_hex())
        for transport, listen in ("Unix socket", f"unix:{folder}/socket"), ("Loopback TCP", "127.0.0.1:0"):
            with daemon(listen, token_file) as address:
                seconds = median_seconds(contenders(arguments.file, address, token_file), arguments.rounds)
            print(f"\n{transport:22} {'GB/s':>6} {'x one stream':>13} {'x default':>10}")
            for name, taken in seconds.items():
                ratios = f"{seconds[ONE_STREAM] / taken:13.2f} {seconds[DEFAULT] / taken:10.2f}"
                print(f"{name:22} {size / taken / 1e9:6.2f} {ratios}")


if __name__ == "__main__":
    main()
