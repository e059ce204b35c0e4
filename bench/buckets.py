"""Times hopsum on a MinIO and on mocks that it starts on this machine, each against a peer or a limit in the same run.

usage: ./dev exec python bench/buckets.py [--mib N] [--small N] [--listed N] [WORKLOAD...]
It needs curl, and three times --mib in the temporary folder.
"""

import argparse
import asyncio
import contextlib
import functools
import multiprocessing
import os
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from long_link import LongLink
from workloads import MIB, output, peak_mib, run_in_fresh_folders, seconds

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/helpers"))
import stores  # noqa: E402

ROUND_TRIP, CONNECTION_RATE, PAGE_SIZE = 0.02, 50e6, 1000


def use_store(endpoint: str) -> None:
    variables = stores.environment(endpoint)
    os.environ.clear()
    os.environ.update(variables)


@contextlib.contextmanager
def far_from(endpoint: str) -> Iterator[None]:
    with contextlib.closing(LongLink(endpoint.removeprefix("http://"), ROUND_TRIP)) as link:
        use_store(f"http://{link.address}")
        yield


def seconds_and_output(command: str) -> tuple[float, str]:
    start = time.perf_counter()
    printed = output(command)
    return time.perf_counter() - start, printed


def race_downloads(what: str, size: int) -> None:
    assert output("hopsum --no-names s3://bench/file") == output("hopsum --no-names file")
    url = output("rclone link store:bench/file").strip()
    peers = {"rclone cat": "rclone cat --discard store:bench/file"}
    for count in 1, 4, 16:
        ranges = (f"{size * index // count}-{size * (index + 1) // count - 1}" for index in range(count))
        parts = (f'silent\nfail\nrange = {each}\noutput = /dev/null\nurl = "{url}"\n' for each in ranges)
        Path(f"curl{count}").write_text("next\n".join(parts))
        peers[f"curl on {count} connections"] = f"curl -q --parallel --parallel-immediate --config curl{count}"
    ours, *theirs = seconds("hopsum s3://bench/file", *peers.values(), runs=3)
    rates = ", ".join(f"{peer} {size / taken / 1e6:.0f}" for peer, taken in zip(peers, theirs, strict=True))
    print(f"{what}: {min(theirs) / ours:.2f}x the fastest download ({size / ours / 1e6:.0f} MB/s; {rates})", flush=True)


def large_object(arguments: argparse.Namespace) -> None:
    size = arguments.mib * MIB
    with stores.minio() as endpoint:
        use_store(endpoint)
        output(f"head -c {size} /dev/urandom >file; rclone copy file store:bench; sync")
        race_downloads("one large object", size)
        with far_from(endpoint):
            race_downloads("the same at 20 ms", size)


def small_objects(arguments: argparse.Namespace) -> None:
    Path("data").mkdir()
    for number in range(arguments.small):
        Path(f"data/{number:07}").write_bytes(os.urandom(4096))
    with stores.minio() as endpoint:
        use_store(endpoint)
        output("rclone copy --transfers 32 --no-check-dest --s3-no-head data store:bench; sync")
        with far_from(endpoint):
            ours, our_lines = seconds_and_output("hopsum -r -a sha256 s3://bench/")
            theirs, their_lines = seconds_and_output("rclone hashsum sha256 --download store:bench")
    assert sorted(our_lines.replace("s3://bench/", "").splitlines()) == sorted(their_lines.splitlines())
    print(
        f"{arguments.small} small objects at 20 ms: {theirs / ours:.1f}x rclone ({ours:.2f} s against {theirs:.2f} s)"
    )


def serve_slowly(connection: socket.socket, content: memoryview) -> None:
    """Each piece waits out its own time first, so that no connection is ever ahead of its rate."""
    with contextlib.suppress(OSError), connection:
        while request := connection.recv(1 << 16):
            asked = re.search(rb"bytes=(\d+)-(\d+)", request)
            start, body = (int(asked[1]), content[int(asked[1]) : int(asked[2]) + 1]) if asked else (0, content)
            head = f'HTTP/1.1 {206 if asked else 200} OK\r\nETag: "1"\r\nContent-Length: {len(body)}\r\n'
            part = f"Content-Range: bytes {start}-{start + len(body) - 1}/{len(content)}\r\n" if asked else ""
            connection.sendall(f"{head}{part}\r\n".encode())
            began = time.monotonic()
            for offset in range(0, len(body), MIB):
                piece = body[offset : offset + MIB]
                time.sleep(max(0, began + (offset + len(piece)) / CONNECTION_RATE - time.monotonic()))
                connection.sendall(piece)


def slow_connections(arguments: argparse.Namespace) -> None:
    content = os.urandom(arguments.mib * MIB)
    Path("file").write_bytes(content)

    def accept(listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=serve_slowly, args=(connection, memoryview(content)), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        use_store(url)
        one = seconds_and_output(f"curl -q --silent --fail --output /dev/null {url}/bench/file")[0]
        for name in "s3://bench/file", f"{url}/bench/file":
            assert output(f"hopsum --no-names {name}") == output("hopsum --no-names file")
            (ours,) = seconds(f"hopsum {name}", runs=3)
            rate = f"{len(content) / ours / 1e6:.0f} MB/s against {len(content) / one / 1e6:.0f}"
            print(
                f"{name.split(':')[0]} at 50 MB/s a connection: {one / ours:.1f}x one connection ({rate})", flush=True
            )


class EndlessBucket(asyncio.Protocol):
    """Makes up its objects, each of three bytes, since uploading a million would take far too long."""

    def __init__(self, count: int, note_listing: Callable[[], None]) -> None:
        self.count, self.note_listing = count, note_listing

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not data.startswith(b"GET /bench?"):
            return self.transport.write(b'HTTP/1.1 200 OK\r\nETag: "1"\r\nContent-Length: 3\r\n\r\nabc')
        self.note_listing()
        token = re.search(rb"continuation-token=(\d+)", data)
        start = int(token[1]) if token else 0
        end = min(start + PAGE_SIZE, self.count)
        entry = "<Contents><Key>train/{:04}/sample-{:012}.jpg</Key><ETag>1</ETag><Size>3</Size></Contents>"
        page = "".join(entry.format(number // 5000, number) for number in range(start, end))
        page += f"<NextContinuationToken>{end}</NextContinuationToken>" * (end < self.count)
        page = f"<ListBucketResult><IsTruncated>{str(end < self.count).lower()}</IsTruncated>{page}</ListBucketResult>"
        self.transport.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(page)}\r\n\r\n{page}".encode())


def many_objects(arguments: argparse.Namespace) -> None:
    processes = multiprocessing.get_context("fork")
    listings = processes.Value("i")

    def note_listing() -> None:
        listings.value += 1

    async def serve(listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: EndlessBucket(arguments.listed, note_listing), sock=listener)
        await server.serve_forever()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        use_store(f"http://127.0.0.1:{listener.getsockname()[1]}")
        server = processes.Process(target=lambda: asyncio.run(serve(listener)), daemon=True)
        server.start()
        start = time.perf_counter()
        peak = peak_mib("hopsum -r s3://bench/ -o list")
        taken = time.perf_counter() - start
        server.kill()
    assert int(output("wc -l <list")) == arguments.listed
    pages = f"{listings.value} listing requests for {-(-arguments.listed // PAGE_SIZE)} pages"
    print(f"{arguments.listed} objects: {peak:.0f} MiB, {pages}, {taken:.0f} s")


WORKLOADS = {"large": large_object, "slow": slow_connections, "small": small_objects, "many": many_objects}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=512, help="the size of the large object")
    parser.add_argument("--small", type=int, default=10_000, help="how many objects of 4 KiB to upload")
    parser.add_argument("--listed", type=int, default=200_000, help="how many objects to make up")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    arguments = parser.parse_args()
    run_in_fresh_folders([functools.partial(WORKLOADS[name], arguments) for name in arguments.workloads or WORKLOADS])


if __name__ == "__main__":
    main()
