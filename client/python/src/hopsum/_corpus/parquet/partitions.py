"""The columns that are kept in the names of folders, such as `lang=en`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from hopsum._corpus.shards import Partition, Shard, partition_of
from hopsum._errors import InvalidArgumentError


def _identity(path: Path | str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _second_names(shards: Sequence[Shard], names: Iterable[tuple[Path, Path]]) -> Iterator[tuple[Shard, Path, Path]]:
    """Each shard that one of `names` also leads to, with that name's folder and the shard's other path within it."""
    read = {Path(shard.path) for shard in shards}
    unread = [(folder, name) for folder, name in names if folder / name not in read and (folder / name).exists()]
    by_identity = {_identity(shard.path): shard for shard in shards if unread and not shard.is_remote()}
    real_paths = [(Path(shard.path).resolve(), shard) for shard in by_identity.values()]
    for folder, name in unread:
        if (target := (folder / name).resolve()).is_dir():
            inner = (each for each in real_paths if each[0].is_relative_to(target))
            yield from ((shard, folder, name / real.relative_to(target)) for real, shard in inner)
        elif shard := by_identity.get(_identity(target)):
            yield shard, folder, name


def check_second_names(shards: Sequence[Shard], names: Iterable[tuple[Path, Path]], columns: Sequence[str]) -> None:
    """A file is read under one name, which would lose the rows that it has as a part of another partition."""
    for shard, folder, name in _second_names(shards, names):
        for key, _ in partition_of(name.parent.parts).items() - shard.partition.items():
            if key in columns or not columns:
                raise InvalidArgumentError(
                    f"{folder / name} and {shard.path} are one file, but their rows differ in {key!r}; "
                    "replace the link with a copy, or leave one out"
                )


def with_source_partitions(others: Sequence[Shard], inputs: Sequence[Shard]) -> list[Shard]:
    """If one side lies within the other, the folders between them tell the sides apart, and must not tell rows apart.

    Among the inputs they still do. So a shard of the other data is listed once for each value that they have there.
    """
    source, listed = inputs[0].root(), []
    values: dict[frozenset[str], list[Partition]] = {}
    for other in others:
        outer, inner = sorted([source, other.root()])
        keys = frozenset(partition_of(inner.relative_to(outer).parts) if inner.is_relative_to(outer) else ())
        if keys not in values:
            distinct = {frozenset(item for item in each.partition.items() if item[0] in keys) for each in inputs}
            values[keys] = list(map(dict, distinct))
        own = {key: value for key, value in other.partition.items() if key not in keys}
        listed += [replace(other, partition=own | each) for each in values[keys]]
    return listed


def partition_types(shards: Sequence[Shard], stored: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A folder's name has no type. It takes that of a `stored` column of the same name, if its values stay distinct."""
    types = {}
    for key, kind in stored:
        if key not in types and (pa.types.is_integer(kind) or pa.types.is_date(kind) or pa.types.is_boolean(kind)):
            texts = pa.array({shard.partition.get(key) for shard in shards}, pa.string())
            with suppress(pa.ArrowInvalid):
                if len(texts.cast(kind).unique()) == len(texts):
                    types[key] = kind
    return types
