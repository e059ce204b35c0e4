"""Mending a damaged image, or a folder's damaged files. It is the one call that writes to data."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeAlias, Unpack

from hopsum._buffers import Data
from hopsum._errors import Error, InvalidArgumentError
from hopsum._job import Paths, Progress, events_of, incomplete, jobs, native_options
from hopsum._reports import first_lines
from hopsum._types import AnyPath, UrlOptions

Part: TypeAlias = str | tuple[int, int]
"""A file's name, or the offset and length of a range of an image."""


@dataclass(kw_only=True)
class RepairReport:
    """What `repair` did, or would do in a dry run. It is true only if it is `ok`."""

    ok: bool = False
    """The target now matches, or the repair is undone."""
    repaired: list[Part] = field(default_factory=list)
    restored: list[Part] = field(default_factory=list)
    """The files that were missing."""
    cut: list[Part] = field(default_factory=list)
    """The end of an image that was too long."""
    undone: list[Part] = field(default_factory=list)
    left: list[Part] = field(default_factory=list)
    """What is still not right."""
    errors: list[Error] = field(default_factory=list)
    """Why each of those was left, and whatever else failed."""
    notes: list[str] = field(default_factory=list)
    files: int = 0
    """The files that were checked."""
    written_bytes: int = 0
    saved_path: str | None = None
    """The file of saved bytes, if this call added to it."""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        parts = {name: getattr(self, name) for name in ("repaired", "restored", "cut", "undone", "left")}
        counts = ", ".join(f"{len(each)} {name}" for name, each in parts.items() if each)
        lines = [("OK" if self.ok else "FAILED") + (f": {counts}" if counts else "")]
        for label, entries in (parts | {"error": self.errors, "note": self.notes}).items():
            lines += first_lines(label, entries)
        return "\n".join(lines)


class RepairOptions(UrlOptions, total=False):
    map: AnyPath | None
    expect: bytes | str | None
    allow_backing: Paths | None
    manifest: AnyPath | None
    into: AnyPath | None
    restore_missing: bool
    assume_mounted: bool
    zero_terminated: bool
    sources: Paths | None
    sync: bool
    dry_run: bool
    undo: bool
    save: bool
    save_dir: AnyPath | None
    key: Data | None
    direct: bool
    rate: float | None
    progress: Progress | None


def repair(image: AnyPath | None = None, **options: Unpack[RepairOptions]) -> RepairReport:
    """Mends an image by its `map`, or the files of a `manifest`, from the copies in `sources`, as hopsum-repair does.

    It raises unless the target then matches. A dry run returns its report even if something would be left.
    """
    native = native_options(
        options, RepairOptions, image=image, expect=_digest(options.get("expect")), server=False, backend="cpu"
    )
    report = RepairReport()
    with closing(events_of(jobs.repair(native), options.get("progress"))) as events:
        for event in events:
            match event:
                case "event", kind, part, error:
                    getattr(report, kind).append(part)
                    report.errors += [] if error is None else [error]
                case "failure", _, error:
                    report.errors.insert(0, error)  # it is about the whole, and must not be lost among the parts
                case "note", message:
                    report.notes.append(message)
                case "totals", *totals:
                    report.ok, report.files, report.written_bytes, report.saved_path = totals
    if report.ok or options.get("dry_run"):
        return report
    raise incomplete(str(report), report, report.errors)


def _digest(expect: bytes | str | None) -> bytes | None:
    if not isinstance(expect, str):
        return None if expect is None else memoryview(expect).tobytes()
    try:
        return bytes.fromhex(expect)
    except ValueError:
        raise InvalidArgumentError("expect is a digest, as bytes or as an even number of hex digits") from None
