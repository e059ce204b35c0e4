"""Sends an Arrow column from its own buffers, with no Python object for each row."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from hopsum._batches import Packer, Step, pack
from hopsum._buffers import PIECE_SIZE

AnyColumn: TypeAlias = "pa.Array[Any] | pa.ChunkedArray[Any]"

_HOLDS_BYTES = (
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_string_view,
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
    pa.types.is_null,
)


class Column:
    """Only the rows that are not null are hashed, and this puts their results back in place."""

    def __init__(self, column: AnyColumn) -> None:
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            raise TypeError(f"expected a pyarrow Array or ChunkedArray, not {type(column).__name__}")
        values = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if not any(holds(values) for holds in _HOLDS_BYTES):
            raise TypeError(f"a column must hold strings or binary, not {column.type}")
        self._chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        self._valid = [np.zeros(0, bool)]

    def steps(self, packer: Packer) -> Iterator[Step]:
        for chunk in self._chunks:
            plain = _as_large_binary(chunk)
            self._valid.append(plain.is_valid().to_numpy(zero_copy_only=False))
            yield from _steps(plain.drop_null(), packer)

    def digests(self, runs: Iterable[bytes], length: int) -> pa.FixedSizeBinaryArray:
        data = b"".join(runs)
        digests: Any = pa.Array.from_buffers(pa.binary(length), len(data) // length, [None, pa.py_buffer(data)])
        valid = np.concatenate(self._valid)
        if not valid.all():
            digests = digests.take(pa.array(np.cumsum(valid) - 1, mask=~valid))
        return digests  # type: ignore[no-any-return]

    def rows(self, groups: list[list[int]]) -> list[list[int]]:
        """From places among the hashed rows to places in the column."""
        places = np.flatnonzero(np.concatenate(self._valid))
        return [places[group].tolist() for group in groups]


def _as_large_binary(chunk: Any) -> Any:
    if pa.types.is_dictionary(chunk.type):
        return chunk.dictionary.cast(pa.large_binary()).take(chunk.indices)
    return chunk.cast(pa.large_binary())


def _steps(array: Any, packer: Packer) -> Iterator[Step]:
    if len(array) == 0:
        return
    _, offset_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, 8 * array.offset)
    data = memoryview(data_buffer or b"").cast("B")
    lengths = np.diff(offsets)

    first = 0
    for large in [*np.flatnonzero(lengths > packer.max_item_size).tolist(), len(array)]:
        while first < large:
            full = int(np.searchsorted(offsets, offsets[first] + PIECE_SIZE))
            end = min(full, first + packer.max_items, large)
            yield pack(lengths[first:end].tolist(), data[offsets[first] : offsets[end]])
            first = end
        if large < len(array):
            yield data[offsets[large] : offsets[large + 1]]
        first = large + 1
