"""Times each way of sending through a relay that adds a round trip, against the same relay adding none.

./dev exec scripts/python-env python bench/distance.py FILE
"""

import argparse
import multiprocessing
import random
import secrets
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

from long_link import LongLink
from python_client import daemon

import hopsum

# Takes the daemon's address, and returns the digests in any form that can be compared.
Way = Callable[[str], object]


def serve_link(parent: Connection, target: str, round_trip: float, tcp_window: int) -> None:
    parent.send(LongLink(target, round_trip, tcp_window).address)
    parent.recv()


@contextmanager
def link(target: str, round_trip: float, tcp_window: int) -> Iterator[str]:
    """The relay runs in its own process, so that it does not share Python's GIL with the client."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    relay = context.Process(target=serve_link, args=(theirs, target, round_trip, tcp_window), daemon=True)
    relay.start()
    try:
        yield ours.recv()
    finally:
        ours.send(None)
        relay.join()


@cache
def folder_of(scratch: Path, count: int, size: int) -> Path:
    """Makes files whose sizes vary from half to one and a half times the given size."""
    top, chance = scratch / f"{count}-of-{size}", random.Random(0)
    for index in range(count):
        path = top / str(index // 1000) / str(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(chance.randrange(size // 2, size * 3 // 2)))
    return top


def ways(path: Path, scratch: Path, token_file: Path) -> dict[str, Way]:
    """The ways to send data. Each makes a new connection, as a program must."""
    file = shlex.quote(str(path))

    def program(address: str, arguments: str, feed: str = "") -> bytes:
        command = f"{feed} hopsum --server {address} --token-file {token_file} {arguments}"
        return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE).stdout

    def python(work: Callable[[hopsum.Client], object]) -> Way:
        def run(address: str) -> object:
            with hopsum.connect(address, token_file=token_file) as client:
                return work(client)

        return run

    def pieces(size: int) -> Iterator[bytes]:
        with path.open("rb") as source:
            yield from iter(lambda: source.read(size), b"")

    def update(client: hopsum.Client) -> bytes:
        hasher = client.new()
        for piece in pieces(1 << 20):
            hasher.update(piece)
        return hasher.digest()

    def small_files() -> Path:
        return folder_of(scratch, 200_000, 4000)

    return {
        "striped": lambda address: program(address, file),
        "one-stream": lambda address: program(address, f"--streams 1 {file}"),
        "pipe": lambda address: program(address, "", feed=f"cat {file} |"),
        "small-files": lambda address: program(address, f"-r {small_files()}"),
        "medium-files": lambda address: program(address, f"-r {folder_of(scratch, 1000, 1_000_000)}"),
        "on-server": lambda address: program(address, f"--on-server -r {small_files()}"),
        "python-file": python(lambda client: client.hash_file(path)),
        "python-stream": python(lambda client: client.hash_stream(pieces(1 << 20))),
        "python-many": python(lambda client: list(client.hash_many(pieces(16 << 10)))),
        "python-update": python(update),
    }


def median_seconds(way: Way, addresses: list[str], rounds: int) -> list[float]:
    expected = way(addresses[0])  # also makes the files, and warms the page cache
    seconds: list[list[float]] = [[] for _ in addresses]
    for _ in range(rounds):
        for address, times in zip(addresses, seconds, strict=True):
            start = time.perf_counter()
            result = way(address)
            times.append(time.perf_counter() - start)
            if result != expected:
                raise SystemExit("two runs gave different digests")
    return [statistics.median(times) for times in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="a gigabyte or so, with no holes, that fits in the page cache")
    parser.add_argument("ways", nargs="*", help="the rows to measure (default all)")
    parser.add_argument("--round-trip", type=float, default=20, help="in milliseconds (default 20)")
    parser.add_argument("--tcp-window", type=int, default=1024, help="MiB that a connection sends in a round trip")
    parser.add_argument("--rounds", type=int, default=5, help="the median of this many is shown (default 5)")
    arguments = parser.parse_intermixed_args()

    with tempfile.TemporaryDirectory() as scratch:
        token_file = Path(scratch, "token")
        token_file.write_text(secrets.token_hex())
        known = ways(arguments.file, Path(scratch), token_file)
        if unknown := set(arguments.ways) - set(known):
            parser.error(f"there is no row {unknown.pop()}; there are {', '.join(known)}")
        with (
            daemon("127.0.0.1:0", token_file, "--root", scratch) as target,
            link(target, 0, arguments.tcp_window << 20) as near,
            link(target, arguments.round_trip / 1000, arguments.tcp_window << 20) as far,
        ):
            print(f"{'Seconds':14} {'0 ms':>7} {f'{arguments.round_trip:g} ms':>7} {'x the rate':>11}")
            for name in arguments.ways or known:
                quick, slow = median_seconds(known[name], [near, far], arguments.rounds)
                print(f"{name:14} {quick:7.2f} {slow:7.2f} {quick / slow:11.2f}", flush=True)


if __name__ == "__main__":
    main()
