"""The digests that rows would have as JSON Lines, by the spelling in docs/formats.md."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hopsum._corpus.parquet import row_digests
from hopsum._corpus.parquet.row_digests import Words
from hopsum._errors import InvalidArgumentError

_TEXT = pa.large_string()


def of_rows(columns: Sequence[Any], names: Sequence[str], is_whole: bool) -> Words:
    """Unless they are the whole row, the columns are in the order of their names."""
    if not is_whole and len(columns) == 1 and pa.types.is_string(row_digests.plain(columns[0]).type):
        return row_digests.of_values(columns[0])
    spelled = [_spelled(values, name) for name, values in zip(names, columns, strict=True)]
    return row_digests.hash_each(_object(spelled, names) if is_whole else _join(*spelled, by=","), "hopsum record 1")


def _join(*parts: Any, by: str = "") -> Any:
    arguments: Any = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, by)]
    return pc.binary_join_element_wise(*arguments)


def _object(members: Sequence[Any], names: Sequence[str]) -> Any:
    in_order = sorted(zip(names, members, strict=True), key=lambda member: member[0])
    return _join("{", *(part for name, value in in_order for part in (f"s{len(name.encode())}:{name}", value)), "}")


def _spelled(values: Any, column: str) -> Any:
    kind = (values := row_digests.plain(values)).type
    if pa.types.is_string(kind):
        spelled = _join("s", pc.binary_length(values).cast(_TEXT), ":", values.cast(_TEXT))
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        spelled = _join(values.cast(_TEXT), ";")
    elif pa.types.is_list(kind):
        items = pa.LargeListArray.from_arrays(row_digests.offsets_of(values), _spelled(values.flatten(), column))
        spelled = _join("[", pc.binary_join(items, pa.scalar("", _TEXT)), "]")
    elif pa.types.is_struct(kind) and not any(name.startswith("hopsum ") for name in kind.names):  # see comparable.py
        spelled = _object([_spelled(member, column) for member in values.flatten()], kind.names)
    else:
        raise InvalidArgumentError(
            f"its column {column!r} cannot be compared with JSON Lines or saved digests, which works only for text, "
            "integers, booleans, and lists and structs of those; name other columns to compare"
        )
    return pc.if_else(pc.is_valid(values), spelled, pa.scalar("null;", _TEXT)) if values.null_count else spelled
