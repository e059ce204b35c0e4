"""The files of a corpus, as the library lists them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from hopsum._errors import FileChangedError, NotFoundError
from hopsum._native import list_corpus
from hopsum._types import AnyPath


def _version_of(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Shard:
    path: Path
    name: Path  # of its copy
    version: tuple[int, int, int]

    def is_parquet(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(4) == b"PAR1"

    def partition(self) -> dict[str, str | None]:
        """The columns that Hive's layout keeps in the names of folders."""
        pairs = (folder.split("=", 1) for folder in self.name.parts[:-1] if "=" in folder)
        return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}

    def check_unchanged(self) -> None:
        if _version_of(self.path) != self.version:
            raise FileChangedError(f"{self.path}: the file changed while it was read")


class Corpus(NamedTuple):
    others: list[Shard]  # the data that the inputs are compared against
    inputs: list[Shard]
    side_files: int


def absolute(path: AnyPath) -> Path:
    return Path(os.fsdecode(path)).absolute()


def _encoded(values: Any) -> list[bytes]:
    """Takes None, one value or several."""
    several = [values] if isinstance(values, str | bytes | os.PathLike) else values or ()
    return [os.fsencode(each) for each in several]


def _shards(found: Iterable[tuple[bytes, bytes]]) -> list[Shard]:
    return [Shard(absolute(path), Path(os.fsdecode(name)), _version_of(absolute(path))) for path, name in found]


def list_shards(source: AnyPath, options: Mapping[str, Any]) -> Corpus:
    against, include, exclude, against_exclude = (
        _encoded(options.get(name)) for name in ("against", "include", "exclude", "against_exclude")
    )
    others, inputs, side_files = list_corpus(
        os.fsencode(source), against, include, exclude, against_exclude, bool(options.get("follow_links"))
    )
    if not inputs:
        raise NotFoundError(f"{os.fsdecode(source)}: no file was found")
    return Corpus(_shards(others), _shards(inputs), side_files)
