"""A client for hopsumd, the KangarooTwelve (RFC 9861) hashing service.

`hopsum.aio` has the asyncio form, and `hopsum.ray` spreads work over a Ray cluster.
"""

from hopsum import aio
from hopsum._client import Client, Hasher, connect, local
from hopsum._daemon import Daemon
from hopsum._errors import (
    AuthenticationError,
    DaemonStartError,
    DeadlineError,
    Error,
    FileChangedError,
    InvalidArgumentError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    ReadError,
    UnavailableError,
)
from hopsum._responses import Digest

__all__ = [
    "AuthenticationError",
    "Client",
    "Daemon",
    "DaemonStartError",
    "DeadlineError",
    "Digest",
    "Error",
    "FileChangedError",
    "Hasher",
    "InvalidArgumentError",
    "LimitError",
    "NotFoundError",
    "PermissionDeniedError",
    "ReadError",
    "UnavailableError",
    "aio",
    "connect",
    "local",
]
