"""The exceptions, and the gRPC status that each stands for."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from hopsum._advice import ADVICE

if TYPE_CHECKING:
    from hopsum._weights import WeightsReport


class Error(Exception):
    """The base of hopsum's exceptions."""


class InvalidArgumentError(Error, ValueError):
    """An option, an address or a request breaks a rule."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such file."""


class PermissionDeniedError(Error, PermissionError):
    """A path is outside the daemon's roots or closed to it, or the default socket's folder is not private."""


class AuthenticationError(Error):
    """The token is missing or wrong."""


class FileChangedError(Error):
    """A file changed while it was read, so it has no one digest."""


class ReadError(Error, OSError):
    """A file could not be read."""


class LimitError(Error):
    """A request is over one of the limits that `info()` states, and will never fit."""


class UnavailableError(Error, ConnectionError):
    """No daemon could do the work in time, or a GPU or the native module is missing."""


class CallDroppedError(UnavailableError):
    """gRPC or the network ended the call, and the daemon itself said nothing."""


class DeadlineError(Error, TimeoutError):
    """A call took longer than the client's `timeout`."""


class IncompleteError(Error):
    """A job ran to its end, but part of it failed."""

    result: Any
    """What the call would have returned, for the part that was done."""
    errors: list[Error]


class WeightsDifferError(Error):
    """A loaded model was not proved equal to its checkpoint."""

    report: "WeightsReport"


class DaemonStartError(Error):
    """A private daemon could not be found or did not start."""


# By number, since importing gRPC is slow.
_KINDS: dict[int, type[Error]] = {
    3: InvalidArgumentError,
    4: DeadlineError,
    5: NotFoundError,
    7: PermissionDeniedError,
    8: LimitError,  # RESOURCE_EXHAUSTED
    9: FileChangedError,  # FAILED_PRECONDITION
    14: UnavailableError,
    15: ReadError,  # DATA_LOSS
    16: AuthenticationError,
}


def error_for(code: int, message: str, remedy: str = "") -> Error:
    return _KINDS.get(code, Error)(f"{message}; {ADVICE[remedy]}" if remedy in ADVICE else message)


def require_native_module() -> None:
    if find_spec("hopsum._native") is None:
        raise UnavailableError(
            "this hopsum was installed with no C++ compiler, so it is only a client: use hopsum.connect() or "
            "hopsum.local(), or install it again from a wheel or with a compiler"
        )


def bad_response(what: str) -> Error:
    return Error(f"the server broke the protocol: it sent {what}")


class prefixed:
    """Puts a name in front of the message of any Error that leaves the block, unless it starts so."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error) and not str(error).startswith((f"{self._name}: ", os.path.join(self._name, ""))):
            error.args = (f"{self._name}: {error}",)
