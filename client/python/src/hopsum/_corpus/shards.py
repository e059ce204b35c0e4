"""The files of a corpus, as the library lists them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from hopsum._corpus.options import encoded
from hopsum._errors import ReadError
from hopsum._native import all_corpus_names, is_url

Partition: TypeAlias = dict[str, str | None]


def partition_of(folders: Iterable[str]) -> Partition:
    """The columns that Hive's layout keeps in the names of folders."""
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


@dataclass(frozen=True)
class Shard:
    path: str  # an absolute one, or a URL
    name: Path  # of its copy
    version: bytes  # only the library looks into it
    is_other_data: bool
    is_parquet: bool
    partition: Partition
    fetched: str | None = None  # where it was downloaded to, if it is Parquet at a URL

    @staticmethod
    def of(path: str, name: str, version: bytes, is_other_data: bool) -> "Shard":
        shard = Shard(path, Path(name), version, is_other_data, False, partition_of(Path(name).parent.parts))
        if shard.is_remote():
            return shard
        try:
            with open(path, "rb") as file:
                return replace(shard, path=str(Path(path).absolute()), is_parquet=file.read(4) == b"PAR1")
        except OSError as error:
            raise ReadError(f"{path}: {error.strerror}") from error

    def is_remote(self) -> bool:
        return is_url(os.fsencode(self.path))

    def root(self) -> Path:
        """The real path of the folder that `name` starts from."""
        return Path(self.path).parents[len(self.name.parts) - 1].resolve()


class Names(NamedTuple):
    """Each file and link that the walks meet, whether it is read or not, as a folder and a path within it."""

    of_others: list[tuple[Path, Path]]
    of_inputs: list[tuple[Path, Path]]


def all_names(request: Mapping[str, Any]) -> Names:
    names, local = Names([], []), encoded(request)
    local |= {side: [name for name in local[side] if not is_url(name)] for side in ("source", "against")}
    for folder, name in all_corpus_names(local):
        side = names.of_inputs if folder == os.fsdecode(request["source"]) else names.of_others
        side.append((Path(folder).absolute(), Path(name)))
    return names
