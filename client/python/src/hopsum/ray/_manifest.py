"""The digests of all files under a folder, as `hopsum -r` lists them."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import ray

from hopsum._client import Client
from hopsum._errors import InvalidArgumentError, NotFoundError
from hopsum._function import Function
from hopsum._types import FunctionOptions
from hopsum.ray._file import hash_file
from hopsum.ray._nodes import Nodes
from hopsum.ray._tasks import in_order
from hopsum.ray._walk import Found, walk, with_checksum

_FILES_PER_TASK = 2048
# A file of more tasks' worth than this is split, since one node would be left at it long after the others had finished.
_SPLIT_FROM_TASKS = 4


class Group(NamedTuple):
    files: list[Found]
    is_split: bool = False


def grouped(found: Iterable[Found], task_bytes: int, can_split: bool) -> Iterator[Group]:
    files: list[Found] = []
    total = 0
    for file in found:
        if files and (total + file.size > task_bytes or len(files) == _FILES_PER_TASK):
            yield Group(files)
            files, total = [], 0
        if can_split and file.size > _SPLIT_FROM_TASKS * task_bytes:
            yield Group([file], is_split=True)
        else:
            files.append(file)
            total += file.size
    if files:
        yield Group(files)


def hash_group(nodes: Nodes, options: FunctionOptions, group: Group) -> tuple[Group, list[bytes]]:
    paths = [file.path for file in group.files]
    with Client(nodes.fleet()) as client:
        digests = client.hash_paths(paths, **options)
    return group, [bytes(digest) for digest in digests]


_group_task = ray.remote(scheduling_strategy="SPREAD")(hash_group)


def entries(
    nodes: Nodes, options: FunctionOptions, folder: bytes, task_bytes: int, follow_links: bool | None, skip: bytes = b""
) -> Iterator[tuple[bytes, bytes]]:
    """Each file's path, starting with `folder` as it was given, and its digest. `skip` is a real path."""
    function, real = Function(**options), os.path.realpath(folder, strict=True)
    files = (file for file in walk(real, follow_links) if file.path != skip)
    # The tasks of a file that is split start when its turn comes.
    tasks: Iterator[object] = (
        (group, []) if group.is_split else _group_task.remote(nodes, options, group)
        for group in grouped(files, task_bytes, function.cv_size > 0)
    )
    is_empty = True
    for group, digests in in_order(tasks):
        is_empty = False
        if group.is_split:
            digests = [bytes(hash_file(nodes, function, group.files[0].path, task_bytes, None))]
        for file, digest in zip(group.files, digests, strict=True):
            yield os.path.join(folder, file.name), digest
    if is_empty:
        raise NotFoundError(f"{os.fsdecode(folder)}: nothing was hashed: it has no files; is its drive mounted?")


def line(path: bytes, digest: bytes) -> bytes:
    escaped = path.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
    return b"%s%s  %s\n" % (b"" if escaped == path else b"\\", digest.hex().encode(), escaped)


def write(listed: Iterable[tuple[bytes, bytes]], output: bytes, overwrite: bool) -> int:
    """The output appears whole or not at all, since a manifest that lacks files would pass a check."""
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(output).st_mode):
            raise InvalidArgumentError(f"{os.fsdecode(output)}: not a regular file, so it cannot be replaced")
        if not overwrite:
            raise InvalidArgumentError(f"{os.fsdecode(output)}: it exists; give overwrite=True to replace it")
    draft = os.path.join(os.path.dirname(output), with_checksum(secrets.token_hex(8).encode() + b".hopsum-part"))
    count = 0
    try:
        with open(draft, "xb") as file:
            for path, digest in listed:
                file.write(line(path, digest))
                count += 1
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, output)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
    return count
