"""Runs the library's jobs. They are in hopsum._jobs, which an install from source may lack."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias, TypedDict

from hopsum._errors import Error, IncompleteError, UnavailableError
from hopsum._in_process import configured
from hopsum._types import AnyPath, UrlOptions, check_names

Paths: TypeAlias = AnyPath | Iterable[AnyPath]
Patterns: TypeAlias = str | bytes | Iterable[str | bytes]
Progress: TypeAlias = Callable[[int, int], object]

_PROGRESS_SECONDS = 0.1
_PACKAGE = Path(__file__).parent

logger = logging.getLogger("hopsum")


class RouteOptions(TypedDict, total=False):
    server: str | Iterable[str] | Literal[False] | None
    on_server: bool
    server_dir: AnyPath | None
    streams: int | None
    token: str | None
    token_file: AnyPath | None
    tls_ca: AnyPath | None
    tls_cert: AnyPath | None
    tls_key: AnyPath | None


class JobOptions(UrlOptions, RouteOptions, total=False):
    rate: float | None
    progress: Progress | None


class FilterOptions(TypedDict, total=False):
    include: Patterns | None
    exclude: Patterns | None


class _AbsentModule:
    def __init__(self, error: ImportError) -> None:
        self._why = f"cannot load its jobs ({error}): install it from a wheel"
        if (note := _PACKAGE / "_jobs_lack.txt").exists():  # the build writes it
            self._why = (
                f"was built without {note.read_text().strip()}: install it from a wheel, or again from source "
                "in an environment with the libraries that its environment.yml lists"
            )

    def __getattr__(self, name: str) -> NoReturn:
        raise UnavailableError(f"this hopsum {self._why}")


if TYPE_CHECKING:
    from hopsum import _jobs

    jobs = _jobs
else:
    try:
        jobs = import_module("hopsum._jobs")
    except ImportError as error:
        jobs = _AbsentModule(error)

has_jobs = not isinstance(jobs, _AbsentModule)


def native_options(options: Mapping[str, object], known: type, **more: object) -> "jobs.Options":
    """`known` is the TypedDict of the call's keywords."""
    check_names(options, known)
    if (progress := options.get("progress")) is not None and not callable(progress):
        raise TypeError("progress is a function, which gets the bytes done and the bytes in all")
    # Without `progress`, since the collector could not find a cycle that led through it and the native object.
    return jobs.Options({**options, **configured, "libraries": _PACKAGE / "_programs/lib", "progress": None, **more})


def events_of(job: "jobs.Job", progress: Progress | None) -> Generator[Any, None, None]:
    """Each event is a digest, or a tuple that starts with its kind. The last has the totals.

    Close the generator, since that is what cancels the job. Python answers signals between the steps of the loop.
    """
    try:
        next_report = 0.0
        while (events := job.next_events()) is not None:
            for event in events:
                if type(event) is tuple and event[0] == "warning":
                    logger.warning("%s", event[1])
                else:
                    yield event
            if progress is not None and time.monotonic() >= next_report and (now := job.progress()):
                progress(*now)
                next_report = time.monotonic() + _PROGRESS_SECONDS
        if progress is not None and (now := job.progress()):
            progress(*now)
    finally:
        job.close()


def incomplete(message: str, result: object, errors: list[Error]) -> IncompleteError:
    error = IncompleteError(message)
    error.result, error.errors = result, errors
    return error
