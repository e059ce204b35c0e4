"""What the jobs on manifests return."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hopsum._errors import Error

_LINES_SHOWN = 10


@dataclass(kw_only=True)
class _Outcome:
    ok: bool = False
    files: int = 0
    """The files that got a digest or were checked."""
    bytes: int = 0
    unchanged: int = 0
    changed: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    errors: list[Error] = field(default_factory=list)
    """Why each unreadable file could not be read, and whatever else failed."""
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """The path of each link or special file that was left out, and what it is."""
    notes: list[str] = field(default_factory=list)

    def _take(self, events: Iterable[Any]) -> None:
        for event in events:
            match event:
                case "finding", status, name, old_name, error:
                    entry = (old_name, name) if status == "moved" else str(error) if status == "malformed" else name
                    getattr(self, status).append(entry)
                    if status == "unreadable" and error is not None:
                        self.errors.append(error)
                case "failure", _, error:
                    self.errors.append(error)
                case "skipped", path, what:
                    self.skipped.append((path, what))
                case "note", message:
                    self.notes.append(message)
                case "totals", totals:
                    vars(self).update((name, value) for name, value in totals.items() if hasattr(self, name))

    def _text(self, heading: str, counts: dict[str, int], lists: Sequence[str]) -> str:
        """A line of counts, and then the first few entries of each list."""
        entries = {name: getattr(self, name) for name in lists}
        counts = counts | {name: len(each) for name, each in entries.items()} | {"skipped": len(self.skipped)}
        summary = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        lines = [f"{heading}: {summary}" if summary else heading]
        for name, each in entries.items():
            lines += first_lines(name, [" -> ".join(entry) if name == "moved" else entry for entry in each])
        lines += first_lines("error", self.errors)
        lines += first_lines("skipped", [f"{path} ({what})" for path, what in self.skipped])
        return "\n".join(lines + first_lines("note", self.notes))


@dataclass(kw_only=True)
class Report(_Outcome):
    """What a check, an audit or a comparison found. It is true only if it is `ok`."""

    missing: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    malformed: list[str] = field(default_factory=list)
    """For each bad line, a message with its number and its fault."""
    moved: list[tuple[str, str]] = field(default_factory=list)
    """The old and the new names."""
    functions: list[str] = field(default_factory=list)
    """The algorithms by which files were found unchanged."""
    weakly_proved: int = 0
    """How many of the unchanged files have only a CRC, MD5 or SHA-1."""
    judged_by_store: int = 0
    """The objects that a stored checksum decided. That proves the upload, and not what the store holds today."""
    downloaded: int = 0
    """The objects that a comparison read."""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lists = "changed", "missing", "unreadable", "malformed", "new", "moved"
        counts = {
            "unchanged": self.unchanged,
            f"proved only by {'a CRC, ' if self.judged_by_store else ''}MD5 or SHA-1": self.weakly_proved,
            "judged by a checksum stored at upload": self.judged_by_store,
            "downloaded": self.downloaded,
        }
        return self._text("OK" if self.ok else "FAILED", counts, lists)


@dataclass(kw_only=True)
class ManifestTotals(_Outcome):
    """What `write_manifest` did. Only an update compares the files with an earlier manifest, and fills in how."""

    trusted: int = 0
    """The files that were not read, since their sizes, inodes and times are the same."""
    dropped: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """The files that could not be seen, whose entries were left alone."""
    damaged: list[str] = field(default_factory=list)
    """The files whose content changed though their size and modification time did not. They keep their old digests."""
    unexplained: list[str] = field(default_factory=list)
    """The same for files that have no saved version, and are no newer than the manifest."""

    def __str__(self) -> str:
        heading = f"{self.files} {'file' if self.files == 1 else 'files'}, {self.bytes} bytes"
        counts = {"trusted": self.trusted, "unchanged": self.unchanged}
        return self._text(heading, counts, ("damaged", "unexplained", "kept", "changed", "new", "dropped"))


def first_lines(label: str, entries: Sequence[object]) -> list[str]:
    """They can be printed whatever the names hold, such as newlines or bytes that are not UTF-8."""
    lines = [f"{label}: {''.join(map(_printable, str(entry)))}" for entry in entries[:_LINES_SHOWN]]
    return lines + [f"{label}: ... and {len(entries) - _LINES_SHOWN} more"] * (len(entries) > _LINES_SHOWN)


def _printable(letter: str) -> str:
    if "\udc80" <= letter <= "\udcff":  # how os.fsdecode keeps a byte that is not UTF-8
        return f"\\x{ord(letter) & 0xFF:02x}"
    return letter if letter.isprintable() else repr(letter)[1:-1]
