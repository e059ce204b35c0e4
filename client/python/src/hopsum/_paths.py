"""Named files that a daemon reads itself."""

import os
from collections.abc import Callable, Iterable, Iterator

from hopsum._buffers import PIECE_SIZE
from hopsum._connection import Connection
from hopsum._errors import Error, bad_response, error_for, prefixed
from hopsum._function import Function
from hopsum._responses import Progress, digest_of
from hopsum._retry import Fleet, Retry
from hopsum._types import AnyPath, Digest
from hopsum.v1 import hash_pb2 as pb

_MAX_PATHS = 65536


def hash_path(fleet: Fleet, path: AnyPath, function: Function, progress: Progress | None) -> Digest:
    def report(done: int) -> None:
        if progress and 0 < done < size:
            progress(done, size)

    if progress:
        # An empty range gives the file's size, even for a block device.
        empty = pb.HashLeavesRequest(file_range=pb.FileRange(path=os.fsencode(path))).SerializeToString()
        with prefixed(os.fsdecode(path)):
            size = Retry(fleet).run(lambda daemon: daemon.hash_leaves(Function(), [empty]))[0].version.size_bytes
    (digest,) = _hash_batch(fleet, [os.fsencode(path)], function, False, report)
    assert isinstance(digest, Digest)
    if progress:
        progress(digest.size, digest.size)
    return digest


def hash_paths(fleet: Fleet, paths: Iterable[AnyPath], function: Function, keeps_errors: bool) -> list[Digest | Error]:
    return [result for batch in _batches(paths) for result in _hash_batch(fleet, batch, function, keeps_errors, None)]


def _batches(paths: Iterable[AnyPath]) -> Iterator[list[bytes]]:
    """Each is within the limits of one request."""
    batch, size = [], 0
    for path in map(os.fsencode, paths):
        batch.append(path)
        size += len(path)
        if len(batch) == _MAX_PATHS or size >= PIECE_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _hash_batch(
    fleet: Fleet, paths: list[bytes], function: Function, keeps_errors: bool, report: Callable[[int], None] | None
) -> list[Digest | Error]:
    """Each attempt asks only for the paths that have no result yet. `report` gets the bytes that it has hashed."""
    fleet.check_same_storage(paths)
    retry = Retry(fleet)
    results: list[Digest | Error] = []

    def result_of(entry: pb.Entry) -> Digest | Error:
        if len(results) == len(paths):
            raise bad_response("a result for no file")
        if not entry.HasField("failure"):
            return digest_of(entry.result, function)
        error = error_for(entry.failure.code, f"{os.fsdecode(paths[len(results)])}: {entry.failure.message}")
        if not keeps_errors:
            raise error
        return error

    def attempt(connection: Connection) -> None:
        request = pb.DescribeFilesRequest(function=function.message())
        for path in paths[len(results) :]:
            request.files.add().path = path
        with connection.call("DescribeFiles", pb.DescribeFilesResponse) as call:
            call.send(request.SerializeToString())
            for response in call.finish():
                for file in response.files:
                    results.append(result_of(file.entry))
                if response.files:
                    retry.note_progress()
                retry.note_position(response.done_bytes)
                if report:
                    report(response.done_bytes)

    retry.run(attempt)
    if len(results) < len(paths):
        raise bad_response("no result for a file")
    return results
