"""What a deduplication returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class OverlapCounts(NamedTuple):
    """Of the rows of one test file."""

    rows: int
    found: int
    too_short: int
    """They have under 8 words, so they match only a row with the same text."""


@dataclass(frozen=True)
class Deduplicated:
    """`rows` includes `repeats` and `keyless`, and not `bad_rows`. `repeats` are the dropped rows, of all kinds.

    The counts are of the source alone, except those of what was skipped, which are of both sides.
    """

    files: int
    rows: int
    repeats: int
    keyless: int
    bad_rows: int
    side_files: int = field(default=0, compare=False)
    """Files and folders that were skipped by rule, such as `_SUCCESS`."""
    links: int = field(default=0, compare=False)
    special_files: int = field(default=0, compare=False)
    second_names: int = field(default=0, compare=False)
    """Further names, such as hard links, of files that were read."""
    known: int = field(default=0, compare=False)
    """The repeats that match the data of `against`."""
    near: int = field(default=0, compare=False)
    """The repeats whose similarity is under 1."""
    overlapping: int = field(default=0, compare=False)
    """The repeats that were dropped by `overlap`."""
    crowded: int = field(default=0, compare=False)
    """The rows that were kept without being compared with every candidate, since there were too many."""
    textless: int = field(default=0, compare=False)
    """The rows that were compared only exactly, since their columns hold something other than text."""
    test_files: Mapping[str, OverlapCounts] = field(default_factory=dict, compare=False)
    """With `overlap`, by the path of each file of `against`."""
