"""A digest for each value of an Arrow array that was read from Parquet. Values of different types never share one."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopsum._corpus.parquet.masks import validity
from hopsum._in_process import column_digests

Words: TypeAlias = NDArray[np.uint64]

DIGEST_SIZE = 32
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Spark's and Hive's timestamps have nanoseconds and any year, which no one unit of Arrow's can hold. They come as a
# struct whose one member has this name, and their 12 bytes.
INT96 = "hopsum INT96"
_JULIAN_DAY_OF_1970 = 2440588


def plain(values: Any) -> Any:
    """Without its extension type, such as JSON."""
    return values.storage if isinstance(values.type, pa.BaseExtensionType) else values


def times_of(values: Any) -> Any:
    """Of timestamps: a row of the seconds since 1970 and the nanoseconds, for each."""
    days: Any = 0
    if pa.types.is_timestamp(values.type):
        ticks, per_second = values.view(pa.int64()).fill_null(0).to_numpy(), _PER_SECOND[values.type.unit]
    else:
        stored = values.field(0)
        times = np.frombuffer(stored.buffers()[1], [("ns", "<i8"), ("day", "<i4")], len(stored), 12 * stored.offset)
        ticks, per_second, days = times["ns"], _PER_SECOND["ns"], times["day"].astype(np.int64) - _JULIAN_DAY_OF_1970
    seconds, rest = np.divmod(ticks, per_second)
    return np.column_stack([seconds + 86400 * days, rest * (_PER_SECOND["ns"] // per_second)])


def is_time(kind: Any) -> bool:
    return bool(pa.types.is_timestamp(kind) or (pa.types.is_struct(kind) and kind.names == [INT96]))


def of_members(columns: Sequence[Any], names: Sequence[str]) -> Words:
    """Of each row of these columns, whatever their order."""
    order = sorted(range(len(names)), key=names.__getitem__)
    rows = np.hstack([of_values(columns[index]) for index in order])
    return hash_each(_rows_as_bytes(rows), repr(sorted(names)))


def of_values(values: Any) -> Words:
    """A null has zeros."""
    values = plain(values)
    if _is_record(values.type):
        digests = of_members(values.flatten(), values.type.names)
    else:
        digests = hash_each(*_spelled(values))
    return digests * validity(values)[:, None] if values.null_count else digests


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


def _is_record(kind: Any) -> bool:
    return pa.types.is_struct(kind) and not is_time(kind)


def _family(kind: Any) -> str:
    return "struct" if _is_record(kind) else _spelled(pa.nulls(0, kind))[1]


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
    if is_time(kind):
        return _rows_as_bytes(times_of(values)), "hopsum instant" if getattr(kind, "tz", None) else "hopsum local time"
    if pa.types.is_temporal(kind):
        values = values.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    return values.cast(pa.large_string()), "hopsum integer" if pa.types.is_integer(kind) else f"hopsum {kind}"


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


def offsets_of(lists: Any) -> Any:
    """Into what `lists.flatten()` gives."""
    return np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy(), dtype=np.int64))


def _joined(lists: Any, elements: Any) -> Any:
    offsets = offsets_of(lists) * elements.shape[1]
    buffers: Any = [None, pa.py_buffer(offsets.data), pa.py_buffer(elements.ravel().data)]
    return pa.Array.from_buffers(pa.large_binary(), len(lists), buffers)


def _rows_as_bytes(rows: Any) -> Any:
    buffers: Any = [None, pa.py_buffer(rows.ravel().data)]
    return pa.Array.from_buffers(pa.binary(rows.shape[1] * rows.itemsize), len(rows), buffers)


def hash_each(values: Any, customization: str) -> Words:
    digests: Any = column_digests(values, {"customization": customization}, on_one_core=True)
    words = np.frombuffer(digests.buffers()[1], np.uint64, len(digests) * DIGEST_SIZE // 8)
    return words.reshape(len(digests), DIGEST_SIZE // 8)
