"""A file that this process opens. It is passed to the daemon if it can be, and else read and sent."""

import ctypes
import errno
import os
import stat
import sys
from collections.abc import Iterator
from io import FileIO

from hopsum._buffers import PIECE_SIZE
from hopsum._connection import Connection
from hopsum._errors import FileChangedError, prefixed
from hopsum._function import Function
from hopsum._leaves import end_of_map
from hopsum._passing import side_channel_for, ticket_for
from hopsum._requests import Message
from hopsum._responses import digest_of
from hopsum._retry import Fleet, Retry
from hopsum._sending import send_message, send_once_only
from hopsum._types import AnyPath, Digest
from hopsum.v1 import hash_pb2 as pb

# ext4, XFS, Btrfs and tmpfs. Others have reported holes where there was data; OpenZFS did.
_TRUE_ABOUT_HOLES = {0xEF53, 0x58465342, 0x9123683E, 0x01021994}


def hash_file(fleet: Fleet, path: AnyPath, function: Function) -> Digest:
    retry = Retry(fleet)

    def parts(message: Message) -> Iterator[bytes]:
        return _parts(file, status, message)

    def attempt(connection: Connection) -> Digest:
        if side := side_channel_for(connection, status):
            with ticket_for(file.fileno(), side, connection.endpoint) as ticket:
                if ticket:
                    header = pb.MapFileRequest.Header(ticket=ticket, function=function.message(), digest_only=True)
                    return digest_of(end_of_map(retry, header).result, function)
        file.seek(0)
        return send_message(fleet, connection, function, parts)

    with open(os.fspath(path), "rb", buffering=0) as file, prefixed(os.fsdecode(path)):
        status = os.fstat(file.fileno())
        if stat.S_ISBLK(status.st_mode) or (stat.S_ISREG(status.st_mode) and file.seekable()):
            return retry.run(attempt)
        return send_once_only(fleet, function, parts)


def _parts(file: FileIO, status: os.stat_result, message: Message) -> Iterator[bytes]:
    descriptor, regular = file.fileno(), stat.S_ISREG(status.st_mode)

    def check_unchanged() -> None:
        if regular and _version(os.fstat(descriptor)) != _version(status):
            raise FileChangedError("the file changed while it was read")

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
