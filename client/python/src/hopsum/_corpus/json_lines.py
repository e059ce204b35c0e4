"""JSON Lines shards go through the job of `hopsum-dedup find --records`, one at a time."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hopsum._corpus.exchange import DIGEST_SIZE, Firsts, Mask, Words
from hopsum._corpus.format import Tally
from hopsum._corpus.shards import Shard
from hopsum._errors import Error
from hopsum._job import JobOptions, events_of, jobs, native_options

_BATCH_BYTES = DIGEST_SIZE << 15

# Only the main thread hears Ctrl-C. A pool's thread ends its job when the event `this_thread.stop` is set.
this_thread = threading.local()


def _check_not_stopped(*_: int) -> None:
    if hasattr(this_thread, "stop") and this_thread.stop.is_set():
        raise Error("the job was stopped")


def _digests_in(notes: Path) -> Iterator[Words]:
    with notes.open("rb") as file:
        while batch := file.read(_BATCH_BYTES):
            yield np.frombuffer(batch, np.uint64).reshape(-1, DIGEST_SIZE // 8)


@dataclass(frozen=True)
class JsonLines:
    """A shard's notes are its distinct digests."""

    columns: Sequence[str]
    bad_rows: str
    memory: int
    threads: int

    def digests(self, shard: Shard, notes: Path, tally: Tally) -> Iterator[tuple[Words, Mask]]:
        with tempfile.TemporaryDirectory(dir=notes.parent) as scratch:
            saved, plain = Path(scratch, "set"), Path(scratch, "plain")
            if shard.is_digest_set():
                saved = shard.path
            else:
                totals = self._find_repeats(shard, saved_digests=saved)
                tally.keyless, tally.bad_rows = totals["keyless"], totals["bad_rows"]
                tally.rows, tally.absent_columns = totals["rows"], set(totals["absent_fields"])
            with plain.open("wb") as file:
                jobs.read_record_digests(saved, self.columns, file.write)
            plain.replace(notes)
        if saved == shard.path:
            tally.rows = notes.stat().st_size // DIGEST_SIZE
        for digests in _digests_in(notes):
            yield digests, np.ones(len(digests), np.bool_)

    def write(self, shard: Shard, notes: Path, firsts: Firsts, folder: Path) -> int:
        seen_earlier = (digests[~firsts.take(len(digests))].tobytes() for digests in _digests_in(notes))
        with tempfile.TemporaryDirectory(dir=notes.parent) as scratch:
            jobs.write_record_digests(Path(scratch, "seen"), self.columns, seen_earlier)
            return int(self._find_repeats(shard, against=Path(scratch, "seen"), output_folder=folder)["repeats"])

    def _find_repeats(self, shard: Shard, **more: Path) -> Any:
        options = native_options({"server": False}, JobOptions, threads=self.threads, bad_rows=self.bad_rows, **more)
        job = jobs.find_repeated_records(shard.path, self.columns, self.memory, options)
        with closing(events_of(job, _check_not_stopped)) as events:
            for kind, *details in events:
                if kind == "failure":
                    raise details[1]
        return details[0]
