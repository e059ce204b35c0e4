"""Compares loaded tensors with a checkpoint's."""

import os
import re
from collections.abc import Collection, Iterator
from functools import cache

import hopsum._native as native
from hopsum._dtensors import Box, whole_box
from hopsum._errors import prefixed
from hopsum._tensors import map_batches
from hopsum._weights.loaded import Loaded, LoadedTensors
from hopsum._weights.report import Kind, WeightProblem

_LEAF_SIZE = 8192
_CASTS = {"float32": "F32", "bfloat16": "BF16", "float16": "F16"}
_TYPE_LETTERS = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex"}
_FINITE_TYPES = {"F8_E4M3": "float8_e4m3fn", "F8_E8M0": "float8_e8m0fnu"}


class Checkpoint:
    def __init__(self, path: bytes) -> None:
        self._path, self._files = os.fsdecode(path), native.Checkpoint(path)
        forms = self._files.forms()
        self._types = {name: _type_name(kind) for name, (kind, _) in forms.items()}
        self._shapes = {name: shape for name, (_, shape) in forms.items()}
        self.names: Collection[str] = forms.keys()
        self.notes = [note.decode(errors="backslashreplace")] if (note := self._files.note()) else []

    def cast_of(self, loaded: Loaded, parts: tuple[str, ...]) -> tuple[str, str] | None:
        """The stored and the loaded type, if they differ."""
        return next(((self._types[part], loaded.type) for part in parts if self._types[part] != loaded.type), None)

    def compare(self, tensors: LoadedTensors, stored: dict[str, tuple[str, ...]]) -> Iterator[WeightProblem]:
        """Finds a problem with each tensor that is not proved, unless that has become unreadable."""
        place = {name: index for index, name in enumerate(self.names)}
        loaded = {name: tensors.described[name] for name in sorted(stored, key=lambda name: place[stored[name][0]])}
        slices, made = {}, {}  # tied tensors share a slice, and so are read once
        for name, each in loaded.items():
            if self._shape_of(stored[name]) == each.shape and self._can_cast(each, stored[name]):
                key = stored[name], each.box, each.type
                if key not in made:
                    made[key] = self._files.slice(self._boxes(stored[name], each.box), _CASTS.get(each.type))
                slices[name] = made[key]
        differences = self._differences(tensors, slices)

        unproved = [name for name in loaded if name in differences or name not in slices]
        uncast = {name: found for name in unproved if (found := self._as_stored(loaded[name], stored[name]))}
        kept_bytes = uncast.keys() - self._differences(tensors, uncast).keys()
        self._files.check_unchanged()

        for name, each in loaded.items():
            if name in kept_bytes or name not in slices:
                yield WeightProblem(*self._other_form(name, each, stored[name], name in kept_bytes))
            elif name in differences:
                yield _changed(name, each, stored[name], *differences[name])
            elif slices[name].has_overflowed:
                yield WeightProblem("overflowed", name, f"a finite value became infinite in the cast to {each.type}")

    def _differences(self, tensors: LoadedTensors, slices: dict[str, native.Slice]) -> dict[str, tuple[int, int]]:
        """For each tensor that differs from its slice, the number of leaves that do, and the first byte.

        On the host, comparing bytes is faster than hashing both sides. A tensor on a GPU is hashed there, and its
        bytes cross the bus only if the digest differs.
        """
        names = [name for name in slices if tensors.described[name].size > 0]
        digests = tensors.digests([name for name in names if tensors.described[name].is_on_gpu], {})
        distinct = list(dict.fromkeys(slices[name] for name in digests))
        with prefixed(self._path):
            expected = dict(zip(distinct, native.hash_slices(distinct), strict=True))
            proved = {name for name in digests if digests[name] == expected[slices[name]]}
            rest = [name for name in names if name not in proved and name not in tensors.unreadable]
            found = map_batches(tensors.local(rest), slices, native.compare_slices)
        return {name: (leaves, first) for name, (leaves, first) in found.items() if leaves > 0}

    def _can_cast(self, loaded: Loaded, parts: tuple[str, ...]) -> bool:
        types = {loaded.type, *(self._types[part] for part in parts)}
        return len(types) == 1 or types <= _CASTS.keys()

    def _shape_of(self, parts: tuple[str, ...]) -> tuple[int, ...] | None:
        """Once they are joined along the first axis. It is None if they cannot be."""
        first, *others = shapes = [self._shapes[part] for part in parts]
        if not others:
            return first
        can_join = all(shape and shape[1:] == first[1:] for shape in shapes)
        return (sum(shape[0] for shape in shapes), *first[1:]) if can_join else None

    def _boxes(self, parts: tuple[str, ...], box: Box) -> list[tuple[str, Box]]:
        """What a box of the joined tensor takes from each part."""
        if not box:
            return [(parts[0], box)]
        boxes, (start, count) = [], box[0]
        for part in parts:
            rows = self._shapes[part][0]
            first, end = min(max(start, 0), rows), min(max(start + count, 0), rows)
            boxes.append((part, ((first, end - first), *box[1:])))
            start -= rows
        return boxes

    def _as_stored(self, loaded: Loaded, parts: tuple[str, ...]) -> native.Slice | None:
        """The bytes that a tensor would have if only its shape or type had been changed. None if that cannot be so."""
        if self._shape_of(parts) == loaded.shape:
            boxes = self._boxes(parts, loaded.box) if self.cast_of(loaded, parts) else []
        else:
            boxes = [(part, whole_box(self._shapes[part])) for part in parts if loaded.is_whole]
        found = self._files.slice(boxes, None)
        return found if found.size == loaded.size > 0 else None

    def _other_form(self, name: str, loaded: Loaded, parts: tuple[str, ...], kept_bytes: bool) -> tuple[Kind, str, str]:
        stored = " and ".join(f"{self._types[part]} {self._shapes[part]}" for part in parts)
        forms = f"it is {loaded.type} {loaded.shape}, and is stored as {stored}{_under(name, parts)}"
        if kept_bytes:
            kind: Kind = "retyped" if self._shape_of(parts) == loaded.shape else "reshaped"
            return kind, name, f"it has the same bytes, but {forms}"
        if self._can_cast(loaded, parts):
            return "reshaped", name, forms
        return "not checked", name, f"{forms}; it was quantized, or cast to or from a type that cannot be checked"


def _changed(name: str, loaded: Loaded, parts: tuple[str, ...], count: int, first: int) -> WeightProblem:
    leaves = -(-loaded.size // _LEAF_SIZE)
    detail = f"{count} of {leaves} leaves{' of the shard' * (not loaded.is_whole)} differ{'s' * (count == 1)}"
    detail += f", first at byte {first}{_under(name, parts)}"
    return WeightProblem("changed", name, detail, leaves, count, first)


def _under(name: str, parts: tuple[str, ...]) -> str:
    return "" if parts == (name,) else f" (the checkpoint's {' + '.join(parts)})"


@cache
def _type_name(stored: str) -> str:
    """PyTorch's name for a type of safetensors."""
    return (
        _FINITE_TYPES.get(stored) or re.sub(r"^[A-Z]+(?=\d)", lambda m: _TYPE_LETTERS.get(m[0], m[0]), stored).lower()
    )
