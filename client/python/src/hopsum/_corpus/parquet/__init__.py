"""Parquet shards, read and written in batches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from hopsum._corpus.notes import Reading
from hopsum._corpus.parquet import row_digests
from hopsum._corpus.parquet.copy import Copy
from hopsum._corpus.parquet.dictionaries import check_categories
from hopsum._corpus.parquet.footer import Footer, arrow_file
from hopsum._corpus.parquet.keys import Keys
from hopsum._corpus.parquet.masks import Mask
from hopsum._corpus.parquet.pandas_index import range_index_of
from hopsum._corpus.parquet.partitions import check_second_names, partition_types, with_source_partitions
from hopsum._corpus.parquet.row_notes import RowNotes
from hopsum._corpus.shards import Names, Shard
from hopsum._errors import Error, InvalidArgumentError, ReadError, prefixed
from hopsum._native import check_unchanged

# Each distinct list of compared columns, as names and types, with the first shard that has it.
_Layouts: TypeAlias = dict[tuple[tuple[str, Any], ...], Shard]


@contextmanager
def _opened(shard: Shard, scratch: Path | None = None) -> Iterator[Footer]:
    try:
        with arrow_file(shard.fetched or shard.path, "rb") as file, prefixed(shard.path):
            try:
                yield Footer(file, scratch)
            finally:  # since a change would explain any failure
                if not shard.fetched:
                    with open(shard.path, "rb") as now:
                        check_unchanged(now.fileno(), shard.version)
    except Error:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise ReadError(f"{shard.path}: {error}") from error


def _check_input(shard: Shard) -> bool:
    """Refuses what cannot be copied, before any work is done. Tells whether its rows have labels to keep."""
    with _opened(shard) as footer:
        check_categories(footer)
        index = range_index_of(footer)
    return index is not None and not index.is_default()


def _check_comparable(others: _Layouts, inputs: _Layouts) -> None:
    """A test file whose rows cannot match would make the corpus look clean."""
    for (theirs, other), (ours, shard) in product(others.items(), inputs.items()):
        types = dict(ours)
        if not any(dict(theirs).keys() == dict(each).keys() for each in inputs):
            raise InvalidArgumentError(
                f"{other.path}: none of its whole rows can match, since it has the columns {sorted(dict(theirs))} "
                f"and {shard.path} has {sorted(types)}; name the columns to compare"
            )
        for name, kind in theirs if dict(theirs).keys() == types.keys() else ():
            if not row_digests.can_match(kind, types[name]):
                raise InvalidArgumentError(
                    f"{other.path}: its column {name!r} is {kind}, which never matches the {types[name]} of "
                    f"{shard.path}; convert one of them"
                )


def _listed(path: str, rows: int) -> Mask:
    """Marks the rows whose numbers, from 1, are in that file."""
    marks = np.zeros(rows, np.bool_)
    marks[np.fromfile(path, np.int64) - 1] = True
    return marks


class Parquet:
    """With `as_json`, rows get the digests of JSON Lines, which not every type has."""

    def __init__(self, shards: Sequence[Shard], names: Names, request: Mapping[str, Any], as_json: bool) -> None:
        self._columns, self._memory, self._as_json = request["columns"], request["task_memory"], as_json
        others, inputs = ([shard for shard in shards if shard.is_other_data == side] for side in (True, False))
        other_columns = request["against_columns"] or self._columns
        check_second_names(inputs, names.of_inputs, self._columns)
        check_second_names(others, names.of_others, other_columns)
        # All the copies get the column or none does, since tools expect shards to have the same columns.
        self._stores_index = any([_check_input(shard) for shard in inputs])

        # The partitions that each file of the other data is compared as a part of, if not just its own.
        self._aliases: dict[str, list[Shard]] = {}
        if inputs and not other_columns:
            others = with_source_partitions(others, inputs)
            for other in others:
                self._aliases.setdefault(other.path, []).append(other)

        self._partition_types: dict[str, Any] = {}
        shards = [*others, *inputs]
        if keys := {key for shard in shards for key in shard.partition}:
            stored = (column for layout in self._layouts(shards, self._columns) for column in layout)
            self._partition_types = partition_types(shards, (column for column in stored if column[0] in keys))
        # Where words are compared, the job itself tells of columns that hold no text.
        if others and inputs and request.get("near") is None and request.get("overlap") is None:
            self._check_others(others, self._layouts(inputs, self._columns), request["against_columns"])

    def read(self, shard: Shard, reading: Reading, wanted: str | None, notes: Path) -> None:
        columns, score = reading.how["fields"], reading.how["score_field"]
        with _opened(shard, notes.parent) as footer, notes.open("wb") as into:
            keys = [self._keys(each, footer, columns, score) for each in self._aliases.get(shard.path, [shard])]
            writer = RowNotes(into, reading, self._as_json, self._memory // 128)
            if wanted:
                writer.write_texts(keys[0], _listed(wanted, footer.rows))
            else:
                writer.write_keys(keys, footer.rows)

    def copy(self, shard: Shard, dropped: str, copy: Path) -> None:
        with _opened(shard, copy.parent) as footer:
            index = range_index_of(footer) if self._stores_index else None
            Copy(footer, self._columns, index, self._memory).write(~_listed(dropped, footer.rows), copy)

    def _check_others(self, others: Sequence[Shard], inputs: _Layouts, against_columns: Sequence[str]) -> None:
        if not against_columns:
            _check_comparable(self._layouts(others, self._columns), inputs)
        for column in against_columns if len(self._columns) == 1 else ():
            renamed: _Layouts = {((column, layout[0][1]),): shard for layout, shard in inputs.items()}
            _check_comparable(self._layouts(others, [column]), renamed)

    def _keys(self, shard: Shard, footer: Footer, columns: Sequence[str], score: str | None = None) -> Keys:
        partition = {
            key: pa.scalar(value, pa.string()).cast(self._partition_types.get(key, pa.string()))
            for key, value in shard.partition.items()
        }
        return Keys(footer, columns, partition, score)

    def _layouts(self, shards: Sequence[Shard], columns: Sequence[str]) -> _Layouts:
        layouts: _Layouts = {}
        for shard in shards:
            with _opened(shard) as footer:
                if footer.rows and not (keys := self._keys(shard, footer, columns)).absent_columns:
                    layouts.setdefault(keys.types(), shard)
        return layouts
