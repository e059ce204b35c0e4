"""Finds the first place of each digest, through files, with no more than a part of them in memory at once.

An entry is a row of five 64-bit words: a digest, and then its place, which is a shard's number and an index within it.
"""

import os
import uuid
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Words: TypeAlias = NDArray[np.uint64]
Mask: TypeAlias = NDArray[np.bool_]

DIGEST_SIZE = 32
BYTES_PER_ENTRY = 256  # twice what sorting takes at its peak, which leaves room for the rows
_INDEX_BITS = 40


def _save(path: Path, array: Words) -> Path:
    """The file appears whole or not at all, since Ray may run a task twice."""
    part = path.with_name(uuid.uuid4().hex)
    with part.open("wb") as file:
        np.save(file, array)
    os.replace(part, path)
    return path


def _between(path: Path, low: int, high: int) -> Words:
    """The rows of a sorted file whose first word is in this range."""
    rows: Any = np.load(path, mmap_mode="r")
    first = rows if rows.ndim == 1 else rows[:, 0]
    return np.array(rows[bisect_left(first, low, key=int) : bisect_left(first, high, key=int)])


def _firsts(entries: Words) -> Words:
    """The earliest entry of each digest, sorted by their first words."""
    entries = entries[np.argsort(entries[:, 0], kind="stable")]
    differs = (entries[1:, :4] != entries[:-1, :4]).any(axis=1)
    if (differs & (entries[1:, 0] == entries[:-1, 0])).any():
        entries = entries[np.lexsort(entries.T[::-1])]
        differs = (entries[1:, :4] != entries[:-1, :4]).any(axis=1)
    return entries[np.append(True, differs)] if len(entries) else entries


def write_runs(batches: Iterable[tuple[Words, Mask]], shard: int, work: Path, capacity: int) -> tuple[list[Path], int]:
    """Saves the digests that each mask selects, in sorted files. Gives those, and the number of entries in them."""
    runs: list[Path] = []
    pending: list[Words] = []
    place, waiting, total = shard << _INDEX_BITS, 0, 0

    def flush() -> int:
        entries = _firsts(np.concatenate(pending))
        pending.clear()
        runs.append(_save(work / f"run-{shard}-{len(runs)}", entries))
        return len(entries)

    for digests, counts in batches:
        pending.append(np.column_stack([digests, np.arange(place, place + len(digests), dtype=np.uint64)])[counts])
        place, waiting = place + len(digests), waiting + len(digests)
        if waiting >= capacity:
            total, waiting = total + flush(), 0
    return runs, total + (flush() if pending else 0)


def write_firsts(runs: Sequence[Path], partition: int, partitions: int, work: Path) -> Path:
    """The sorted first places of one share of all digests. `runs` are in the order of their places."""
    low, high = (partition << 64) // partitions, (partition + 1 << 64) // partitions
    entries = np.concatenate([np.zeros((0, 5), np.uint64), *(_between(run, low, high) for run in runs)])
    return _save(work / f"firsts-{partition}", np.sort(_firsts(entries)[:, 4]))


class Firsts:
    """Says of one shard's digests, in order, which are the first of their kind."""

    _WINDOW = 1 << 22

    def __init__(self, files: Sequence[Path], shard: int) -> None:
        self._files = files
        self._end = shard << _INDEX_BITS
        self._ahead = np.zeros(0, np.bool_)

    def take(self, count: int) -> Mask:
        if len(self._ahead) < count:
            window = np.zeros(max(count, self._WINDOW), np.bool_)
            for file in self._files:
                window[_between(file, self._end, self._end + len(window)) - np.uint64(self._end)] = True
            self._end += len(window)
            self._ahead = np.concatenate([self._ahead, window])
        taken, self._ahead = self._ahead[:count], self._ahead[count:]
        return taken
