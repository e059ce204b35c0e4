"""Parquet shards, read and written in batches."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from hopsum._corpus.exchange import Firsts, Mask, Words
from hopsum._corpus.format import Tally
from hopsum._corpus.parquet.copy import Copy
from hopsum._corpus.parquet.dictionaries import check_categories
from hopsum._corpus.parquet.footer import Footer
from hopsum._corpus.parquet.keys import Keys
from hopsum._corpus.parquet.pandas_index import range_index_of
from hopsum._corpus.shards import Shard
from hopsum._errors import Error, ReadError, prefixed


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


class Parquet:
    def __init__(self, inputs: Sequence[Shard], columns: Sequence[str], memory: int) -> None:
        self._columns, self._memory = columns, memory
        # All the copies get the column or none does, since tools expect shards to have the same columns.
        self._stores_index = any([_check_input(shard) for shard in inputs])

    def digests(self, shard: Shard, notes: Path, tally: Tally) -> Iterator[tuple[Words, Mask]]:
        """The notes have a byte for each row, which says whether it has a key."""
        with (
            _opened(shard, notes.parent) as footer,
            tempfile.NamedTemporaryFile(dir=notes.parent, delete=False) as part,
        ):
            keys = Keys(footer, self._columns, shard.partition())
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
