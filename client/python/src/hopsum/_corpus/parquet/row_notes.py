"""Writes what the library's job needs to know of a Parquet file's rows, as native/shard_notes.h lays it out."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from hopsum._corpus.notes import Reading
from hopsum._corpus.parquet import json_digests, row_digests, sketches
from hopsum._corpus.parquet.keys import KeyBatch, Keys
from hopsum._corpus.parquet.masks import Mask, only
from hopsum._corpus.parquet.row_digests import DIGEST_SIZE, Words
from hopsum._job import jobs


class RowNotes:
    def __init__(self, into: BinaryIO, reading: Reading, as_json: bool, batch_bytes: int) -> None:
        self._into, self._reading, self._as_json, self._batch_bytes = into, reading, as_json, batch_bytes
        self._how = reading.how

    def write_keys(self, aliases: Sequence[Keys], rows: int) -> None:
        """A row gets a digest from each of `aliases`, which differ only in their partitions."""
        keys, how = aliases[0], self._how
        met = sum(1 << place for place, column in enumerate(how["fields"]) if column not in keys.absent_columns)
        missing_is_null = how["needs_tests"]  # a row that lacks one column may have a test in another
        is_keyless = bool(keys.absent_columns) and not (missing_is_null and met)
        if rows:
            self._write(keyless=rows if is_keyless else 0, fields_met=met)
        if is_keyless:
            return
        sketcher = jobs.Sketcher(jobs.Options(how), self._reading.tests()) if how["is_sketched"] else None
        for batches in zip(*(each.batches(self._batch_bytes, None, missing_is_null) for each in aliases), strict=True):
            batch = batches[0]
            numbers = np.repeat(batch.start + 1 + np.flatnonzero(batch.has_key), len(batches))
            digests = np.stack([self._digests(each) for each in batches], axis=1)[batch.has_key]
            sketched = self._sketches(sketcher, batch, keys.score, len(batches)) if sketcher else b""
            self._write(numbers, digests=digests, sketched=sketched, keyless=int((~batch.has_key).sum()))

    def write_texts(self, keys: Keys, wanted: Mask) -> None:
        for batch in keys.batches(self._batch_bytes, wanted):
            if (rows := wanted[batch.start : batch.start + len(batch.has_key)]).any():
                _, offsets, data = sketches.texts_of([only(each, rows) for each in batch.columns])
                numbers = batch.start + 1 + np.flatnonzero(rows)
                self._write(numbers, lengths=np.diff(offsets), texts=data[offsets[0] : offsets[-1]])

    def _digests(self, batch: KeyBatch) -> Words:
        is_whole = not self._how["fields"]
        if not self._how["needs_digests"] and all(map(sketches.is_text, batch.columns)):
            return np.zeros((len(batch.has_key), DIGEST_SIZE // 8), np.uint64)
        if self._as_json:
            return json_digests.of_rows(batch.columns, batch.names, is_whole)
        if len(batch.columns) == 1 and not is_whole:  # without its name, since a test set may have another
            return row_digests.of_values(batch.columns[0])
        return row_digests.of_members(batch.columns, batch.names)

    def _sketches(self, sketcher: "jobs.Sketcher", batch: KeyBatch, score: str | None, copies: int) -> bytes:
        texts = scores = None
        if self._how["near"] is not None or self._how["overlap"] is not None:
            texts = sketches.texts_of(batch.columns)
        if score is not None:
            scores = sketches.scores_of(batch.scores, score)
        return sketcher.sketch(np.repeat(np.flatnonzero(batch.has_key), copies), texts, scores, batch.start)

    def _write(
        self,
        numbers: Any = b"",
        lengths: Any = None,
        digests: Any = b"",
        sketched: bytes = b"",
        texts: Any = b"",
        keyless: int = 0,
        fields_met: int = 0,
    ) -> None:
        lengths = np.zeros(len(numbers), np.uint64) if lengths is None else lengths
        counts: Any = np.array([keyless, fields_met], np.uint64)
        for part in counts, numbers, lengths, b"", digests, sketched, texts:
            self._into.write(memoryview(part).nbytes.to_bytes(8, "little"))
            self._into.write(part)
