"""The files under a folder, by the rules of `hopsum -r`."""

import errno
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hopsum._errors import ReadError

_PATH_MAX = 4096
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_MAP_MAGIC = b"\x89HOPMAP\n"
_WORK_MAGICS = {
    b"part": _MAP_MAGIC,
    b"leaves": _MAP_MAGIC,
    b"journal": b"hopsum journal 1\n",
    b"versions": b"hopsum versions 1\n",
}
_WORK_NAME = re.compile(rb"(.*\.hopsum-(part|leaves|journal|versions))(-[0-9a-f]{8})?", re.DOTALL)


class Found(NamedTuple):
    name: bytes  # below the folder; a folder's ends in a slash, so that it sorts just where its contents do
    path: bytes  # free of links, as a daemon wants it
    size: int = 0


def with_checksum(name: bytes) -> bytes:
    """A name that only hopsum would make."""
    return b"%s-%08x" % (name, zlib.crc32(name))


@contextmanager
def _opened_folder(path: bytes) -> Iterator[int]:
    """In as many steps as its length takes."""
    descriptor = os.open("/", os.O_PATH)
    try:
        while path:
            cut = len(path) if len(path) < _PATH_MAX else path.rindex(b"/", 0, _PATH_MAX - 1)
            step, path = path[:cut], path[cut + 1 :]
            outer = descriptor
            descriptor = os.open(step, os.O_DIRECTORY | (os.O_PATH if path else os.O_RDONLY), dir_fd=outer)
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)


def _is_work_file(name: bytes, folder: int) -> bool:
    if b".hopsum-" not in name or not (match := _WORK_NAME.fullmatch(name)):
        return False
    if match[3]:
        return name == with_checksum(match[1])
    magic = _WORK_MAGICS[match[2]]
    with open(os.open(name, os.O_RDONLY, dir_fd=folder), "rb") as file:
        return file.read(len(magic)) == magic


def _through_link(link: Found, folder: int, top: bytes, follow_links: bool | None) -> Found | None:
    if follow_links is False:
        return None
    try:
        status = os.stat(os.path.basename(link.name), dir_fd=folder)
    except OSError as error:
        if error.errno in _LEADS_NOWHERE and not follow_links:
            return None
        raise ReadError(f"{os.fsdecode(link.path)}: the link cannot be followed: {error.strerror}") from None
    target = os.path.realpath(link.path)
    if not follow_links and os.path.commonpath([top, target]) == top:
        return None
    if not stat.S_ISDIR(status.st_mode):
        return Found(link.name, target, status.st_size) if stat.S_ISREG(status.st_mode) else None
    if not follow_links:
        raise ReadError(
            f"{os.fsdecode(link.path)}: it is a link to a folder outside what is read; give follow_links=True or False"
        )
    return Found(link.name + b"/", target)


def _listing(folder: Found, top: bytes, follow_links: bool | None) -> Iterator[Found]:
    found = []
    with _opened_folder(folder.path) as descriptor, os.scandir(descriptor) as entries:
        for entry in entries:
            name = os.fsencode(entry.name)
            here = Found(folder.name + name, os.path.join(folder.path, name))
            if entry.is_symlink():
                if target := _through_link(here, descriptor, top, follow_links):
                    found.append(target)
            elif entry.is_dir():
                found.append(here._replace(name=here.name + b"/"))
            elif entry.is_file() and not _is_work_file(name, descriptor):
                found.append(here._replace(size=entry.stat().st_size))
    return iter(sorted(found))


def walk(top: bytes, follow_links: bool | None) -> Iterator[Found]:
    """Each regular file, sorted by the bytes of its whole name. `top` is free of links."""
    stack = {top: _listing(Found(b"", top), top, follow_links)}
    while stack:
        found = next(next(reversed(stack.values())), None)
        if found is None:
            stack.popitem()
        elif not found.name.endswith(b"/"):
            yield found
        elif found.path in stack:
            raise ReadError(f"{os.fsdecode(found.name)}: it is a loop: a link to a folder that it lies in")
        else:
            stack[found.path] = _listing(found, top, follow_links)
