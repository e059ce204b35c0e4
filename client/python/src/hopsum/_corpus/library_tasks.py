"""The tasks that the library does for a shard: reading and copying JSON Lines, and downloading Parquet."""

import threading
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from hopsum._corpus.notes import Reading
from hopsum._corpus.shards import Shard
from hopsum._errors import Error
from hopsum._job import JobOptions, events_of, jobs, native_options

# Only the main thread hears Ctrl-C. A pool's thread ends its job when the event `this_thread.stop` is set.
this_thread = threading.local()


def _check_not_stopped(*_: int) -> None:
    if hasattr(this_thread, "stop") and this_thread.stop.is_set():
        raise Error("the job was stopped")


def _finish(job: "jobs.Job") -> None:
    with closing(events_of(job, _check_not_stopped)) as events:
        for _ in events:
            pass


def job_options(**keywords: object) -> "jobs.Options":
    """Whatever `configure` has set, since reading rows costs far more than hashing them."""
    return native_options({"server": False}, JobOptions, **keywords, backend="cpu")


class LibraryTasks:
    def __init__(self, request: Mapping[str, Any], threads: int) -> None:
        self._keywords = {name: request.get(name) for name in ("task_memory", "no_sign_request")}
        # The names that the user gave allow the URLs under them.
        self._keywords |= {"given": [request["source"], *request["against"]], "threads": threads}

    def read(self, shard: Shard, reading: Reading, wanted: str | None, notes: Path) -> None:
        _finish(jobs.read_shard(self._options(shard, **reading.how, wanted=wanted, into=notes), reading.tests()))

    def copy(self, shard: Shard, dropped: str, copy: Path) -> None:
        _finish(jobs.copy_shard(self._options(shard, dropped=dropped, into=copy)))

    def fetch_parquet(self, shard: Shard, into: Path) -> None:
        """The file stays empty unless the shard is Parquet."""
        _finish(jobs.fetch_parquet(self._options(shard, into=into)))

    def _options(self, shard: Shard, **more: object) -> "jobs.Options":
        file = {"path": shard.path, "version": shard.version, "is_other_data": shard.is_other_data}
        return job_options(**file, **self._keywords, **more)
