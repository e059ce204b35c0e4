"""Copies some rows of a Parquet file. Arrow writes them as bare columns, which then get the original's schema."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hopsum._corpus.parquet import bare, dictionaries, thrift
from hopsum._corpus.parquet.footer import Footer, Node, arrow_file, as_footer, seek_footer
from hopsum._corpus.parquet.masks import Mask, only
from hopsum._corpus.parquet.pandas_index import RangeIndex, metadata_with_column
from hopsum._corpus.parquet.spec import (
    CODECS,
    DICTIONARY_ENCODINGS,
    OTHER_ENCODINGS,
    Chunk,
    Column,
    Element,
    File,
    KeyValue,
    Physical,
    Repetition,
    RowGroup,
)
from hopsum._corpus.parquet.thrift import List, Struct
from hopsum._corpus.parquet.view import View

_MAX_BATCH_ROWS = 65536
_MAX_GROUP_ROWS = 1 << 25  # with one more batch, still below what makes Arrow split a table


class Copy:
    """`keys` are the columns by which rows compare. `index`, if given, becomes a column."""

    def __init__(self, footer: Footer, keys: Sequence[str], index: RangeIndex | None, memory: int) -> None:
        self._footer, self._keys, self._index, self._memory = footer, keys, index, memory
        self._paths = [path[1:] for path in footer.root.paths()]
        self._columns = [bare.column_of(path) for path in self._paths]
        self._types = footer.arrow_types()
        self._as_indices = [
            leaf
            for leaf, kind in enumerate(self._types)
            if dictionaries.is_copied_as_indices(footer, leaf, pa.types.is_dictionary(kind), memory // 16)
        ]
        self._view = View(footer, self._columns, self._as_indices)
        self._options = self._writer_options()

    def write(self, keep: Mask, path: Path) -> None:
        schema = self._view.schema.append(pa.field("index", pa.int64())) if self._index else self._view.schema
        with (
            arrow_file(path, "wb") as sink,
            pq.ParquetWriter(sink, schema, store_schema=False, write_page_checksum=True, **self._options) as writer,
        ):
            origins = []
            for origin, columns in self._row_groups(keep):
                writer.write_table(pa.table(columns, schema=schema), row_group_size=len(columns[0]))
                origins.append(origin)
                del columns  # before the next are gathered
        with path.open("r+b") as into:
            size = seek_footer(into)
            written = thrift.Reader(into.read(size)).struct()
            seek_footer(into)
            into.write(as_footer(self._footer_for(written, origins)))
            into.truncate()
            os.fdatasync(into.fileno())

    def _writer_options(self) -> dict[str, Any]:
        """Each column keeps the codec and the encoding that it had."""
        names = [bare.written_name(column) for column in self._view.schema]
        codecs, encodings, with_dictionary = {}, {}, []
        for leaf, name in enumerate(names):
            columns = self._footer.columns(leaf)
            codecs[name] = CODECS[columns[0][Column.CODEC]] if columns else "NONE"
            used = {encoding for column in columns for encoding in column[Column.ENCODINGS]}
            if used & DICTIONARY_ENCODINGS or leaf in self._as_indices:
                with_dictionary.append(name)
            elif others := used & OTHER_ENCODINGS.keys():
                encodings[name] = OTHER_ENCODINGS[min(others)]
        leaves = zip(names, self._footer.leaves, strict=True)
        return {
            "compression": codecs | {"index": next(iter(codecs.values()), "NONE")},
            "use_dictionary": with_dictionary,
            "column_encoding": encodings,
            "write_statistics": ["index", *(name for name, leaf in leaves if bare.can_have_statistics(leaf))],
            "write_page_index": any(Chunk.OFFSET_INDEX in each[RowGroup.CHUNKS][0] for each in self._footer.groups),
        }

    def _batches(self, view: View, number: int, start: int, keep: Mask) -> Iterator[tuple[Any, int, Mask]]:
        """Of the row group that starts at row `start`. Each comes with its own start, and its part of `keep`."""
        for batch in view.batches(number, _MAX_BATCH_ROWS, self._memory // 128):
            yield batch, start, keep[start : start + len(batch)]
            start += len(batch)

    def _categories(self, leaf: int, keep: Mask) -> Any:
        """None if each row group is to have only the values that it uses."""
        if not pa.types.is_dictionary(kind := self._types[leaf]):
            return None
        name = b".".join(node.name for node in self._paths[leaf]).decode(errors="surrogateescape")
        is_key = not self._keys or any(f"{name}.".startswith(f"{key}.") for key in self._keys)
        categories = dictionaries.Categories(kind.ordered, is_key)
        view = View(self._footer, [self._columns[leaf]], [leaf])
        for number, start in enumerate(self._footer.group_bounds()[:-1]):
            for batch, _, kept in self._batches(view, number, start, keep):
                categories.add(batch.column(0), kept)
                if categories.are_too_many:
                    return None
        return categories.remaining()

    def _row_groups(self, keep: Mask) -> Iterator[tuple[Struct, list[Any]]]:
        """The kept rows of each of the original's, in several parts if they do not fit in memory."""
        indices = {leaf: dictionaries.Indices(self._categories(leaf, keep)) for leaf in self._as_indices}

        def joined(parts: list[list[Any]]) -> list[Any]:
            return [
                indices[leaf].restore(pa.concat_arrays(pieces)) if leaf in indices else pa.chunked_array(pieces)
                for leaf, pieces in enumerate(zip(*parts, strict=True))
            ]

        for number, (origin, first) in enumerate(zip(self._footer.groups, self._footer.group_bounds(), strict=False)):
            parts: list[list[Any]] = []
            size = rows = 0
            for batch, start, kept in self._batches(self._view, number, first, keep):
                if not kept.any():
                    continue
                columns = only(batch, kept).columns
                parts.append([indices[leaf].strip(it) if leaf in indices else it for leaf, it in enumerate(columns)])
                if self._index:
                    labels = self._index.labels
                    parts[-1].append(pa.array(labels.start + labels.step * (start + np.flatnonzero(kept))))
                size, rows = size + sum(column.nbytes for column in parts[-1]), rows + len(columns[0])
                if size >= self._memory // 4 or rows >= _MAX_GROUP_ROWS:
                    yield origin, joined(parts)
                    parts, size, rows = [], 0, 0
            if parts:
                yield origin, joined(parts)

    def _footer_for(self, written: Struct, origins: Sequence[Struct]) -> Struct:
        footer, root, metadata = self._footer, self._footer.root, self._footer.fields.get(File.KEY_VALUES)
        if self._index:
            element = {Element.TYPE: Physical.INT64, Element.REPETITION: Repetition.OPTIONAL}
            labels = Node(element | {Element.NAME: self._index.column.encode()}, leaf=len(footer.leaves))
            root = Node(root.element, [*root.children, labels])
            changed = footer.metadata | metadata_with_column(footer, self._index)
            metadata = List({KeyValue.KEY: key, KeyValue.VALUE: value or b""} for key, value in changed.items())
        paths = list(root.paths())
        for group, origin in zip(written[File.ROW_GROUPS], origins, strict=True):
            if RowGroup.SORTING_COLUMNS in origin:
                group[RowGroup.SORTING_COLUMNS] = origin[RowGroup.SORTING_COLUMNS]
            for chunk, path in zip(group[RowGroup.CHUNKS], paths, strict=True):
                chunk[Chunk.COLUMN][Column.TYPE] = path[-1].element[Element.TYPE]
                chunk[Chunk.COLUMN][Column.PATH][:] = [node.name for node in path[1:]]
        written[File.SCHEMA] = List(root.elements())
        if metadata is not None:
            written[File.KEY_VALUES] = metadata
        # Hive, Impala and Spark tell from the writer's name whether INT96 times are local or in UTC.
        has_int96 = any(leaf.element[Element.TYPE] == Physical.INT96 for leaf in footer.leaves)
        if has_int96 and footer.writer.startswith(b"parquet-mr"):
            written[File.CREATED_BY] = footer.writer
        return written
