"""Hashing many files, and the jobs on manifests."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Literal, TypeVar, Unpack, cast, overload

from hopsum._buffers import Data, refuse_lone_item
from hopsum._errors import Error, InvalidArgumentError, NotFoundError, PermissionDeniedError, ReadError
from hopsum._in_process import hash_file
from hopsum._job import (
    FilterOptions,
    JobOptions,
    Paths,
    Progress,
    events_of,
    has_jobs,
    incomplete,
    jobs,
    native_options,
)
from hopsum._reports import ManifestTotals, Report
from hopsum._types import AnyPath, FunctionOptions

_MAX_PATHS_AHEAD = 65_536

_Result = TypeVar("_Result", Report, ManifestTotals)


class ReadingOptions(JobOptions, total=False):
    key: Data | None
    direct: bool


class FileOptions(ReadingOptions, total=False):
    image: Literal["raw", "qcow2"] | None
    allow_backing: Paths | None


class AuditOptions(ReadingOptions, FilterOptions, total=False):
    follow_links: bool | None
    zero_terminated: bool


class WriteOptions(AuditOptions, total=False):
    tag: bool
    binary: bool
    overwrite: bool
    resume: bool
    drop_absent: bool
    accept: Paths | None


class CheckOptions(FileOptions, total=False):
    ignore_missing: bool
    zero_terminated: bool
    convert_to: AnyPath | None
    overwrite: bool


class CompareOptions(AuditOptions, total=False):
    download: bool


@overload
def hash_files(
    paths: Iterable[AnyPath], *, return_exceptions: Literal[False] = ..., **options: Unpack[FileOptions]
) -> Generator[bytes, None, None]: ...


@overload
def hash_files(
    paths: Iterable[AnyPath], *, return_exceptions: bool, **options: Unpack[FileOptions]
) -> Generator[bytes | Error, None, None]: ...


def hash_files(
    paths: Iterable[AnyPath], *, return_exceptions: bool = False, **options: Unpack[FileOptions]
) -> Generator[bytes | Error, None, None]:
    """Lazily gives each file's digest, in order. With `return_exceptions`, a file's error takes its digest's place."""
    refuse_lone_item(paths, "paths")
    if not has_jobs and options.keys() <= FunctionOptions.__annotations__.keys():
        return _one_by_one(iter(paths), return_exceptions, cast(FunctionOptions, options))
    # The files are read while the caller's code runs, and that may change the working folder.
    if options.get("on_server") and options.get("server_dir") is None:
        options["server_dir"] = os.getcwd()
    native = native_options(options, FileOptions, pins_folder=True)
    return _digests_of(iter(paths), return_exceptions, native, options.get("progress"))


def _digests_of(
    paths: Iterator[AnyPath], return_exceptions: bool, options: "jobs.Options", progress: Progress | None
) -> Generator[bytes | Error, None, None]:
    earlier_bytes = latest_bytes = 0

    def report(done: int, total: int) -> None:
        nonlocal latest_bytes
        latest_bytes = done
        cast(Progress, progress)(earlier_bytes + done, earlier_bytes + total)

    while some := [os.fspath(path) for path in islice(paths, _MAX_PATHS_AHEAD)]:
        earlier_bytes += latest_bytes
        with closing(events_of(jobs.hash_files(some, options), None if progress is None else report)) as events:
            for event in events:
                if type(event) is bytes:
                    yield event
                elif event[0] == "failure":
                    if not return_exceptions:
                        raise event[2]
                    yield event[2]


def _one_by_one(
    paths: Iterator[AnyPath], return_exceptions: bool, function: FunctionOptions
) -> Generator[bytes | Error, None, None]:
    """For an install without the jobs."""
    for path in paths:
        result: bytes | Error
        try:
            result = bytes(hash_file(path, **function))
        except InvalidArgumentError:
            raise
        except Error as error:
            result = error
        except OSError as error:
            kind = {FileNotFoundError: NotFoundError, PermissionError: PermissionDeniedError}.get(
                type(error), ReadError
            )
            result = kind(f"{os.fsdecode(path)}: {error.strerror}")
        if isinstance(result, Error) and not return_exceptions:
            raise result
        yield result


def write_manifest(
    folder: Paths, path: AnyPath, update: bool = False, **options: Unpack[WriteOptions]
) -> ManifestTotals:
    """Writes the manifest of a folder, or of several, as `hopsum -r FOLDER -o PATH` does.

    With `update`, it reads only the files that are new or may have changed. It raises if a file fails or seems damaged.
    """
    for name in "accept", "drop_absent":
        if options.get(name) and not update:
            raise InvalidArgumentError(f"{name} needs update=True")
    start = jobs.update_manifest if update else jobs.write_manifest
    job = start(folder, path, native_options(options, WriteOptions))
    totals = _gather(ManifestTotals(), job, options.get("progress"))
    if totals.ok:
        return totals
    if len(totals.errors) == 1 and not totals.files and not totals.kept:
        raise totals.errors[0]  # it is the whole story, as when there is no such folder
    outcome = "not brought fully up to date" if update else "not written"
    raise incomplete(f"{os.fsdecode(path)} was {outcome}. {totals}", totals, totals.errors)


def check(manifest: Paths, **options: Unpack[CheckOptions]) -> Report:
    """Checks the files that a manifest lists, or several, as `hopsum -c` does. The report is true if all is well."""
    job = jobs.check(manifest, native_options(options, CheckOptions))
    report = _gather(Report(), job, options.get("progress"))
    match report:
        case Report(files=0, missing=[], unreadable=[], errors=[NotFoundError() | PermissionDeniedError() as error]):
            raise error  # the manifest itself could not be opened
    return report


def audit(manifest: AnyPath, folder: AnyPath, **options: Unpack[AuditOptions]) -> Report:
    """Holds a manifest against all of a folder, so it also finds what is new or has moved."""
    job = jobs.audit(manifest, folder, native_options(options, AuditOptions))
    return _gather(Report(), job, options.get("progress"))


def compare(old: AnyPath, new: AnyPath, **options: Unpack[CompareOptions]) -> Report:
    """Gives the report of `audit` from two copies, each a folder, a bucket's prefix or a manifest.

    A bucket's objects are judged by the store's checksums where those can decide, unless `download` is true.
    """
    reads_nothing = all(os.path.exists(side) and not os.path.isdir(side) for side in (old, new))
    route = {"server": False, "backend": "cpu"} if reads_nothing and options.get("server") is None else {}
    job = jobs.compare(old, new, native_options(options, CompareOptions, **route))
    return _gather(Report(), job, options.get("progress"))


def _gather(result: _Result, job: "jobs.Job", progress: Progress | None) -> _Result:
    with closing(events_of(job, progress)) as events:
        result._take(events)
    return result
