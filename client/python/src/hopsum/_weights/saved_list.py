"""Compares loaded tensors with the digests that `hopsum --tensors` saved."""

import os
from collections.abc import Collection, Iterator

import hopsum._native as native
from hopsum._errors import InvalidArgumentError
from hopsum._types import FunctionOptions
from hopsum._weights.loaded import Loaded, LoadedTensors
from hopsum._weights.report import WeightProblem

_HEADER_LENGTH_SIZE = 8
_ENOUGH_FOR_A_LINE = 65536


def is_saved_list(path: bytes) -> bool:
    """A safetensors file starts with its header's length, whose high bytes are zero. A list starts with text."""
    if path.endswith((b".safetensors", b".json")) or not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    return b"\0" not in _start_of(path, _HEADER_LENGTH_SIZE)


class SavedList:
    def __init__(self, path: bytes, algorithm: str | None) -> None:
        zero_terminated = b"\0" in _start_of(path, _ENOUGH_FOR_A_LINE)
        tag, lines = native.read_saved_list(path, zero_terminated, {"algorithm": algorithm} if algorithm else {})
        self._digests: dict[str, bytes] = {}
        for encoded, digest in lines:
            name = encoded.decode(errors="surrogateescape")
            if self._digests.setdefault(name, digest) != digest:
                raise InvalidArgumentError(f"{os.fsdecode(path)}: it has two digests for {name!r}; list one checkpoint")
        self._function: FunctionOptions = {"algorithm": tag, "length": len(lines[0][1])}
        self.names: Collection[str] = self._digests.keys()
        self.notes = [f"the list has only {tag} digests, so shapes and types were not compared"]

    def cast_of(self, loaded: Loaded, parts: tuple[str, ...]) -> None:
        return None

    def compare(self, tensors: LoadedTensors, stored: dict[str, tuple[str, ...]]) -> Iterator[WeightProblem]:
        """Finds a problem with each tensor that is not proved, unless that has become unreadable."""
        wholes = []
        for name, parts in stored.items():
            if len(parts) == 1 and tensors.described[name].is_whole:
                wholes.append(name)
            else:
                yield WeightProblem("not checked", name, "a list proves no shard or fused tensor; give the checkpoint")
        digests = tensors.digests(wholes, self._function)
        changed = [name for name, digest in digests.items() if digest != self._digests[stored[name][0]]]
        for name in changed:
            yield WeightProblem("changed", name, "its digest is not the listed one, so it was changed or cast")
        if changed and len(changed) == len(digests):
            self.notes.append(
                "if the model was cast, give the checkpoint; if the list is of another function, algorithm="
            )


def _start_of(path: bytes, size: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(size)
