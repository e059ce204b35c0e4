"""A file's chaining values, as a daemon streams them."""

import os
from collections.abc import Generator, Iterator
from typing import NamedTuple, Self

from hopsum._connection import Connection
from hopsum._errors import Error, UnavailableError, bad_response, prefixed
from hopsum._function import CHUNK_SIZE, Function
from hopsum._responses import digest_of
from hopsum._retry import Fleet, Retry
from hopsum._types import Digest
from hopsum.v1 import hash_pb2 as pb


class Leaves(NamedTuple):
    """Neighbouring whole leaves of 8192 bytes."""

    offset: int
    size: int
    chaining_values: bytes | None
    """One after another; or None for leaves of zeros."""


class FileMap:
    """Made by `Client.map_path`. It lazily gives a file's whole leaves in order, and then has its `digest`."""

    def __init__(self, fleet: Fleet, path: bytes, function: Function) -> None:
        self._runs = _runs(fleet, path, function)
        self._digest: Digest | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Leaves:
        run = next(self._runs)
        if isinstance(run, Leaves):
            return run
        self._digest = run
        self.close()
        raise StopIteration

    def close(self) -> None:
        self._runs.close()

    @property
    def digest(self) -> Digest:
        if self._digest is None:
            raise Error("there is no digest until all the leaves have been taken")
        return self._digest


def map_responses(connection: Connection, header: pb.MapFileRequest.Header) -> Iterator[pb.MapFileResponse]:
    with connection.call("MapFile", pb.MapFileResponse) as call:
        call.send(pb.MapFileRequest(header=header).SerializeToString())
        yield from call.finish()


def end_of_map(retry: Retry, header: pb.MapFileRequest.Header) -> pb.MapFileResponse.End:
    """One attempt at a call that sends no leaves."""
    response = pb.MapFileResponse()
    for response in map_responses(retry.connection, header):
        retry.note_position(response.done_bytes)
    if not response.HasField("end"):
        raise bad_response("no end of the file")
    return response.end


def _runs(fleet: Fleet, path: bytes, function: Function) -> Generator[Leaves | Digest, None, None]:
    fleet.check_same_storage([path])
    retry, given = Retry(fleet), CHUNK_SIZE
    with prefixed(os.fsdecode(path)):
        # An empty part gives the version. Every attempt names it, so that no leaf is of another state of the file.
        version = retry.run(lambda _: end_of_map(retry, pb.MapFileRequest.Header(path=path, part={}))).version
        header = pb.MapFileRequest.Header(path=path, function=function.message(), version=version)
        while True:
            position, response = CHUNK_SIZE, pb.MapFileResponse()
            try:
                for response in map_responses(retry.connection, header):
                    retry.note_position(response.done_bytes)
                    for run in response.leaves:
                        values = run.chaining_values
                        position += (len(values) // function.cv_size + run.zero_leaves) * CHUNK_SIZE
                        if (size := position - given) > 0:  # an earlier attempt gave the rest
                            retry.note_progress()
                            yield Leaves(given, size, values[-(size // CHUNK_SIZE * function.cv_size) :] or None)
                            given = position
                break
            except UnavailableError as error:
                retry.after(error)
        digest = digest_of(response.end.result, function)
        if given != max(CHUNK_SIZE, digest.size - digest.size % CHUNK_SIZE):
            raise bad_response("the wrong number of leaves")
    yield digest
