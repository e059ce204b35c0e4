"""The digests of all files under a folder, as `hopsum -r` lists them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import ray

from hopsum._client import Client
from hopsum._errors import NotFoundError
from hopsum._function import Function
from hopsum._native import ManifestFile, ManifestWalk
from hopsum._types import FunctionOptions, is_url
from hopsum.ray._file import hash_file
from hopsum.ray._nodes import Nodes
from hopsum.ray._tasks import in_order

_FILES_PER_TASK = 2048
# A file larger than this many tasks is split. Otherwise one node would still be at it long after the others finished.
_SPLIT_FROM_TASKS = 4


class Found(NamedTuple):
    name: bytes  # within the folder
    path: bytes  # a URL, or absolute and free of links
    size: int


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


def _objects_under(nodes: Nodes, prefix: bytes) -> Iterator[Found]:
    """As this node's daemon lists them, so the driver needs no credentials."""
    is_empty = True
    with Client(nodes.fleet()) as client:
        for entry in client.walk(prefix, digests=False):
            if entry.kind == "file":
                is_empty, name = False, os.fsencode(entry.path)
                yield Found(name, prefix + name, entry.size or 0)
    if is_empty:
        raise NotFoundError(f"{os.fsdecode(prefix)}: nothing was hashed: it has no objects")


def entries(
    nodes: Nodes,
    options: FunctionOptions,
    folder: bytes,
    task_bytes: int,
    follow_links: bool | None,
    manifest: bytes = b"",
) -> Iterator[tuple[bytes, bytes]]:
    """Each file's path, starting with `folder` as it was given, and its digest. The file `manifest` is left out."""
    function, prefix = Function(**options), folder if folder.endswith(b"/") else folder + b"/"
    if is_url(folder):
        files = _objects_under(nodes, prefix)
    else:
        walk = ManifestWalk(os.path.realpath(folder), follow_links, manifest)
        files = (Found(*file) for some in iter(walk.next_files, []) for file in some)
    # The tasks of a file that is split start when its turn comes.
    tasks: Iterator[object] = (
        (group, []) if group.is_split else _group_task.remote(nodes, options, group)
        for group in grouped(files, task_bytes, function.cv_size > 0)
    )
    for group, digests in in_order(tasks):
        if group.is_split:
            digests = [bytes(hash_file(nodes, function, group.files[0].path, task_bytes, None))]
        for file, digest in zip(group.files, digests, strict=True):
            yield prefix + file.name, digest


def write_manifest(
    nodes: Nodes,
    options: FunctionOptions,
    folder: bytes,
    task_bytes: int,
    follow_links: bool | None,
    output: bytes,
    overwrite: bool,
) -> int:
    count = 0
    with closing(ManifestFile(output, overwrite, folder, Function(**options).length)) as manifest:
        for path, digest in entries(nodes, options, folder, task_bytes, follow_links, output):
            manifest.add(path, digest)
            count += 1
        manifest.commit()
    return count
