"""What `check_weights` found."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from hopsum._ranks import name_ranks
from hopsum._reports import first_lines

_NAMES_SHOWN = 3

Kind: TypeAlias = Literal[
    "changed",
    "reshaped",
    "retyped",
    "overflowed",
    "not stored",
    "ambiguous",
    "not checked",
    "missing layer",
    "unused",
    "nothing compared",
]


@dataclass(frozen=True)
class WeightProblem:
    """One reason for which a check failed."""

    kind: Kind
    name: str
    """The loaded tensor's. For a missing layer or an unused tensor, it is the stored one's."""
    detail: str
    leaves: int | None = None
    """The 8 KiB leaves of a changed tensor, or of the rank's shard of it. A saved list cannot give these three."""
    differing_leaves: int | None = None
    first_offset: int | None = None
    """Of the first byte that differs."""
    ranks: tuple[int, ...] = ()
    """The global ranks that found it, if the check was a collective."""

    def __str__(self) -> str:
        subject = f"{self.name} on {name_ranks(self.ranks)}" if self.name and self.ranks else self.name
        return f"{subject}: {self.detail}" if subject else self.detail


@dataclass(kw_only=True, repr=False)
class WeightsReport:
    """It is true only if it is `ok`."""

    checkpoint: str
    tensors: int = 0
    """The number of loaded tensors that are not ignored."""
    matched: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Each loaded tensor that was proved, and the stored tensors that it equals."""
    bytes: int = 0
    """Of the proved tensors on all ranks, with tied weights counted once."""
    casts: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The stored and the loaded type of each proved tensor that was cast."""
    tied: dict[str, str] = field(default_factory=dict)
    """Each proved tensor that is not stored, and the loaded tensor whose memory it shares."""
    rules: dict[str, int] = field(default_factory=dict)
    """Each rule by which names were paired, in words, and the number of names."""
    unused: list[str] = field(default_factory=list)
    """The stored tensors that no loaded one was paired with."""
    ignored: list[str] = field(default_factory=list)
    problems: list[WeightProblem] = field(default_factory=list)
    ranks: list[int] = field(default_factory=list)
    """The global ranks that took part, if the check was a collective."""
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = first_lines("OK" if self.ok else "FAILED", [self._summary()])
        for kind in dict.fromkeys(problem.kind for problem in self.problems):
            lines += first_lines(kind, [problem for problem in self.problems if problem.kind == kind])
        lines += first_lines("names", [f"{rule} ({count})" for rule, count in self.rules.items()])
        at_fault = {problem.name for problem in self.problems}
        lists = {
            "tied": [f"{name} = {twin}" for name, twin in self.tied.items()],
            "fused": [name for name, parts in self.matched.items() if len(parts) > 1],
            "ignored": self.ignored,
            "stored but unused": [name for name in self.unused if name not in at_fault],
        }
        for label, names in lists.items():
            more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
            lines += first_lines(label, [", ".join(names[:_NAMES_SHOWN]) + more] if names else [])
        return "\n".join(lines + first_lines("note", self.notes))

    def _summary(self) -> str:
        where = f" on {len(self.ranks)} ranks" * (len(self.ranks) > 1)
        casts = [f"{count} cast from {old} to {new}" for (old, new), count in Counter(self.casts.values()).items()]
        ignored = [f"{len(self.ignored)} ignored"] * bool(self.ignored)
        return "; ".join(
            [f"{len(self.matched)} of {self.tensors} tensors{where} match {self.checkpoint}", *casts, *ignored]
        )


def merge(reports: dict[int, WeightsReport]) -> WeightsReport:
    """One verdict from those of all ranks. A tensor is proved only if every rank proved its own part."""
    finders: dict[WeightProblem, list[int]] = {}
    proved = dict.fromkeys(name for report in reports.values() for name in report.matched)
    for rank, report in reports.items():
        passed_over = proved.keys() - report.matched.keys() - {problem.name for problem in report.problems}
        detail = "other ranks have it, but it was ignored or not given there"
        for problem in report.problems + [WeightProblem("not checked", name, detail) for name in sorted(passed_over)]:
            finders.setdefault(problem, []).append(rank)

    first = next(iter(reports.values()))
    at_fault = {problem.name for problem in finders}
    notes = [note for report in reports.values() for note in report.notes]
    readers: dict[str, list[int]] = {}
    for rank, report in reports.items():
        readers.setdefault(report.checkpoint, []).append(rank)
    notes += [f"{name_ranks(ranks)} read {path} instead" for path, ranks in readers.items() if path != first.checkpoint]
    return replace(
        first,
        tensors=max(report.tensors for report in reports.values()),
        matched={name: parts for name, parts in first.matched.items() if name not in at_fault},
        bytes=sum(report.bytes for report in reports.values()),
        casts={name: cast for each in reports.values() for name, cast in each.casts.items() if name not in at_fault},
        tied={name: twin for name, twin in first.tied.items() if name not in at_fault},
        problems=[replace(problem, ranks=tuple(ranks)) for problem, ranks in finders.items()],
        ranks=list(reports),
        notes=list(dict.fromkeys(notes)),
    )
