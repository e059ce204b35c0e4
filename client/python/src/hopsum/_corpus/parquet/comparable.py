"""Respells a column's schema so that Arrow reads it, rounds nothing, and takes no type for another."""

from collections.abc import Sequence
from dataclasses import replace

from hopsum._corpus.parquet import row_digests
from hopsum._corpus.parquet.footer import Node, physical
from hopsum._corpus.parquet.spec import Converted, Element, Logical, Physical, Repetition
from hopsum._corpus.parquet.thrift import Struct


def _renamed(node: Node, name: bytes) -> Node:
    return replace(node, element=node.element | {Element.NAME: name})


def _required(node: Node) -> Node:
    return replace(node, element=node.element | {Element.REPETITION: Repetition.REQUIRED})


def _is_repeated(node: Node) -> bool:
    return bool(node.element.get(Element.REPETITION) == Repetition.REPEATED)


def _untyped(node: Node) -> Struct:
    return {Element.NAME: node.name, Element.REPETITION: node.element.get(Element.REPETITION, Repetition.REQUIRED)}


def _list_of(item: Node, node: Node) -> Node:
    """In the standard layout, in the place of `node`."""
    middle = Node({Element.NAME: b"list", Element.REPETITION: Repetition.REPEATED}, [item])
    return Node(_untyped(node) | {Element.CONVERTED_TYPE: Converted.LIST}, [middle])


def _item_of(node: Node) -> Node:
    """Of a list, by the format's rules for the layouts that Hive, Avro, Thrift and older Spark write."""
    middle = node.children[0]
    is_a_wrapper = len(middle.children) == 1 and middle.name not in (b"array", node.name + b"_tuple")
    return middle.children[0] if is_a_wrapper and not _is_repeated(middle.children[0]) else _required(middle)


def _entry_of(node: Node) -> Node:
    """Of a map, which is read as a list, since Arrow refuses a map whose keys may be null."""
    middle = node.children[0]
    members = [_renamed(member, b"hopsum map %d" % place) for place, member in enumerate(middle.children)]
    return _required(Node(_untyped(middle), members))


def _boxed(node: Node, label: str) -> Node:
    """A leaf as the one member of a struct. The member's name keeps it apart from other types that are stored alike."""
    member = Node(physical(node.element) | {Element.NAME: label.encode()}, leaf=node.leaf)
    return Node(_untyped(node), [_required(member)])


def comparable(node: Node, labels: Sequence[str]) -> Node:
    if _is_repeated(node):
        return _list_of(comparable(_required(node), labels), _required(node))
    converted, logical = node.element.get(Element.CONVERTED_TYPE), min(node.element.get(Element.LOGICAL_TYPE) or [0])
    if node.leaf is None:
        if len(node.children) == 1 and _is_repeated(node.children[0]):
            if converted == Converted.LIST or logical == Logical.LIST:
                return _list_of(comparable(_item_of(node), labels), node)
            if converted in (Converted.MAP, Converted.MAP_KEY_VALUE) or logical == Logical.MAP:
                return _list_of(comparable(_entry_of(node), labels), node)
        return Node(_untyped(node), [comparable(child, labels) for child in node.children])
    if node.element[Element.TYPE] == Physical.INT96:
        return _boxed(node, row_digests.INT96)
    if converted == Converted.INTERVAL:
        return _boxed(node, "hopsum interval")
    if logical > Logical.FLOAT16:  # geometry, and whatever the format gains later
        return _boxed(node, f"hopsum logical type {logical}")
    return _boxed(node, f"hopsum {labels[node.leaf]}") if labels[node.leaf] else node
