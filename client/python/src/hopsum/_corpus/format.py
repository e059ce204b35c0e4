"""What the job needs of a kind of shard."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hopsum._corpus.exchange import Firsts, Mask, Words
from hopsum._corpus.shards import Shard


@dataclass
class Tally:
    rows: int = 0
    keyless: int = 0
    bad_rows: int = 0
    absent_columns: set[str] = field(default_factory=set)


class Format(Protocol):
    def digests(self, shard: Shard, notes: Path, tally: Tally) -> Iterator[tuple[Words, Mask]]:
        """Batches of digests, and which of them count. It may leave a file at `notes` for `write`."""

    def write(self, shard: Shard, notes: Path, firsts: Firsts, folder: Path) -> int:
        """Writes the copy into an empty folder, under the shard's own name. Returns the number of repeats."""
