"""The exceptions, and the gRPC status that each stands for."""

from grpc import StatusCode


class Error(Exception):
    """The base of hopsum's exceptions."""


class InvalidArgumentError(Error, ValueError):
    """An option, an address or a request breaks a rule."""


class NotFoundError(Error, FileNotFoundError):
    """The daemon found no such file."""


class PermissionDeniedError(Error, PermissionError):
    """A path is outside the daemon's roots or closed to it, or the default socket's folder is not private."""


class AuthenticationError(Error):
    """The token is missing or wrong."""


class FileChangedError(Error):
    """A file changed while it was read, so it has no one digest."""


class ReadError(Error, OSError):
    """The daemon could not read a file."""


class LimitError(Error):
    """A request is over one of the limits that `info()` states."""


class UnavailableError(Error, ConnectionError):
    """The daemon cannot be reached or is stopping. Another try may work."""


class DeadlineError(Error, TimeoutError):
    """A call took longer than the client's `timeout`."""


class DaemonStartError(Error):
    """A private daemon could not be found or did not start."""


_KINDS: dict[int, type[Error]] = {
    code.value[0]: kind
    for code, kind in [
        (StatusCode.INVALID_ARGUMENT, InvalidArgumentError),
        (StatusCode.NOT_FOUND, NotFoundError),
        (StatusCode.PERMISSION_DENIED, PermissionDeniedError),
        (StatusCode.UNAUTHENTICATED, AuthenticationError),
        (StatusCode.FAILED_PRECONDITION, FileChangedError),
        (StatusCode.DATA_LOSS, ReadError),
        (StatusCode.RESOURCE_EXHAUSTED, LimitError),
        (StatusCode.UNAVAILABLE, UnavailableError),
        (StatusCode.DEADLINE_EXCEEDED, DeadlineError),
    ]
}


def error_for(code: int, message: str) -> Error:
    return _KINDS.get(code, Error)(message)


def bad_response(what: str) -> Error:
    return Error(f"the server broke the protocol: it sent {what}")
