"""What a task is asked to note of a shard's rows, for the library's job to decide by."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from hopsum._job import jobs

_loading_tests = threading.Lock()


@lru_cache(maxsize=1)
def _test_set(notes: tuple[str, ...], overlap: int, memory: int) -> "jobs.TestSet":
    return jobs.TestSet(notes, overlap, memory)


def forget_tests() -> None:
    _test_set.cache_clear()


@dataclass(frozen=True)
class Reading:
    how: dict[str, Any]  # the library's options for cutting, which jobs/shard_tasks.cpp reads back
    test_notes: tuple[str, ...]

    def tests(self) -> "jobs.TestSet | None":
        """A process builds it once, for all its tasks."""
        with _loading_tests:
            return _test_set(self.test_notes, self.how["overlap"], self.how["memory"]) if self.test_notes else None
