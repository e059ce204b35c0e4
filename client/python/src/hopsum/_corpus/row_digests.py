"""A digest for each value of an Arrow array that was read from Parquet. Values of different types never share one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopsum._corpus.exchange import DIGEST_SIZE, Mask, Words

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Spark's and Hive's timestamps have nanoseconds and any year, which no one unit of Arrow's can hold. They come as a
# struct whose one member has this name, and their 12 bytes.
INT96 = "hopsum INT96"
_JULIAN_DAY_OF_1970 = 2440588


def validity(values: Any) -> Mask:
    valid: Mask = pc.is_valid(values).to_numpy(zero_copy_only=False)
    return valid


def of_members(columns: Sequence[Any], names: Sequence[str]) -> Words:
    """Of each row of these columns, whatever their order."""
    order = sorted(range(len(names)), key=names.__getitem__)
    rows = np.hstack([of_values(columns[index]) for index in order])
    return _hash(_rows_as_bytes(rows), repr(sorted(names)))


def of_values(values: Any) -> Words:
    """A null has zeros."""
    if isinstance(values.type, pa.BaseExtensionType):
        return of_values(values.storage)
    if not pa.types.is_struct(values.type):
        digests = _hash(*_spelled(values))
    elif values.type.names == [INT96]:
        digests = _hash(*_spelled_int96(values.field(0)))
    else:
        digests = of_members(values.flatten(), values.type.names)
    return digests * validity(values)[:, None]


def can_match(one: Any, other: Any) -> bool:
    """Whether values of these two types can share a digest."""
    one, other = (getattr(kind, "storage_type", kind) for kind in (one, other))
    if pa.types.is_null(one) or pa.types.is_null(other):
        return True
    if (family := _family(one)) != _family(other):
        return False
    if pa.types.is_list(one):
        return can_match(one.value_type, other.value_type)
    return family != "struct" or (
        sorted(one.names) == sorted(other.names) and all(can_match(each.type, other[each.name].type) for each in one)
    )


def _family(kind: Any) -> str:
    if pa.types.is_struct(kind):
        return _family(pa.timestamp("ns")) if kind.names == [INT96] else "struct"
    return _spelled(pa.nulls(0, kind))[1]


def _spelled(values: Any) -> tuple[Any, str]:
    """The values as bytes, and a customization that keeps them apart from those of other types."""
    kind = values.type
    if pa.types.is_null(kind) or pa.types.is_string(kind):
        return values.cast(pa.large_string()), ""
    if pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return values, "hopsum binary"
    if pa.types.is_list(kind):
        elements, of_what = _spelled_elements(values.flatten())
        return _joined(values, elements), f"hopsum list of {of_what}"
    if pa.types.is_floating(kind):
        return values.cast(pa.float64()).cast(pa.large_string()), "hopsum float"
    if pa.types.is_timestamp(kind):
        return _spelled_times(values.view(pa.int64()).fill_null(0).to_numpy(), kind.unit, bool(kind.tz))
    if pa.types.is_temporal(kind):
        values = values.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    return values.cast(pa.large_string()), "hopsum integer" if pa.types.is_integer(kind) else f"hopsum {kind}"


def _spelled_times(ticks: Any, unit: str, has_zone: bool, more_seconds: Any = 0) -> tuple[Any, str]:
    seconds, rest = np.divmod(ticks, _PER_SECOND[unit])
    times = np.column_stack([seconds + more_seconds, rest * (_PER_SECOND["ns"] // _PER_SECOND[unit])])
    return _rows_as_bytes(times), "hopsum instant" if has_zone else "hopsum local time"


def _spelled_int96(values: Any) -> tuple[Any, str]:
    times = np.frombuffer(values.buffers()[1], [("ns", "<i8"), ("day", "<i4")], len(values), 12 * values.offset)
    return _spelled_times(times["ns"], "ns", False, (times["day"].astype(np.int64) - _JULIAN_DAY_OF_1970) * 86400)


def _spelled_elements(elements: Any) -> tuple[Any, str]:
    """A row of bytes for each. Tokens and embeddings are too many to get a digest each."""
    is_float = pa.types.is_floating(elements.type)
    if not is_float and not pa.types.is_integer(elements.type):
        return of_values(elements).view(np.uint8), "digests"
    numbers = (elements.cast(pa.float64()) if is_float else elements).fill_null(0).to_numpy()
    if is_float:
        numbers = np.where(np.isnan(numbers), np.nan, numbers)  # a NaN's sign and payload depend on what made it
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
