"""Parquet shards, read and written in batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hopsum._corpus import int96, row_digests
from hopsum._corpus.exchange import Firsts, Mask, Words
from hopsum._corpus.format import Tally
from hopsum._corpus.shards import Shard
from hopsum._errors import Error, InvalidArgumentError, ReadError, prefixed

_MAX_BATCH_ROWS, _SAMPLED_ROWS = 8192, 64
# The names that a file's metadata has for codecs, where the writer has others.
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}


def _find(table: Any, column: str) -> Any:
    """The column of that name, or else a member of a struct. None if there is neither."""
    while column not in table.column_names:
        if not any(pa.types.is_struct(each.type) and column.startswith(f"{each.name}.") for each in table.schema):
            return None
        table = table.flatten()
    if table.column_names.count(column) > 1:
        raise InvalidArgumentError(f"several columns are named {column!r}")
    return table[column].combine_chunks()


def _has_key(keys: Sequence[Any], rows: int, is_whole_row: bool) -> Mask:
    has_key = np.ones(rows, np.bool_)
    for values in () if is_whole_row else keys:
        has_key &= False if values is None else row_digests.validity(values)
    return has_key


def _kept(table: Any, keep: Mask) -> Any:
    """By slices, since Arrow's filter does not take every type, such as the string views that Polars writes."""
    edges = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2).tolist()
    runs = [table.slice(start, end - start) for start, end in edges]
    return pa.concat_tables(runs).combine_chunks() if runs else table.schema.empty_table()


@contextmanager
def _opened(shard: Shard) -> Iterator[Any]:
    try:
        with shard.path.open("rb") as raw:

            def open_with(unit: str) -> Any:
                return pq.ParquetFile(
                    raw,
                    buffer_size=1 << 20,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit=unit,
                )

            with prefixed(str(shard.path)):
                yield int96.open_losslessly(open_with)
    except Error:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ReadError(f"{shard.path}: {error}") from error


def _with_partition(table: Any, shard: Shard) -> Any:
    for key, value in shard.partition().items():
        if key not in table.column_names:
            table = table.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    return table


@dataclass(frozen=True)
class Parquet:
    columns: Sequence[str]
    memory: int

    def digests(self, shard: Shard, notes: Path, tally: Tally) -> Iterator[tuple[Words, Mask]]:
        with _opened(shard) as file:
            names, empty = file.schema_arrow.names, _with_partition(file.schema_arrow.empty_table(), shard)
            tally.absent_columns = {column for column in self.columns if _find(empty, column) is None}
            if tally.absent_columns:
                tally.rows = tally.keyless = file.metadata.num_rows
                return
            wanted = [name for name in names if any(f"{each}.".startswith(f"{name}.") for each in self.columns)]
            for table in self._tables(file, wanted or None):
                keys = self._keys(table, shard)
                has_key = _has_key(keys, len(table), not self.columns)
                tally.rows += len(table)
                tally.keyless += len(table) - int(has_key.sum())
                yield row_digests.of_members(keys, self.columns or empty.column_names), has_key

    def write(self, shard: Shard, notes: Path, firsts: Firsts, folder: Path) -> int:
        repeats = 0
        with _opened(shard) as file, (folder / shard.path.name).open("wb") as copy:
            codec = file.metadata.row_group(0).column(0).compression if file.num_row_groups else "SNAPPY"
            compression: Any = _CODECS.get(codec, codec)
            in_int96 = int96.has_only_int96_times(file)
            with pq.ParquetWriter(
                copy, file.schema_arrow, compression=compression, use_deprecated_int96_timestamps=in_int96
            ) as writer:
                group: list[Any] = []
                size = 0
                for table in self._tables(file, None):
                    keep = firsts.take(len(table)) | ~_has_key(self._keys(table, shard), len(table), not self.columns)
                    repeats += len(table) - int(keep.sum())
                    group.append(_kept(table, keep))
                    if (size := size + group[-1].nbytes) >= self.memory // 4:
                        writer.write_table(pa.concat_tables(group))
                        group, size = [], 0
                if group:
                    writer.write_table(pa.concat_tables(group))
        return repeats

    def _keys(self, table: Any, shard: Shard) -> list[Any]:
        table = _with_partition(table, shard)
        if self.columns:
            return [_find(table, column) for column in self.columns]
        return [column.combine_chunks() for column in table.columns]

    def _tables(self, file: Any, columns: list[str] | None) -> Iterator[Any]:
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            row_size = group.total_byte_size // max(group.num_rows, 1)
            # That size is after dictionaries have taken the repeats out.
            if group.num_rows > _SAMPLED_ROWS:
                sample = next(file.iter_batches(_SAMPLED_ROWS, [index], columns, use_threads=False))
                row_size = max(row_size, sample.nbytes // _SAMPLED_ROWS)
            rows = min(_MAX_BATCH_ROWS, 1 + self.memory // 32 // (row_size + 1))
            for batch in file.iter_batches(rows, [index], columns, use_threads=False):
                if len(batch):
                    yield pa.Table.from_batches([batch])
