"""The rounds of tasks, one for each shard, that read and write a corpus for the library's job."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from hopsum._corpus.library_tasks import LibraryTasks
from hopsum._corpus.notes import Reading, forget_tests
from hopsum._corpus.shards import Names, Shard, all_names
from hopsum._errors import InvalidArgumentError, NotFoundError
from hopsum._native import is_work_file

# Calls a function with each tuple of arguments. Gives the results in order, and leaves no call running.
RunAll: TypeAlias = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], list[Any]]

_TEXT_SUFFIXES = ".json", ".jsonl", ".ndjson", ".gz", ".zst"


def _check_is_empty(destination: Path) -> None:
    """A killed run leaves folders and work files, which do not count."""
    for path in destination.rglob("*"):
        if (path.is_symlink() or not path.is_dir()) and not is_work_file(bytes(path)):
            raise InvalidArgumentError(
                f"{destination}: it holds {path.relative_to(destination)}, and the copy goes to an empty folder"
            )


@contextmanager
def _appearing_whole(path: str) -> Iterator[Path]:
    """Gives a name to write under, since Ray may run a task twice."""
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
        yield (part := Path(folder, "part"))
        part.replace(path)


def _fetch_shard(tasks: LibraryTasks, shard: Shard, fetched: str) -> Shard:
    with _appearing_whole(fetched) as part:
        tasks.fetch_parquet(shard, part)
    return replace(shard, is_parquet=True, fetched=fetched) if os.path.getsize(fetched) else shard


def _read_shard(form: Any, shard: Shard, reading: Reading, wanted: str | None, notes: str) -> None:
    with _appearing_whole(notes) as part:
        form.read(shard, reading, wanted, part)


def _copy_shard(form: Any, shard: Shard, dropped: str, copy: str) -> None:
    with _appearing_whole(copy) as part:
        form.copy(shard, dropped, part)


class Workers:
    """Answers the questions that native/python_workers.h describes."""

    def __init__(self, run_all: RunAll, request: dict[str, Any], threads: int | None) -> None:
        self._run_all, self._request, self._threads = run_all, request, threads
        self._shards: dict[str, Shard] = {}  # by the job's name for each
        self._names, self._has_saved_digests = Names([], []), False
        self._formats: dict[bool, Any] = {}  # by whether it is Parquet
        self._test_notes: list[str] = []
        self.input_count = 0

    def answer(self, question: tuple[Any, ...]) -> bool:
        kind, *details = question
        return bool(getattr(self, f"_{kind}")(*details))

    def close(self) -> None:
        forget_tests()

    def _listed(self, files: Sequence[tuple[str, str, bytes]], first_input: int, has_saved_digests: bool) -> None:
        self.input_count, self._has_saved_digests = len(files) - first_input, has_saved_digests
        if not self.input_count:
            raise NotFoundError(f"{os.fsdecode(self._request['source'])}: no file was found")
        _check_is_empty(Path(os.fsdecode(self._request["destination"])).absolute())
        self._shards = {file[0]: Shard.of(*file, place < first_input) for place, file in enumerate(files)}
        if any(shard.is_parquet for shard in self._shards.values()):
            self._names = all_names(self._request)  # now, since the destination may lie within the source

    def _take_on(self, scratch: str) -> bool:
        request, threads = self._request, max(1, (self._threads or 1) // self.input_count)
        self._formats[False] = LibraryTasks(request, threads)
        self._fetch_parquet(scratch)
        shards = [*self._shards.values()]
        kinds = {shard.is_parquet: shard.path for shard in shards if not shard.is_other_data}
        if len(kinds) > 1:
            raise InvalidArgumentError(f"{kinds[True]} is Parquet and {kinds[False]} is not; see include= and exclude=")
        parquet = [shard for shard in shards if shard.is_parquet]
        if parquet:
            from hopsum._corpus.parquet import Parquet  # pyarrow is slow to import

            as_json = len(parquet) < len(shards) or self._has_saved_digests or request.get("save_digests") is not None
            self._formats[True] = Parquet(parquet, self._names, request, as_json)
        return bool(parquet) or self._threads is None  # on one machine, the job needs no help with JSON Lines

    def _fetch_parquet(self, scratch: str) -> None:
        """Parquet is read out of order and more than once, so a shard at a URL is downloaded."""
        urls = [url for url, shard in self._shards.items() if shard.is_remote() and not url.endswith(_TEXT_SUFFIXES)]
        calls = ((*self._with_format(url), f"{scratch}/fetched-{number}") for number, url in enumerate(urls))
        self._shards.update(zip(urls, self._run_all(_fetch_shard, calls), strict=True))

    def _read(self, how: dict[str, Any], tasks: Sequence[tuple[str, str | None, str]]) -> None:
        reading = Reading(how, tuple(self._test_notes) if how["needs_tests"] else ())
        self._run_all(_read_shard, ((*self._with_format(path), reading, *files) for path, *files in tasks))
        self._test_notes += [notes for path, _, notes in tasks if self._shards[path].is_other_data]

    def _copy(self, tasks: Sequence[tuple[str, str, str]]) -> None:
        self._run_all(_copy_shard, ((*self._with_format(path), *files) for path, *files in tasks))

    def _with_format(self, path: str) -> tuple[Any, Shard]:
        return self._formats[self._shards[path].is_parquet], self._shards[path]
