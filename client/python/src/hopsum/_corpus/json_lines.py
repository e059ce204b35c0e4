"""JSON Lines shards go through hopsum-dedup, one at a time, so that exactly its records are kept."""

import json
import os
import shutil
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hopsum._corpus.exchange import DIGEST_SIZE, Firsts, Mask, Words
from hopsum._corpus.format import Tally
from hopsum._corpus.shards import Shard
from hopsum._errors import Error, ReadError, UnavailableError
from hopsum._launch import PROGRAMS

# A set of digests, as docs/formats.md describes it.
_MAGIC = b"\x89HOPSET\n"
_HEADER, _DIGESTS, _END = 1, 2, 3
_FRAME = struct.Struct("<II")


def _checksum(offset: int, record: bytes) -> bytes:
    return zlib.crc32(record, zlib.crc32(offset.to_bytes(8, "little"))).to_bytes(4, "little")


def _read_set(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        file.seek(len(_MAGIC))
        kind = _HEADER
        while kind != _END:
            offset, frame = file.tell(), file.read(_FRAME.size)
            kind, size = _FRAME.unpack(frame.ljust(_FRAME.size, b"\0"))
            payload = file.read(size)
            if file.read(4) != _checksum(offset, frame + payload):
                raise ReadError(f"{path}: the set of digests is damaged or cut short")
            yield kind, payload


def _write_set(path: Path, records: Iterable[tuple[int, bytes]]) -> None:
    with path.open("wb") as file:
        file.write(_MAGIC)
        for kind, payload in records:
            record = _FRAME.pack(kind, len(payload)) + payload
            file.write(record + _checksum(file.tell(), record))


def _words(payload: bytes) -> Words:
    return np.frombuffer(payload, np.uint64).reshape(-1, DIGEST_SIZE // 8)


def _seen_earlier(own: Path, firsts: Firsts) -> Iterator[tuple[int, bytes]]:
    count = 0
    for kind, payload in _read_set(own):
        if kind == _DIGESTS:
            seen = _words(payload)[~firsts.take(len(payload) // DIGEST_SIZE)]
            count += len(seen)
            yield kind, seen.tobytes()
        else:
            yield kind, payload if kind == _HEADER else count.to_bytes(8, "little")


@dataclass(frozen=True)
class JsonLines:
    columns: Sequence[str]
    bad_rows: str
    memory: int
    threads: int

    def digests(self, shard: Shard, notes: Path, tally: Tally) -> Iterator[tuple[Words, Mask]]:
        with tempfile.TemporaryDirectory(dir=notes.parent) as folder:
            totals = self._run(shard.path, "--save-digests", Path(folder, "set"))
            Path(folder, "set").replace(notes)
        tally.rows, tally.keyless, tally.bad_rows = totals["records"], totals["keyless"], totals["bad_rows"]
        tally.absent_columns = set(totals["absent_fields"])
        for kind, payload in _read_set(notes):
            if kind == _DIGESTS:
                yield _words(payload), np.ones(len(payload) // DIGEST_SIZE, np.bool_)

    def write(self, shard: Shard, notes: Path, firsts: Firsts, folder: Path) -> int:
        with tempfile.TemporaryDirectory(dir=notes.parent) as scratch:
            _write_set(Path(scratch, "seen"), _seen_earlier(notes, firsts))
            return int(self._run(shard.path, "--against", Path(scratch, "seen"), "--output-dir", folder)["repeats"])

    def _run(self, shard: Path, *more: str | Path) -> Any:
        program = shutil.which("hopsum-dedup", path=os.pathsep.join([PROGRAMS, *os.get_exec_path()]))
        if program is None:
            raise UnavailableError("JSON Lines need the program hopsum-dedup: install a wheel, or put it on PATH")
        options = [f"--bad-rows={self.bad_rows}", f"--memory={self.memory}", f"--num-threads={self.threads}"]
        options += [word for column in self.columns for word in ("--field", column)]
        done = subprocess.run(
            [program, "find", "--records", "--quiet", "--json", "--allow-absent-fields", *options, *more, shard],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode != 0:
            cause = done.stderr.decode(errors="replace").partition("\n")[0].removeprefix("hopsum-dedup: ")
            raise Error(cause or f"{shard}: hopsum-dedup ended with status {done.returncode}")
        return json.loads(done.stdout)
