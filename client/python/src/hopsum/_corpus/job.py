"""Runs the library's job, which makes every decision, and does the rounds of tasks that it asks for."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, Unpack

from hopsum._corpus.library_tasks import job_options, this_thread
from hopsum._corpus.options import CorpusOptions, complete, encoded
from hopsum._corpus.totals import Deduplicated, OverlapCounts
from hopsum._corpus.workers import RunAll, Workers
from hopsum._errors import Error, InvalidArgumentError
from hopsum._job import events_of, has_jobs, jobs, logger
from hopsum._native import deduplicate_exactly
from hopsum._types import AnyPath

# An install with only a compiler lacks the library's job. It can still drop the exact repeats of Parquet.
_NEED_JOBS = (
    "near",
    "shingle",
    "overlap",
    "keep_highest",
    "keep_lowest",
    "against_columns",
    "removed",
    "save_digests",
)


def deduplicate(
    source: AnyPath,
    destination: AnyPath,
    columns: str | Sequence[str] = (),
    *,
    threads: int | None = None,
    **options: Unpack[CorpusOptions],
) -> Deduplicated:
    """Copies a folder of Parquet or JSON Lines shards, less each row whose `columns` repeat another row's."""
    threads = min(len(os.sched_getaffinity(0)), 8) if threads is None else threads
    if threads < 1:
        raise InvalidArgumentError("threads must be at least 1")

    def run_all(function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        stop = threading.Event()
        with ThreadPoolExecutor(threads, initializer=setattr, initargs=(this_thread, "stop", stop)) as pool:
            try:
                return list(pool.map(lambda arguments: function(*arguments), calls))
            finally:
                stop.set()

    return run(run_all, source, destination, columns, options, threads)


def run(
    run_all: RunAll,
    source: AnyPath,
    destination: AnyPath,
    columns: str | Sequence[str],
    options: CorpusOptions,
    threads: int | None = None,
) -> Deduplicated:
    """`threads` is how many tasks run at once in this process, or None if they run elsewhere."""
    request = complete(columns, options) | {"source": source, "destination": destination}
    notes: list[str] = []
    with closing(Workers(run_all, request, threads)) as workers:
        if has_jobs or any(request.get(name) not in (None, []) for name in _NEED_JOBS):
            totals = _run_job(request, threads, workers, notes)
        else:
            totals = deduplicate_exactly(encoded(request), request["task_memory"], workers.answer, notes)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    if any(skipped := [totals[name] for name in ("links", "special_files", "second_names")]):
        logger.warning(
            "skipped %d symbolic links, %d special files and %d further names of files already seen", *skipped
        )
    test_files = {path: OverlapCounts(*counts) for path, counts in totals.pop("test_files").items()}
    return Deduplicated(files=workers.input_count, test_files=test_files, **totals)


def _run_job(request: dict[str, Any], threads: int | None, workers: Workers, notes: list[str]) -> Any:
    memory = request["task_memory"] * (threads or 1)
    job = jobs.deduplicate(job_options(**request, memory=memory, threads=threads))
    with closing(events_of(job, None)) as events:
        for kind, *details in events:
            if kind == "note":
                notes.append(details[0])
            elif kind == "question":
                question, reply = details
                try:
                    reply.give(workers.answer(question))
                except BaseException:
                    reply.give_up()
                    with suppress(Error):
                        list(events)  # which waits until the job has removed its work
                    raise
    return details[0]
