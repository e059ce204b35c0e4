"""Reads the values by which the rows of a Parquet file compare."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hopsum._corpus.parquet.comparable import comparable
from hopsum._corpus.parquet.footer import Footer
from hopsum._corpus.parquet.masks import Mask, has_value, validity
from hopsum._corpus.parquet.pandas_index import range_index_of, row_number_column
from hopsum._corpus.parquet.view import View
from hopsum._errors import InvalidArgumentError

_MAX_BATCH_ROWS = 8192


@dataclass(frozen=True)
class _Found:
    values: Any
    is_there: Mask | bool = True  # a row lacks the members of a null struct, as a JSON record would


def _find(names: Sequence[str], columns: Sequence[Any], wanted: str) -> list[_Found]:
    """The columns of that name, or else the members of structs."""
    if wanted in names:
        return [_Found(values) for name, values in zip(names, columns, strict=True) if name == wanted]
    return [
        _Found(found.values, found.is_there & validity(values))
        for name, values in zip(names, columns, strict=True)
        if pa.types.is_struct(values.type) and wanted.startswith(f"{name}.")
        for found in _find(values.type.names, values.flatten(), wanted.removeprefix(f"{name}."))
    ]


class KeyBatch(NamedTuple):
    start: int  # the number of rows before it
    names: list[str]
    columns: list[Any]
    has_key: Mask
    scores: Any  # None if the file has no such column


class Keys:
    """With no `columns`, whole rows are the keys. `score` is a further column to read."""

    def __init__(
        self, footer: Footer, columns: Sequence[str], partition: dict[str, Any], score: str | None = None
    ) -> None:
        self._footer, self._columns = footer, columns
        wanted = [*columns, *filter(None, [score])]
        index = range_index_of(footer)
        self._index = index if index and index.name is not None else None
        taken = [*footer.names, self._index and self._index.column]
        self._partition = {key: value for key, value in partition.items() if key not in taken}
        labels, row_numbers = footer.type_labels(), row_number_column(footer)
        nodes = [
            comparable(node, labels)
            for name, node in zip(footer.names, footer.root.children, strict=True)
            if (any(f"{column}.".startswith(f"{name}.") for column in wanted) if columns else name != row_numbers)
        ]
        self._view = View(footer, nodes)
        no_values: Any = [pa.nulls(0, column.type) for column in self._view.schema]
        self._no_rows = self._with_implied(pa.record_batch(no_values, schema=self._view.schema), 0)
        matches = {column: len(_find(*self._no_rows, column)) for column in wanted}
        for column, count in matches.items():
            if count > 1:
                raise InvalidArgumentError(f"several columns are named {column!r}")
        self.absent_columns = {column for column in columns if not matches[column]}
        self.score = score if score and matches[score] else None

    def types(self) -> tuple[tuple[str, Any], ...]:
        """The name and type of each compared column. None may be absent."""
        if self._columns:
            return tuple((column, _find(*self._no_rows, column)[0].values.type) for column in self._columns)
        return tuple((name, values.type) for name, values in zip(*self._no_rows, strict=True))

    def batches(
        self, batch_bytes: int, wanted: Mask | None = None, missing_is_null: bool = False
    ) -> Iterator[KeyBatch]:
        """It passes over each row group that has no `wanted` row."""
        for index, (start, end) in enumerate(pairwise(self._footer.group_bounds())):
            if wanted is not None and not wanted[start:end].any():
                continue
            for batch in self._view.batches(index, _MAX_BATCH_ROWS, batch_bytes):
                names, columns = self._with_implied(batch, start)
                scores = _find(names, columns, self.score)[0].values if self.score else None
                has_key = np.ones(len(batch), np.bool_)
                if self._columns:
                    absent = [_Found(pa.nulls(len(batch), pa.string()), False)]
                    keys = [(_find(names, columns, column) or absent)[0] for column in self._columns]
                    names, columns = list(self._columns), [key.values for key in keys]
                    has_key = np.any([has_value(values) for values in columns], axis=0)
                    for key in () if missing_is_null else keys:
                        has_key &= key.is_there
                yield KeyBatch(start, names, columns, has_key, scores)
                start += len(batch)

    def _with_implied(self, batch: Any, start: int) -> tuple[list[str], list[Any]]:
        """Adds the columns that have no pages to the batch that starts at row `start`."""
        implied = {key: pa.repeat(value, len(batch)) for key, value in self._partition.items()}
        if self._index:
            implied[self._index.column] = pa.array(self._index.labels[start : start + len(batch)], pa.int64())
        return [*batch.schema.names, *implied], [*batch.columns, *implied.values()]
