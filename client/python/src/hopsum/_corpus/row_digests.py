"""A digest for each value of an Arrow array of any type. Values of different types never share one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopsum._corpus.exchange import DIGEST_SIZE, Mask, Words

_TEXT = pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view
_BINARY = pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def validity(values: Any) -> Mask:
    valid: Mask = pc.is_valid(values).to_numpy(zero_copy_only=False)
    return valid


def children(values: Any) -> list[Any]:
    """A struct's members, or the elements of all lists that are not null."""
    return list(values.flatten()) if pa.types.is_struct(values.type) else [_as_lists(values).flatten()]


def of_members(columns: Sequence[Any], names: Sequence[str]) -> Words:
    """Of each row of these columns, whatever their order."""
    order = sorted(range(len(names)), key=names.__getitem__)
    rows = np.hstack([of_values(columns[index]) for index in order])
    return _hash(_rows_as_bytes(rows), repr(sorted(names)))


def of_values(values: Any) -> Words:
    """A null has zeros."""
    if isinstance(values.type, pa.BaseExtensionType):
        return of_values(values.storage)
    if pa.types.is_dictionary(values.type):
        return of_values(values.dictionary_decode())
    if pa.types.is_struct(values.type):
        digests = of_members(children(values), values.type.names)
    else:
        digests = _hash(*_spelled(values))
    return digests * validity(values)[:, None]


def _spelled(values: Any) -> tuple[Any, str]:
    """The values as bytes, and a customization that keeps them apart from those of other types."""
    kind = values.type
    if pa.types.is_null(kind) or any(holds(kind) for holds in _TEXT):
        return values.cast(pa.large_string()), ""
    if any(holds(kind) for holds in _BINARY):
        return values, "hopsum binary"
    if pa.types.is_nested(kind):
        lists = _as_lists(values)
        elements, of_what = _spelled_elements(lists.flatten())
        return _joined(lists, elements), f"hopsum {'map' if pa.types.is_map(kind) else 'list'} of {of_what}"
    if pa.types.is_floating(kind):
        return values.cast(pa.float64()).cast(pa.large_string()), "hopsum float"
    if pa.types.is_timestamp(kind):
        seconds, rest = np.divmod(values.view(pa.int64()).fill_null(0).to_numpy(), _PER_SECOND[kind.unit])
        instants = np.column_stack([seconds, rest * (_PER_SECOND["ns"] // _PER_SECOND[kind.unit])])
        return _rows_as_bytes(instants), "hopsum instant" if kind.tz else "hopsum local time"
    if pa.types.is_temporal(kind):
        values = values.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    return values.cast(pa.large_string()), "hopsum integer" if pa.types.is_integer(kind) else f"hopsum {kind}"


def _as_lists(values: Any) -> Any:
    if not pa.types.is_map(kind := values.type):
        return values
    return values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))


def _spelled_elements(elements: Any) -> tuple[Any, str]:
    """A row of bytes for each. Tokens and embeddings are too many to get a digest each."""
    is_float = pa.types.is_floating(elements.type)
    if not is_float and not pa.types.is_integer(elements.type):
        return of_values(elements).view(np.uint8), "digests"
    numbers = (elements.cast(pa.float64()) if is_float else elements).fill_null(0).to_numpy()
    spelled = np.empty(len(numbers), [("bits", np.float64 if is_float else np.uint64), ("sign", np.int8)])
    spelled["bits"], spelled["sign"] = numbers, validity(elements) + np.int8(1) * (numbers < 0)
    return spelled.view(np.uint8).reshape(-1, spelled.itemsize), "floats" if is_float else "integers"


def _joined(lists: Any, elements: Any) -> Any:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    offsets = np.append(0, np.cumsum(lengths, dtype=np.int64) * elements.shape[1])
    buffers: Any = [None, pa.py_buffer(offsets.data), pa.py_buffer(elements.ravel().data)]
    return pa.Array.from_buffers(pa.large_binary(), len(lists), buffers)


def _rows_as_bytes(rows: Any) -> Any:
    buffers: Any = [None, pa.py_buffer(rows.ravel().data)]
    return pa.Array.from_buffers(pa.binary(rows.shape[1] * rows.itemsize), len(rows), buffers)


def _hash(values: Any, customization: str) -> Words:
    from hopsum._in_process import column_digests  # only Parquet needs the native module

    digests: Any = column_digests(values, {"customization": customization}, on_one_core=True)
    words = np.frombuffer(digests.buffers()[1], np.uint64, len(digests) * DIGEST_SIZE // 8)
    return words.reshape(len(digests), DIGEST_SIZE // 8)
