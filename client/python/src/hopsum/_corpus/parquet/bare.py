"""Each leaf of a schema as a column of its own with no logical type, which Arrow reads and writes back unchanged."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from hopsum._corpus.parquet.footer import Node, physical
from hopsum._corpus.parquet.spec import Converted, Element, Integer, Logical, Physical, Repetition
from hopsum._corpus.parquet.thrift import I32, Struct

# Text, enum, date, time, timestamp, integer, null, JSON, BSON and UUID sort as their physical types do, if signed.
_PLAINLY_SORTED = {0, 1, 4, 6, 7, 8, 10, 11, 12, 13, 14}
_ARROW_DECIMAL_DIGITS = 76


def _sorting_type(element: Struct) -> Struct | None:
    """What Arrow must know of a leaf to find its least and greatest values. None if it cannot find them."""
    stored, converted = element[Element.TYPE], element.get(Element.CONVERTED_TYPE)
    logical, details = min((element.get(Element.LOGICAL_TYPE) or {0: {}}).items())
    if converted in (Converted.UINT_32, Converted.UINT_64) or (
        logical == Logical.INTEGER and not details[Integer.IS_SIGNED]
    ):
        return {Element.CONVERTED_TYPE: Converted.UINT_32 if stored == Physical.INT32 else Converted.UINT_64}
    if converted == Converted.DECIMAL or logical == Logical.DECIMAL:
        if stored in (Physical.INT32, Physical.INT64):
            return {}
        # Arrow gives a decimal the fewest bytes that hold its precision, so name the most that these bytes hold.
        digits = len(str(1 << 8 * element.get(Element.TYPE_LENGTH, 0) >> 1)) - 1
        if stored != Physical.FIXED or digits > _ARROW_DECIMAL_DIGITS:
            return None
        return {Element.CONVERTED_TYPE: Converted.DECIMAL, Element.PRECISION: I32(digits), Element.SCALE: I32(0)}
    if logical == Logical.FLOAT16:
        return {Element.LOGICAL_TYPE: element[Element.LOGICAL_TYPE]}
    is_plain = logical in _PLAINLY_SORTED and converted != Converted.INTERVAL and stored != Physical.INT96
    return {} if is_plain else None


def can_have_statistics(leaf: Node) -> bool:
    return _sorting_type(leaf.element) is not None


def column_of(path: Sequence[Node]) -> Node:
    """Named by the leaf's number, as is each struct's one member below it."""
    leaf = path[-1]

    def bare(node: Node) -> Struct:
        repetition = node.element.get(Element.REPETITION, Repetition.REQUIRED)
        return {Element.NAME: b"%d" % (leaf.leaf or 0), Element.REPETITION: repetition}

    column = Node(bare(leaf) | physical(leaf.element) | (_sorting_type(leaf.element) or {}), leaf=leaf.leaf)
    for node in reversed(path[:-1]):
        column = Node(bare(node), [column])
    return column


def written_name(column: Any) -> str:
    """What Arrow's writer calls the leaf of this field."""
    name, kind = str(column.name), column.type
    while kind.num_fields:
        name += ".list.element" if pa.types.is_list(kind) else f".{column.name}"
        kind = kind.field(0).type
    return name


def leaf_of(column: Any) -> Any:
    while column.type.num_fields:
        column = column.flatten() if pa.types.is_list(column.type) else column.flatten()[0]
    return column


def with_leaf(column: Any, change: Callable[[Any], Any]) -> Any:
    """`change` gives an array of the same length."""
    if not column.type.num_fields:
        return change(column)
    is_list = pa.types.is_list(column.type)
    child = with_leaf(column.values if is_list else column.field(0), change)
    member = column.type.field(0).with_type(child.type)
    if is_list:
        return pa.ListArray.from_arrays(column.offsets, child, type=pa.list_(member))
    return pa.StructArray.from_arrays([child], fields=[member], mask=column.is_null())
