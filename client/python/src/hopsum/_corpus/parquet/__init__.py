"""Parquet shards, read and written in batches."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from hopsum._corpus import row_digests
from hopsum._corpus.exchange import Firsts, Mask, Words
from hopsum._corpus.format import Tally
from hopsum._corpus.parquet.copy import Copy
from hopsum._corpus.parquet.dictionaries import check_categories
from hopsum._corpus.parquet.footer import Footer
from hopsum._corpus.parquet.keys import Keys
from hopsum._corpus.parquet.pandas_index import range_index_of
from hopsum._corpus.parquet.partitions import partition_types
from hopsum._corpus.shards import Shard
from hopsum._errors import Error, InvalidArgumentError, ReadError, prefixed

# Each distinct list of compared columns, as names and types, with the first shard that has it.
_Layouts: TypeAlias = dict[tuple[tuple[str, Any], ...], Shard]


@contextmanager
def _opened(shard: Shard, scratch: Path | None = None) -> Iterator[Footer]:
    try:
        with shard.path.open("rb") as file, prefixed(str(shard.path)):
            yield Footer(file, scratch)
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


class Parquet:
    def __init__(self, others: Sequence[Shard], inputs: Sequence[Shard], columns: Sequence[str], memory: int) -> None:
        self._columns, self._memory = columns, memory
        # All the copies get the column or none does, since tools expect shards to have the same columns.
        self._stores_index = any([_check_input(shard) for shard in inputs])
        self._partition_types: dict[str, Any] = {}
        shards = [*others, *inputs]
        if keys := {key for shard in shards for key in shard.partition}:
            stored = (column for layout in self._layouts(shards) for column in layout if column[0] in keys)
            self._partition_types = partition_types(shards, stored)
        if others:
            _check_comparable(self._layouts(others), self._layouts(inputs))

    def _keys(self, shard: Shard, footer: Footer) -> Keys:
        partition = {
            key: pa.scalar(value, pa.string()).cast(self._partition_types.get(key, pa.string()))
            for key, value in shard.partition.items()
        }
        return Keys(footer, self._columns, partition)

    def _layouts(self, shards: Sequence[Shard]) -> _Layouts:
        layouts: _Layouts = {}
        for shard in shards:
            with _opened(shard) as footer:
                if footer.rows and not (keys := self._keys(shard, footer)).absent_columns:
                    layouts.setdefault(keys.types(), shard)
        return layouts

    def digests(self, shard: Shard, notes: Path, tally: Tally) -> Iterator[tuple[Words, Mask]]:
        """The notes have a byte for each row, which says whether it has a key."""
        with (
            _opened(shard, notes.parent) as footer,
            tempfile.NamedTemporaryFile(dir=notes.parent, delete=False) as part,
        ):
            keys = self._keys(shard, footer)
            tally.rows = tally.keyless = footer.rows
            tally.absent_columns = keys.absent_columns
            for digests, has_key in () if keys.absent_columns else keys.digests(self._memory // 32):
                tally.keyless -= int(has_key.sum())
                part.write(has_key.data)
                yield digests, has_key
            part.truncate(footer.rows)
        Path(part.name).replace(notes)

    def write(self, shard: Shard, notes: Path, firsts: Firsts, folder: Path) -> int:
        has_key = np.fromfile(notes, np.bool_)
        keep = firsts.take(len(has_key)) | ~has_key
        with _opened(shard, notes.parent) as footer, (folder / shard.path.name).open("w+b") as into:
            shard.check_unchanged()
            index = range_index_of(footer) if self._stores_index else None
            Copy(footer, self._columns, index, self._memory).write(keep, into)
        return len(keep) - int(keep.sum())
