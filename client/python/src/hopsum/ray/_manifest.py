"""The digests of all files under a folder, as `hopsum -r` lists them."""

import os
import secrets
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import ray

from hopsum._client import Client
from hopsum._errors import InvalidArgumentError
from hopsum._function import Function, FunctionOptions
from hopsum.ray._file import hash_file
from hopsum.ray._nodes import Nodes
from hopsum.ray._tasks import in_order

_FILES_PER_TASK = 2048
# A file of more tasks' worth than this is split, since one node would be left at it long after the others had finished.
_SPLIT_FROM_TASKS = 4


class Group(NamedTuple):
    names: list[bytes]
    is_split: bool = False


def walk(folder: bytes) -> Iterator[tuple[bytes, int]]:
    """Each regular file's name below `folder` and its size, sorted by the bytes of the whole name."""

    def listing(prefix: bytes) -> Iterator[tuple[bytes, int]]:
        found = []
        with os.scandir(os.path.join(folder, prefix)) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    # With its slash, a folder sorts among its neighbours just where its contents do.
                    found.append((prefix + entry.name + b"/", 0))
                elif entry.is_file(follow_symlinks=False):
                    found.append((prefix + entry.name, entry.stat(follow_symlinks=False).st_size))
        return iter(sorted(found))

    stack = [listing(b"")]
    while stack:
        name, size = next(stack[-1], (b"", 0))
        if not name:
            stack.pop()
        elif name.endswith(b"/"):
            stack.append(listing(name))
        else:
            yield name, size


def grouped(files: Iterable[tuple[bytes, int]], task_bytes: int, can_split: bool) -> Iterator[Group]:
    names: list[bytes] = []
    total = 0
    for name, size in files:
        if names and (total + size > task_bytes or len(names) == _FILES_PER_TASK):
            yield Group(names)
            names, total = [], 0
        if can_split and size > _SPLIT_FROM_TASKS * task_bytes:
            yield Group([name], is_split=True)
        else:
            names.append(name)
            total += size
    if names:
        yield Group(names)


def hash_group(nodes: Nodes, options: FunctionOptions, folder: bytes, group: Group) -> tuple[Group, list[bytes]]:
    paths = [os.path.join(folder, name) for name in group.names]
    digests = nodes.run(lambda connection: Client(connection).hash_paths(paths, **options))
    return group, [bytes(digest) for digest in digests]


_group_task = ray.remote(scheduling_strategy="SPREAD")(hash_group)


def entries(
    nodes: Nodes, options: FunctionOptions, folder: bytes, task_bytes: int, skip: Container[bytes] = ()
) -> Iterator[tuple[bytes, bytes]]:
    """Each file's path, starting with `folder` as it was given, and its digest. `skip` holds real paths."""
    function, real = Function(**options), os.path.realpath(folder, strict=True)
    files = ((name, size) for name, size in walk(real) if os.path.join(real, name) not in skip)
    # The tasks of a file that is split start when its turn comes.
    tasks: Iterator[object] = (
        (group, []) if group.is_split else _group_task.remote(nodes, options, real, group)
        for group in grouped(files, task_bytes, function.cv_size > 0)
    )
    for group, digests in in_order(tasks):
        if group.is_split:
            digests = [bytes(hash_file(nodes, function, os.path.join(real, group.names[0]), task_bytes, None))]
        for name, digest in zip(group.names, digests, strict=True):
            yield os.path.join(folder, name), digest


def line(path: bytes, digest: bytes) -> bytes:
    escaped = path.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
    return b"%s%s  %s\n" % (b"" if escaped == path else b"\\", digest.hex().encode(), escaped)


def write(nodes: Nodes, options: FunctionOptions, folder: bytes, task_bytes: int, output: bytes) -> int:
    """The output appears whole or not at all, since a manifest that lacks files would pass a check."""
    output = os.path.realpath(output)
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(output).st_mode):
            raise InvalidArgumentError(f"{os.fsdecode(output)}: not a regular file, so it cannot be replaced")
    draft = os.path.join(os.path.dirname(output), b".hopsum-" + secrets.token_hex(8).encode())
    count = 0
    try:
        with open(draft, "xb") as file:
            for path, digest in entries(nodes, options, folder, task_bytes, {draft, output}):
                file.write(line(path, digest))
                count += 1
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, output)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
    return count
