"""Turns responses into results, and checks that they answer what was asked."""

import os
from collections.abc import Callable, Iterable
from typing import TypeAlias

from hopsum._errors import Error, UnavailableError, bad_response, error_for
from hopsum._function import CHUNK_SIZE, Function
from hopsum._types import Digest, make_digest
from hopsum.v1 import hash_pb2 as pb

# Takes the bytes done and the bytes in all.
Progress: TypeAlias = Callable[[int, int], object]


def digest_of(response: pb.HashResponse, function: Function) -> Digest:
    if len(response.digest) != function.length:
        raise bad_response(f"a digest of {len(response.digest)} bytes for one of {function.length}")
    usage = {entry.backend: entry.input_bytes for entry in response.usage}
    return make_digest(response.digest, response.total_bytes, usage)


def chaining_values_of(responses: Iterable[pb.HashLeavesResponse], size: int, function: Function) -> bytes:
    values = b"".join(response.chaining_values for response in responses)
    if len(values) != size // CHUNK_SIZE * function.cv_size:
        raise bad_response("the wrong number of chaining values")
    return values


def groups_of(responses: Iterable[pb.FindDuplicatesResponse]) -> list[list[int]]:
    groups: list[list[int]] = []
    for response in responses:
        for group in response.groups:
            if not group.continued:
                groups.append([])
            groups[-1].extend(group.indices)
    return groups


class FileResults:
    """Puts the responses to one HashFiles request in the order of its paths, over any number of attempts."""

    def __init__(
        self, request: pb.HashFilesRequest, function: Function, return_exceptions: bool, progress: Progress | None
    ) -> None:
        self._paths = request.paths
        self._function = function
        self._return_exceptions = return_exceptions
        self._progress = progress
        self._results: dict[int, Digest | Error] = {}
        self._asked: list[int] = []

    def request_for_the_rest(self) -> bytes:
        self._asked = [index for index in range(len(self._paths)) if index not in self._results]
        paths = [self._paths[index] for index in self._asked]
        return pb.HashFilesRequest(function=self._function.message(), paths=paths).SerializeToString()

    def add(self, response: pb.HashFilesResponse) -> None:
        if not 0 <= response.index < len(self._asked):
            raise bad_response("a result for no file")
        index = self._asked[response.index]
        if response.HasField("failure"):
            path = os.fsdecode(self._paths[index])
            error = error_for(response.failure.code, f"{path}: {response.failure.message}")
            if not self._return_exceptions or isinstance(error, UnavailableError):
                raise error
            self._results[index] = error
        elif response.HasField("result"):
            self._results[index] = digest_of(response.result, self._function)
            if self._progress:
                self._progress(response.result.total_bytes, response.result.total_bytes)
        elif self._progress:
            self._progress(response.progress.done_bytes, response.progress.total_bytes)

    def in_order(self) -> list[Digest | Error]:
        try:
            return [self._results[index] for index in range(len(self._paths))]
        except KeyError:
            raise bad_response("no result for a file") from None
