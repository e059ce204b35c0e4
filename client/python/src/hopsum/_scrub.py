"""Checking a manifest's files in turns."""

from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Unpack

from hopsum._buffers import Data
from hopsum._job import JobOptions, events_of, jobs, native_options
from hopsum._reports import Report
from hopsum._types import AnyPath


class ScrubOptions(JobOptions, total=False):
    key: Data | None
    zero_terminated: bool


@dataclass(kw_only=True)
class ScrubReport(Report):
    """What one run found. It is true if nothing is known to be wrong, though few files may have been checked."""

    complete: bool = False
    """Whether this run checked every file."""
    listed: int = 0
    checked: int = 0
    failed: int = 0
    """The files that failed in this run, or in an earlier one with no pass since."""
    never_checked: int = 0
    oldest_check: timedelta | None = None
    """Its age. None if no file has passed, or if the date is in the future."""
    summary: str = field(default="", repr=False)

    def __str__(self) -> str:
        details = self._text("", {}, ("changed", "missing", "unreadable", "malformed")).split("\n")[1:]
        return "\n".join([*details, self.summary])


def scrub(
    manifest: AnyPath,
    *,
    time: timedelta | float | None = None,
    share: float | None = None,
    state: AnyPath | None = None,
    **options: Unpack[ScrubOptions],
) -> ScrubReport:
    """Checks the files that were verified longest ago, as `hopsum -c MANIFEST --scrub` does.

    It stops after `time`, in seconds, or after `share` percent of the bytes. `state` is the file for its record.
    """
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    job = jobs.scrub(manifest, native_options(options, ScrubOptions, time=seconds, share=share, state=state))
    report = ScrubReport()
    with closing(events_of(job, options.get("progress"))) as events:
        report._take(events)
    return report
