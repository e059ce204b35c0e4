"""One file on shared storage: tasks hash its leaves, and the driver's daemon folds them into the final node."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing

import ray

from hopsum._connection import Connection
from hopsum._errors import prefixed
from hopsum._function import CHUNK_SIZE, Function
from hopsum._requests import Message
from hopsum._responses import Progress, chaining_values_of
from hopsum._retry import Retry
from hopsum._types import Digest
from hopsum.ray._nodes import Nodes
from hopsum.ray._tasks import in_order
from hopsum.v1 import hash_pb2 as pb

RANGE_SIZE = 64 << 20  # in one HashLeaves request


def _leaves_requests(path: bytes, start: int, end: int, version: pb.FileVersion) -> Iterable[bytes]:
    for offset in range(start, end, RANGE_SIZE):
        part = pb.FileRange(path=path, offset_bytes=offset, length_bytes=min(RANGE_SIZE, end - offset), version=version)
        yield pb.HashLeavesRequest(file_range=part).SerializeToString()


def hash_leaves(
    nodes: Nodes, function: Function, path: bytes, start: int, end: int, version: bytes
) -> tuple[bytes, Counter[str]]:
    """Gives the chaining values, and the bytes that each back end hashed."""
    requests = list(_leaves_requests(path, start, end, pb.FileVersion.FromString(version)))
    with closing(nodes.fleet()) as fleet:
        responses = Retry(fleet).run(lambda connection: connection.hash_leaves(function, requests))
    usage: Counter[str] = Counter()
    for response in responses:
        usage.update({entry.backend: entry.input_bytes for entry in response.usage})
    return chaining_values_of(responses, end - start, function), usage


_leaves_task = ray.remote(scheduling_strategy="SPREAD")(hash_leaves)


def hash_file(nodes: Nodes, function: Function, path: bytes, task_bytes: int, progress: Progress | None) -> Digest:
    def fold(connection: Connection) -> Digest:
        probe = pb.HashLeavesRequest(file_range=pb.FileRange(path=path)).SerializeToString()
        # Every range names this version, so that leaves from before and after a change cannot meet in one digest.
        version = connection.hash_leaves(function, [probe])[0].version
        size, message = version.size_bytes, Message(function)
        usage: Counter[str] = Counter()

        def read_here(end: int) -> Iterator[bytes]:
            part = pb.FileRange(path=path, offset_bytes=message.size, length_bytes=end - message.size, version=version)
            yield from message.file_range(part)

        def parts() -> Iterator[bytes]:
            yield from read_here(min(CHUNK_SIZE, size))
            end, pinned = size - size % CHUNK_SIZE, version.SerializeToString()
            tasks = (
                _leaves_task.remote(nodes, function, path, start, min(start + task_bytes, end), pinned)
                for start in range(CHUNK_SIZE, end, task_bytes)
            )
            for values, task_usage in in_order(tasks):
                yield from message.chaining_values(values)
                usage.update(task_usage)
                retry.note_position(message.size)
                if progress and message.size < size:
                    progress(message.size, size)
            # Even an empty tail has the daemon check the version once more.
            yield from read_here(size)

        digest = connection.hash(function, message.requests(parts()))
        usage.update(digest.usage)
        del usage["supplied"]
        digest.usage = dict(usage)
        if progress:
            progress(size, size)
        return digest

    with prefixed(os.fsdecode(path)), closing(nodes.fleet()) as fleet:
        retry = Retry(fleet)
        return retry.run(fold)
