"""Parquet shards, read and written in batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hopsum._corpus.exchange import DIGEST_SIZE, Firsts, Mask, Words
from hopsum._corpus.format import Tally
from hopsum._errors import Error, ReadError

_MAX_BATCH_ROWS = 8192
_TEXT = pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view
_BINARY = pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary
# The names that a file's metadata has for codecs, where the writer has others.
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}


def _find(table: Any, column: str) -> Any:
    """The column of that name, or else a member of a struct. None if there is neither."""
    while column not in table.column_names:
        if not any(pa.types.is_struct(each.type) and column.startswith(f"{each.name}.") for each in table.schema):
            return None
        table = table.flatten()
    return table[column].combine_chunks()


def _spelled(values: Any) -> tuple[Any, str]:
    """The values as bytes, and a customization that keeps them apart from those of other types."""
    if isinstance(values.type, pa.BaseExtensionType):
        return _spelled(values.storage)
    if pa.types.is_dictionary(values.type):
        return _spelled(values.dictionary_decode())
    kind = values.type
    if pa.types.is_null(kind) or any(holds(kind) for holds in _TEXT):
        return values.cast(pa.large_string()), ""
    if any(holds(kind) for holds in _BINARY):
        return values, "hopsum binary"
    if pa.types.is_nested(kind):
        spelled = [None if value is None else repr(value) for value in values.to_pylist()]
        return pa.array(spelled, pa.large_string()), "hopsum nested"
    if pa.types.is_floating(kind):
        return values.cast(pa.float64()).cast(pa.large_string()), "hopsum float"
    if pa.types.is_temporal(kind):
        values = values.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    return values.cast(pa.large_string()), "hopsum integer" if pa.types.is_integer(kind) else f"hopsum {kind}"


def _digests_of(values: Any, customization: str) -> Words:
    from hopsum._in_process import column_digests  # only Parquet needs the native module

    digests: Any = column_digests(values, {"customization": customization}, on_one_core=True)
    words = np.frombuffer(digests.buffers()[1], np.uint64, len(digests) * DIGEST_SIZE // 8)
    return words.reshape(len(digests), -1)


def _has_key(keys: Sequence[Any], rows: int, is_whole_row: bool) -> Mask:
    has_key = np.ones(rows, np.bool_)
    for values in () if is_whole_row else keys:
        has_key &= False if values is None else pc.is_valid(values).to_numpy(zero_copy_only=False)
    return has_key


def _kept(table: Any, keep: Mask) -> Any:
    """By slices, since Arrow's filter does not take every type, such as the string views that Polars writes."""
    edges = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2).tolist()
    runs = [table.slice(start, end - start) for start, end in edges]
    return pa.concat_tables(runs).combine_chunks() if runs else table.schema.empty_table()


@contextmanager
def _opened(shard: Path) -> Iterator[Any]:
    try:
        with shard.open("rb") as raw:
            yield pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    except Error:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ReadError(f"{shard}: {error}") from error


@dataclass(frozen=True)
class Parquet:
    columns: Sequence[str]
    memory: int

    def digests(self, shard: Path, notes: Path, tally: Tally) -> Iterator[tuple[Words, Mask]]:
        with _opened(shard) as file:
            names, empty = file.schema_arrow.names, file.schema_arrow.empty_table()
            tally.absent_columns = {column for column in self.columns if _find(empty, column) is None}
            if tally.absent_columns:
                tally.rows = tally.keyless = file.metadata.num_rows
                return
            wanted = [name for name in names if any(f"{each}.".startswith(f"{name}.") for each in self.columns)]
            for table in self._tables(file, wanted or None):
                keys = self._keys(table)
                has_key = _has_key(keys, len(table), not self.columns)
                tally.rows += len(table)
                tally.keyless += len(table) - int(has_key.sum())
                yield self._combined(keys, self.columns or sorted(names)), has_key

    def write(self, shard: Path, notes: Path, firsts: Firsts, folder: Path) -> int:
        repeats = 0
        with _opened(shard) as file, (folder / shard.name).open("wb") as copy:
            codec = file.metadata.row_group(0).column(0).compression if file.num_row_groups else "SNAPPY"
            compression: Any = _CODECS.get(codec, codec)
            with pq.ParquetWriter(copy, file.schema_arrow, compression=compression) as writer:
                group: list[Any] = []
                size = 0
                for table in self._tables(file, None):
                    keep = firsts.take(len(table)) | ~_has_key(self._keys(table), len(table), not self.columns)
                    repeats += len(table) - int(keep.sum())
                    group.append(_kept(table, keep))
                    if (size := size + group[-1].nbytes) >= self.memory // 4:
                        writer.write_table(pa.concat_tables(group))
                        group, size = [], 0
                if group:
                    writer.write_table(pa.concat_tables(group))
        return repeats

    def _keys(self, table: Any) -> list[Any]:
        if self.columns:
            return [_find(table, column) for column in self.columns]
        return [
            table.column(index).combine_chunks() for index in np.argsort(table.column_names, kind="stable").tolist()
        ]

    def _tables(self, file: Any, columns: list[str] | None) -> Iterator[Any]:
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            rows = min(_MAX_BATCH_ROWS, 1 + self.memory // 32 * group.num_rows // max(group.total_byte_size, 1))
            for batch in file.iter_batches(rows, [index], columns, use_threads=False):
                if len(batch):
                    yield pa.Table.from_batches([batch])

    @staticmethod
    def _combined(keys: Sequence[Any], names: Sequence[str]) -> Words:
        # A null has zeros, which count only where whole rows are compared.
        parts = [_digests_of(*_spelled(values)) * _has_key([values], len(values), False)[:, None] for values in keys]
        rows = np.hstack(parts)
        joined: Any = pa.Array.from_buffers(pa.binary(rows[0].nbytes), len(rows), [None, pa.py_buffer(rows.data)])
        return _digests_of(joined, repr(list(names)))
