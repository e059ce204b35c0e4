"""Which files make up a corpus, and who may read their copies."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from hopsum._errors import FileChangedError, InvalidArgumentError, NotFoundError

WORK_PREFIX = ".hopsum-unfinished-"
_PROGRAMS_MARK = ".names.hopsum-part-"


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


def _files_under(folder: Path, top: Path, follow_links: bool, seen: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=lambda each: os.fsencode(each.name) + b"/" * each.is_dir()):
        if path.name.startswith((WORK_PREFIX, _PROGRAMS_MARK)):
            raise InvalidArgumentError(f"{folder}: the run that wrote it did not finish, and left {path.name}")
        # As Spark does, for _SUCCESS, _metadata and checksums.
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        real = Path(os.path.realpath(path))
        if not follow_links and not real.is_relative_to(top):
            raise InvalidArgumentError(f"{path}: it is a link that leads outside; follow_links=True reads it")
        if not stat.S_ISDIR(path.stat().st_mode):
            yield path
        elif real not in seen:
            seen.add(real)
            yield from _files_under(path, top, follow_links, seen)


def list_shards(source: Path, include: str, follow_links: bool) -> list[Shard]:
    """Each file once, in the byte order of the paths."""
    if not source.exists():
        raise NotFoundError(f"{source}: No such file or directory")
    top = source.resolve()
    named = {source: Path(source.name)}
    if source.is_dir():
        found = _files_under(source, top, follow_links, {top})
        named = {path: path.relative_to(source) for path in found if fnmatchcase(path.name, include)}
    shards: dict[tuple[int, ...], Shard] = {}
    for path, name in named.items():
        if path.is_file():
            version = _version_of(path)
            shards.setdefault((path.stat().st_dev, *version), Shard(path, name, version))
    if not shards:
        raise NotFoundError(f"{source}: no file was found")
    return list(shards.values())


def _classes_allowed(path: Path, bit: int, group: int) -> int:
    status = path.stat()
    try:
        os.getxattr(path, "system.posix_acl_access")
        return 0  # an access list may deny anyone anything
    except OSError:
        own, others = bool(status.st_mode & bit << 3), bool(status.st_mode & bit)
    if status.st_gid != group:
        return 0o77 if own and others else 0
    return 0o70 * own | 0o7 * others


def close_as_much_as(source: Path, copy: Path, destination: Path) -> None:
    """Takes from `copy` each permission that would let someone read it who cannot read `source`."""
    real, status = source.resolve(), copy.stat()
    allowed = real.stat().st_mode & _classes_allowed(real, stat.S_IROTH, status.st_gid)
    for above in real.parents:
        # A closed folder guards what is in it, unless it guards the copy too.
        if not destination.is_relative_to(above):
            allowed &= _classes_allowed(above, stat.S_IXOTH, status.st_gid)
    copy.chmod(status.st_mode & (allowed & 0o66 | 0o600))
