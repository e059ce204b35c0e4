"""The files of a corpus, as the library lists them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from hopsum._errors import FileChangedError, InvalidArgumentError, NotFoundError
from hopsum._native import list_corpus
from hopsum._types import AnyPath

Partition: TypeAlias = dict[str, str | None]


def _version_of(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def partition_of(folders: Iterable[str]) -> Partition:
    """The columns that Hive's layout keeps in the names of folders."""
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


@dataclass(frozen=True)
class Shard:
    path: Path
    name: Path  # of its copy
    version: tuple[int, int, int]
    partition: Partition

    def is_parquet(self) -> bool:
        return self._starts_with(b"PAR1")

    def is_digest_set(self) -> bool:
        return self._starts_with(b"\x89HOPSET\n")

    def _starts_with(self, magic: bytes) -> bool:
        with self.path.open("rb") as file:
            return file.read(len(magic)) == magic

    def root(self) -> Path:
        """The real path of the folder that `name` starts from."""
        return self.path.parents[len(self.name.parts) - 1].resolve()

    def check_unchanged(self) -> None:
        if _version_of(self.path) != self.version:
            raise FileChangedError(f"{self.path}: the file changed while it was read")


class Skipped(NamedTuple):
    side_files: int
    links: int
    special_files: int
    second_names: int


class Corpus(NamedTuple):
    others: list[Shard]  # the data that the inputs are compared against
    inputs: list[Shard]
    skipped: Skipped
    # Each file and link that the walks met, whether it is read or not, as a folder and a path within it.
    other_names: list[tuple[Path, Path]]
    input_names: list[tuple[Path, Path]]


def absolute(path: AnyPath) -> Path:
    return Path(os.fsdecode(path)).absolute()


def _encoded(values: Any) -> list[bytes]:
    """Takes None, one value or several."""
    several = [values] if isinstance(values, str | bytes | os.PathLike) else values or ()
    return [os.fsencode(each) for each in several]


def _shards(found: Iterable[tuple[bytes, bytes]]) -> list[Shard]:
    decoded = ((absolute(path), Path(os.fsdecode(name))) for path, name in found)
    return [Shard(path, name, _version_of(path), partition_of(name.parent.parts)) for path, name in decoded]


def _names(met: Sequence[tuple[bytes, bytes]], folders: set[bytes]) -> list[tuple[Path, Path]]:
    return [(absolute(folder), Path(os.fsdecode(name))) for folder, name in met if folder in folders]


def list_shards(source: AnyPath, options: Mapping[str, Any]) -> Corpus:
    against, include, exclude, against_exclude = (
        _encoded(options.get(name)) for name in ("against", "include", "exclude", "against_exclude")
    )
    if options.get("against") is not None and not against:
        raise InvalidArgumentError("against is empty, so there is nothing to compare against")
    others, inputs, met, skipped = list_corpus(
        os.fsencode(source), against, include, exclude, against_exclude, options.get("follow_links")
    )
    if not inputs:
        raise NotFoundError(f"{os.fsdecode(source)}: no file was found")
    return Corpus(
        _shards(others),
        _shards(inputs),
        Skipped(*skipped),
        _names(met, set(against)),
        _names(met, {os.fsencode(source)}),
    )
