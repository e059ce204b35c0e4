"""Reads a file on this machine into the parts of a message."""

import ctypes
import errno
import os
import stat
import sys
from collections.abc import Generator, Iterator

from hopsum._buffers import PIECE_SIZE
from hopsum._errors import FileChangedError
from hopsum._requests import Message
from hopsum._types import AnyPath

# ext4, XFS, Btrfs and tmpfs. Others have reported holes where there was data; OpenZFS did.
_TRUE_ABOUT_HOLES = {0xEF53, 0x58465342, 0x9123683E, 0x01021994}


def file_parts(path: AnyPath, message: Message) -> Generator[bytes, None, None]:
    with open(os.fspath(path), "rb", buffering=0) as file:
        descriptor = file.fileno()
        status = os.fstat(descriptor)
        regular = stat.S_ISREG(status.st_mode)

        def check_unchanged() -> None:
            if regular and _version(os.fstat(descriptor)) != _version(status):
                raise FileChangedError(f"{os.fsdecode(path)}: the file changed while it was read")

        if regular and status.st_blocks * 512 < status.st_size and _reports_holes_truly(descriptor):
            yield from _sparse_parts(descriptor, status.st_size, message)
        else:
            # To the end, whatever the stated size: pipes and devices have none, and /proc and /sys give wrong ones.
            buffer = memoryview(bytearray(PIECE_SIZE))
            while count := file.readinto(buffer):
                yield from message.data(buffer[:count])
                if message.size > status.st_size:
                    check_unchanged()  # or a growing file would be chased for ever
        check_unchanged()


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _reports_holes_truly(descriptor: int) -> bool:
    if sys.platform != "linux":
        return False
    # Python has no statfs. The type is its structure's first field.
    fields = (ctypes.c_ulong * 32)()
    return ctypes.CDLL(None).fstatfs(descriptor, fields) == 0 and fields[0] in _TRUE_ABOUT_HOLES


def _sparse_parts(descriptor: int, size: int, message: Message) -> Iterator[bytes]:
    """Stops early if the file shrinks, which the caller then finds out."""
    while message.size < size:
        try:
            start = os.lseek(descriptor, message.size, os.SEEK_DATA)
            end = min(os.lseek(descriptor, start, os.SEEK_HOLE), size)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            start = end = size
        if start > message.size:
            yield from message.zeros(start - message.size)
        while message.size < end:
            piece = os.pread(descriptor, min(PIECE_SIZE, end - message.size), message.size)
            if not piece:
                return
            yield from message.data(piece)
