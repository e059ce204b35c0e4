"""Turns responses into results, and checks that they answer what was asked."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from hopsum._errors import bad_response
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
