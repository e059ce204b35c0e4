"""Hands an open file to a daemon on this machine, so that none of its bytes cross the socket."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hopsum._connection import Connection
from hopsum._endpoint import MAX_SOCKET_PATH, Endpoint
from hopsum._errors import DeadlineError, error_for

_GREETING = b"\1"
_OK, _UNAVAILABLE = 0, 14
_ANSWER_SECONDS = 5
# A smaller file is sent sooner than it is passed. That also covers /proc and /sys, whose sizes are untrue.
_MIN_SIZE = 64 << 10


def side_channel_for(connection: Connection, status: os.stat_result) -> str | None:
    """The socket that takes this file, if the daemon has one."""
    main = connection.endpoint.socket_path
    is_passable = stat.S_ISBLK(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_size > _MIN_SIZE)
    if main is None or not is_passable or not (suffix := connection.descriptor_suffix()) or "/" in suffix:
        return None
    side = (os.path.realpath(main) if os.path.islink(main) else main) + suffix
    with suppress(OSError):
        found = os.lstat(side)
        # Anyone else's would get the file and the token.
        is_daemons = stat.S_ISSOCK(found.st_mode) and found.st_uid == os.stat(main).st_uid
        if is_daemons and len(os.fsencode(side)) <= MAX_SOCKET_PATH and os.access(side, os.W_OK):
            return side
    return None


@contextmanager
def ticket_for(descriptor: int, side: str, endpoint: Endpoint) -> Iterator[bytes | None]:
    """It serves one call, within this block. There is none if the daemon has no room, and the bytes must be sent."""
    endpoint.check()
    daemon = f"the daemon at {endpoint.address}"
    seconds = _ANSWER_SECONDS if endpoint.timeout is None else min(_ANSWER_SECONDS, endpoint.timeout)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as channel:
        try:
            channel.settimeout(seconds)
            channel.connect(side)
            socket.send_fds(channel, [_GREETING + (endpoint.token or "").encode()], [descriptor])
            answer = channel.recv(512)
        except OSError as error:
            if isinstance(error, TimeoutError) and seconds == endpoint.timeout:
                raise DeadlineError(f"{daemon}: deadline exceeded") from None
            answer = b""
        if answer and answer[0] not in (_OK, _UNAVAILABLE):
            raise error_for(answer[0], f"{daemon}: {answer[1:].decode(errors='replace')}")
        yield answer[1:] if answer and answer[0] == _OK else None
