"""Reads a Parquet file's pages under another schema than its own.

Arrow has no type for some of Parquet's, and refuses some schemas that other tools write. Pages depend only on a leaf's
physical type and on which of its ancestors are optional or repeated, so any schema that keeps those can read them.
"""

import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from hopsum._corpus.parquet import mending
from hopsum._corpus.parquet.footer import MAGIC, Footer, Node, as_footer
from hopsum._corpus.parquet.spec import Chunk, Column, Element, File, RowGroup
from hopsum._corpus.parquet.thrift import List, Struct
from hopsum._errors import ReadError

_SAMPLED_ROWS, _INDEX_SIZE = 64, 4


def _group_for(leaves: Sequence[Node], group: Struct) -> Struct:
    """Without statistics, which may not suit a leaf's new type."""
    chunks = List()
    for leaf in leaves:
        chunk = group[RowGroup.CHUNKS][leaf.leaf]
        column = {key: value for key, value in chunk[Chunk.COLUMN].items() if key < Column.STATISTICS}
        chunks.append(chunk | {Chunk.COLUMN: column | {Column.TYPE: leaf.element[Element.TYPE]}})
    return group | {RowGroup.CHUNKS: chunks, RowGroup.SORTING_COLUMNS: List()}


class View:
    """The file, as if its schema had only these columns. The leaves in `as_indices` come as dictionary arrays."""

    def __init__(self, footer: Footer, columns: Sequence[Node], as_indices: Sequence[int] = ()) -> None:
        self._footer, self._root = footer, Node({Element.NAME: b"view"}, list(columns))
        leaves = [path[-1] for path in self._root.paths()]
        self._as_indices: Any = [place for place, leaf in enumerate(leaves) if leaf.leaf in as_indices]
        self._groups = [_group_for(leaves, group) for group in footer.groups]
        self._reader = self._open(footer.file, self._groups)
        self.schema = self._reader.schema_arrow
        self._decoded = [
            place
            for place, column in enumerate(columns)
            if all(path[-1].leaf not in as_indices for path in column.paths())
        ]

    def batches(self, number: int, max_rows: int, max_bytes: int) -> Iterator[Any]:
        """Of one row group."""
        group, done = self._groups[number], 0
        try:
            for batch in self._read(self._reader, number, group, max_rows, max_bytes):
                done += len(batch)
                yield batch
        except (pa.ArrowInvalid, OSError):
            if not mending.may_help(self._footer.writer, group):
                raise
            with tempfile.TemporaryFile(dir=self._footer.scratch) as file:
                mended = mending.mend(self._footer.file, self._root, group, file)
                for batch in self._read(self._open(file, [mended]), 0, mended, max_rows, max_bytes):
                    if done < len(batch):
                        yield batch.slice(done)
                    done = max(0, done - len(batch))

    def _open(self, file: BinaryIO, groups: Sequence[Struct]) -> Any:
        fields = self._footer.fields | {File.SCHEMA: List(self._root.elements()), File.ROW_GROUPS: List(groups)}
        fields = {key: value for key, value in fields.items() if key < File.KEY_VALUES or key == File.CREATED_BY}
        options: Any = {"buffer_size": 64 << 10, "pre_buffer": False, "page_checksum_verification": True}
        metadata = pq.read_metadata(pa.BufferReader(MAGIC + as_footer(fields)))
        return pq.ParquetFile(file, metadata=metadata, read_dictionary=self._as_indices, **options)

    def _read(self, reader: Any, number: int, group: Struct, max_rows: int, max_bytes: int) -> Iterator[Any]:
        left = group[RowGroup.NUM_ROWS]
        columns = [chunk[Chunk.COLUMN] for chunk in group[RowGroup.CHUNKS]]
        sizes = [
            _INDEX_SIZE * column[Column.NUM_VALUES] if place in self._as_indices else column[Column.UNCOMPRESSED_SIZE]
            for place, column in enumerate(columns)
        ]
        stored_row_size = sum(sizes) // left
        rows = min(_SAMPLED_ROWS, 1 + max_bytes // (stored_row_size + 1))
        for batch in reader.iter_batches(rows, [number], use_threads=False):
            if (left := left - len(batch)) < 0:
                break
            if len(batch):
                # The stored size is after dictionaries have taken the repeats out, so each batch sizes the next.
                row_size = max(stored_row_size, batch.select(self._decoded).nbytes // len(batch))
                reader.reader.set_batch_size(min(max_rows, 1 + max_bytes // (row_size + 1)))
                yield batch
        if left:
            raise ReadError("a row group does not have the number of rows that the footer gives")
