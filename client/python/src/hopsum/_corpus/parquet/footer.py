"""A Parquet file's footer, which holds its schema and says where its pages are."""

import base64
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, Literal

import pyarrow as pa

from hopsum._corpus.parquet import thrift
from hopsum._corpus.parquet.spec import (
    CODECS,
    LZO,
    Chunk,
    Column,
    Element,
    EncodingStats,
    File,
    KeyValue,
    Physical,
    RowGroup,
)
from hopsum._corpus.parquet.thrift import I32, Struct
from hopsum._errors import InvalidArgumentError, ReadError

MAGIC = b"PAR1"
ARROW_SCHEMA = b"ARROW:schema"


@dataclass
class Node:
    """An element of a schema. One with no children is a leaf, which has a chunk of pages in each row group."""

    element: Struct
    children: list["Node"] = field(default_factory=list)
    leaf: int | None = None  # the place of its chunk

    @property
    def name(self) -> bytes:
        return bytes(self.element[Element.NAME])

    def paths(self) -> Iterator[list["Node"]]:
        """From here to each leaf."""
        if self.leaf is not None:
            yield [self]
        for child in self.children:
            yield from ([self, *path] for path in child.paths())

    def elements(self) -> Iterator[Struct]:
        yield self.element if self.leaf is not None else self.element | {Element.NUM_CHILDREN: I32(len(self.children))}
        for child in self.children:
            yield from child.elements()


def _tree(elements: Iterator[Struct], leaves: list[Node]) -> Node:
    node = Node(next(elements))
    if not isinstance(node.element[Element.NAME], bytes):
        raise TypeError("a name is not text")
    for _ in range(node.element.get(Element.NUM_CHILDREN, 0)):
        node.children.append(_tree(elements, leaves))
    if not node.children and Element.TYPE in node.element:
        node.leaf = len(leaves)
        leaves.append(node)
    return node


def _is_sound(group: Struct, leaves: int) -> bool:
    """Looks at the fields that hopsum uses before Arrow has checked them."""
    counts = [group[RowGroup.NUM_ROWS]]
    for column in (chunk[Chunk.COLUMN] for chunk in group[RowGroup.CHUNKS]):
        counts += column[Column.NUM_VALUES], column[Column.UNCOMPRESSED_SIZE], *column[Column.ENCODINGS]
        for pages in column.get(Column.ENCODING_STATS, ()):
            counts += pages[EncodingStats.PAGE_TYPE], pages[EncodingStats.ENCODING]
    return len(group[RowGroup.CHUNKS]) == leaves > 0 and min(counts) >= 0


def _leaf_types(kind: Any) -> Iterator[Any]:
    kind = getattr(kind, "storage_type", kind)
    if not pa.types.is_nested(kind):
        yield kind
    for index in range(kind.num_fields):
        yield from _leaf_types(kind.field(index).type)


def _extension_of(column: Any) -> str:
    """Its name and parameters, whether or not this process has registered the type. Empty for a plain type."""
    kind, metadata = column.type, column.metadata or {}
    if isinstance(kind, pa.ExtensionType):
        name, parameters = kind.extension_name.encode(), kind.__arrow_ext_serialize__()
    elif isinstance(kind, pa.BaseExtensionType):  # Arrow's own, which are always registered
        name, parameters = kind.extension_name.encode(), str(kind).encode()
    else:
        name, parameters = (metadata.get(b"ARROW:extension:" + key, b"") for key in (b"name", b"metadata"))
    # Parquet has these two itself, and other writers store them with no Arrow schema.
    return "" if name in (b"", b"arrow.uuid", b"arrow.json") else (name + parameters + b" ").decode(errors="replace")


def _leaf_labels(column: Any, outer: str = "") -> Iterator[str]:
    kind, extensions = getattr(column.type, "storage_type", column.type), outer + _extension_of(column)
    if not pa.types.is_nested(kind):
        yield f"{extensions}{kind}" if extensions or pa.types.is_duration(kind) else ""
    for index in range(kind.num_fields):
        yield from _leaf_labels(kind.field(index), extensions)


def physical(element: Struct) -> Struct:
    """How a leaf is stored. Arrow would round an INT96, whose pages are those of 12 fixed bytes."""
    if element[Element.TYPE] == Physical.INT96:
        return {Element.TYPE: Physical.FIXED, Element.TYPE_LENGTH: I32(12)}
    return {key: element[key] for key in (Element.TYPE, Element.TYPE_LENGTH) if key in element}


def arrow_file(path: Path | str, mode: Literal["rb", "wb"]) -> Any:
    """Arrow uses its own files without the GIL, and with one copy less. It takes a str to be UTF-8."""
    name: Any = os.fsencode(path)
    return pa.OSFile(name, mode)


def seek_footer(file: BinaryIO) -> int:
    """Gives its size."""
    end = file.seek(max(0, file.seek(0, os.SEEK_END) - 8))
    tail = file.read()
    size = int.from_bytes(tail[:4], "little")
    if tail[4:] != MAGIC or size > end:
        raise ReadError("it does not end in a Parquet footer, and may be cut short")
    file.seek(end - size)
    return size


def as_footer(fields: Struct) -> bytes:
    encoded = thrift.encode(fields)
    return encoded + len(encoded).to_bytes(4, "little") + MAGIC


class Footer:
    """`scratch` is a folder for pages that must be mended before Arrow can read them."""

    def __init__(self, file: BinaryIO, scratch: Path | None) -> None:
        self.file, self.scratch = file, scratch
        encoded = file.read(seek_footer(file))
        self.leaves: list[Node] = []
        with thrift.damage_to("its Parquet footer"):
            self.fields = thrift.Reader(encoded).struct()
            self.root = _tree(iter(self.fields[File.SCHEMA]), self.leaves)
            self.groups: list[Struct] = [each for each in self.fields[File.ROW_GROUPS] if each[RowGroup.NUM_ROWS]]
            self.rows: int = sum(group[RowGroup.NUM_ROWS] for group in self.groups)
            self.names = [node.name.decode(errors="surrogateescape") for node in self.root.children]
            self.writer: bytes = self.fields.get(File.CREATED_BY, b"").strip()
            self.metadata = {
                each[KeyValue.KEY]: each.get(KeyValue.VALUE) for each in self.fields.get(File.KEY_VALUES, ())
            }
            obstacle = self._obstacle()
        if obstacle:
            raise InvalidArgumentError(obstacle)

    def _obstacle(self) -> str | None:
        """Why the rows cannot be read."""
        if File.ENCRYPTION in self.fields:
            return "it has encrypted columns"
        if any(chunk.get(Chunk.FILE_PATH) for group in self.groups for chunk in group[RowGroup.CHUNKS]):
            return "it only describes rows that are in other files"
        if not all(_is_sound(group, len(self.leaves)) for group in self.groups):
            raise ValueError("a row group does not fit the schema")
        codecs = {column[Column.CODEC] for leaf in range(len(self.leaves)) for column in self.columns(leaf)}
        for codec in codecs - CODECS.keys():
            return f"it is compressed with {'LZO' if codec == LZO else f'codec {codec}'}, which Arrow cannot read"
        return None

    def columns(self, leaf: int) -> list[Struct]:
        """What each row group says of a leaf."""
        return [group[RowGroup.CHUNKS][leaf][Chunk.COLUMN] for group in self.groups]

    def group_bounds(self) -> list[int]:
        """The number of rows before each row group, and then that of all."""
        return [0, *accumulate(group[RowGroup.NUM_ROWS] for group in self.groups)]

    def arrow_schema(self) -> Any:
        """The one that the writer stored. None if there is none, or if it has a type that only Polars knows."""
        try:
            return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.metadata.get(ARROW_SCHEMA) or b"")))
        except (pa.ArrowException, OSError, ValueError):
            return None

    def arrow_types(self) -> list[Any]:
        """Of each leaf. Only they tell a category from text."""
        kinds = [kind for column in self.arrow_schema() or () for kind in _leaf_types(column.type)]
        return kinds if len(kinds) == len(self.leaves) else [pa.null()] * len(self.leaves)

    def type_labels(self) -> list[str]:
        """For each leaf, what only Arrow's schema says of its type, as that it is a duration or a period. Or empty."""
        labels = [label for column in self.arrow_schema() or () for label in _leaf_labels(column)]
        return labels if len(labels) == len(self.leaves) else [""] * len(self.leaves)
