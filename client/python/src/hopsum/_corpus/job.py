"""Three rounds of tasks: hash each shard, find the first places in each partition, and write each shard."""

import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from hopsum._corpus import exchange
from hopsum._corpus.format import Format, Tally
from hopsum._corpus.json_lines import JsonLines, this_thread
from hopsum._corpus.parquet import Parquet
from hopsum._corpus.parquet.partitions import check_second_names, with_source_partitions
from hopsum._corpus.shards import Corpus, Shard, absolute, list_shards
from hopsum._errors import InvalidArgumentError
from hopsum._job import logger
from hopsum._native import OutputFolder, is_work_file, undo_unfinished
from hopsum._types import AnyPath, check_names

# Calls a function with each tuple of arguments. Gives the results in order, and leaves no call running.
RunAll: TypeAlias = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], list[Any]]

_MIN_TASK_MEMORY, _TASK_MEMORY = 64 << 20, 512 << 20


class CorpusOptions(TypedDict, total=False):
    against: AnyPath | Sequence[AnyPath]
    against_exclude: str | Sequence[str]
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    follow_links: bool | None
    bad_rows: Literal["fail", "keep", "drop"]
    task_memory: int


@dataclass(frozen=True)
class Deduplicated:
    """`rows` includes `repeats` and `keyless`, and not `bad_rows`.

    The counts are of the source alone, except those from `side_files` on, which are of what was skipped on either side.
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


def deduplicate(
    source: AnyPath,
    destination: AnyPath,
    columns: str | Sequence[str] = (),
    *,
    threads: int | None = None,
    **options: Unpack[CorpusOptions],
) -> Deduplicated:
    """Copies a folder of Parquet or JSON Lines shards, less each row whose `columns` equal an earlier row's."""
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


def _plan(corpus: Corpus, columns: list[str], options: CorpusOptions, threads: int) -> tuple[Format, list[Shard]]:
    """The format, and the other data as it is to be read."""
    others, inputs, shards = corpus.others, corpus.inputs, [*corpus.others, *corpus.inputs]
    memory, kinds = options.get("task_memory", _TASK_MEMORY), {shard.is_parquet(): shard.path for shard in shards}
    if len(kinds) > 1:
        for other in filter(Shard.is_digest_set, others):
            raise InvalidArgumentError(
                f"{other.path}: saved digests cannot be compared with Parquet; give against= the data itself"
            )
        advice = "see include=, exclude= and against_exclude="
        raise InvalidArgumentError(f"{kinds[True]} is Parquet and {kinds[False]} is not; {advice}")
    if False in kinds:
        for shard in filter(Shard.is_digest_set, inputs):
            raise InvalidArgumentError(f"{shard.path}: it holds saved digests; exclude= it, or give it as against=")
        return JsonLines(columns, options.get("bad_rows", "fail"), memory, max(1, threads // len(shards))), others
    check_second_names(inputs, corpus.input_names, columns)
    check_second_names(others, corpus.other_names, columns)
    others = others if columns else with_source_partitions(others, inputs)
    return Parquet(others, inputs, columns, memory), others


def _check_inputs(tallies: Sequence[Tally]) -> None:
    filled = [tally.absent_columns for tally in tallies if tally.rows]
    if not filled and any(tally.bad_rows for tally in tallies):
        raise InvalidArgumentError("no row is JSON")
    if filled and (absent := set.intersection(*filled)):
        raise InvalidArgumentError(f"no row has the column {min(absent)!r}")


def _check_compared(other: Shard, tally: Tally) -> None:
    """A test file that gave nothing to compare with would make the corpus look clean."""
    if tally.rows > tally.keyless:
        if left_out := tally.keyless + tally.bad_rows:
            warnings.warn(f"{other.path}: {left_out} of its rows have no key, so they are not compared", stacklevel=4)
        return
    if not tally.rows:
        cause = "none of its rows is JSON" if tally.bad_rows else "it is empty"
    elif tally.absent_columns:
        cause = f"none of its rows has the column {min(tally.absent_columns)!r}"
    else:
        cause = "none of its rows has a value to compare"
    raise InvalidArgumentError(f"{other.path}: {cause}; to leave it out, give against_exclude=")


def _check_is_empty(destination: Path) -> None:
    """A killed run leaves folders and work files, which do not count."""
    for path in destination.rglob("*"):
        if (path.is_symlink() or not path.is_dir()) and not is_work_file(bytes(path)):
            raise InvalidArgumentError(
                f"{destination}: it holds {path.relative_to(destination)}, and the copy goes to an empty folder"
            )


def _hash_shard(form: Format, shard: Shard, number: int, work: Path, capacity: int) -> tuple[list[Path], int, Tally]:
    tally = Tally()
    runs, entries = exchange.write_runs(form.digests(shard, work / f"notes-{number}", tally), number, work, capacity)
    shard.check_unchanged()
    return runs, entries, tally


def _write_shard(form: Format, shard: Shard, number: int, work: Path, firsts: Sequence[Path]) -> int:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        repeats = form.write(shard, work / f"notes-{number}", exchange.Firsts(firsts, number), Path(folder))
        shard.check_unchanged()
        with (copy := Path(folder, shard.path.name)).open("rb") as file:
            os.fdatasync(file.fileno())
        copy.replace(work / f"copy-{number}")
    return repeats


def run(
    run_all: RunAll,
    source: AnyPath,
    destination: AnyPath,
    columns: str | Sequence[str],
    options: CorpusOptions,
    threads: int = 1,
) -> Deduplicated:
    check_names(options, CorpusOptions)
    if options.get("bad_rows", "fail") not in ("fail", "keep", "drop"):
        raise InvalidArgumentError("bad_rows is 'fail', 'keep' or 'drop'")
    if options.get("task_memory", _TASK_MEMORY) < _MIN_TASK_MEMORY:
        raise InvalidArgumentError(f"task_memory is in bytes, and at least {_MIN_TASK_MEMORY}")
    capacity = options.get("task_memory", _TASK_MEMORY) // exchange.BYTES_PER_ENTRY
    target = absolute(destination).resolve()
    undo_unfinished(bytes(target))  # first, since it may lie within the source
    corpus = list_shards(source, options)
    inputs, skipped = corpus.inputs, corpus.skipped
    if any(counts := (skipped.links, skipped.special_files, skipped.second_names)):
        logger.warning(
            "skipped %d symbolic links, %d special files and %d further names of files already seen", *counts
        )
    names = sorted({columns} if isinstance(columns, str) else set(columns))
    form, others = _plan(corpus, names, options, threads)
    shards = list(enumerate([*others, *inputs]))

    _check_is_empty(target)
    paths, copy_names = [bytes(shard.path) for shard in inputs], [bytes(shard.name) for shard in inputs]
    with closing(OutputFolder(bytes(target), paths, copy_names)) as output:
        # A name of its own, which the tasks of a killed run cannot still be writing to.
        work = Path(tempfile.mkdtemp(dir=os.fsdecode(output.make_scratch())))
        hashed = run_all(_hash_shard, ((form, shard, number, work, capacity) for number, shard in shards))
        tallies = [tally for _, _, tally in hashed]
        own = tallies[len(others) :]
        _check_inputs(own)
        for other, tally in zip(others, tallies, strict=False):
            _check_compared(other, tally)
        for shard, tally in zip(inputs, own, strict=True):
            if tally.bad_rows > tally.rows:
                warnings.warn(f"{shard.path}: most of its rows are not JSON; choose shards with include=", stacklevel=3)
        runs = [path for paths, _, _ in hashed for path in paths]
        partitions = 1 + sum(entries for _, entries, _ in hashed) // capacity
        firsts = run_all(exchange.write_firsts, ((runs, each, partitions, work) for each in range(partitions)))
        repeats = run_all(
            _write_shard, ((form, shard, number, work, firsts) for number, shard in shards[len(others) :])
        )
        output.commit([bytes(work / f"copy-{number}") for number, _ in shards[len(others) :]])
    return Deduplicated(
        files=len(inputs),
        rows=sum(tally.rows for tally in own),
        repeats=sum(repeats),
        keyless=sum(tally.keyless for tally in own),
        bad_rows=sum(tally.bad_rows for tally in own),
        **skipped._asdict(),
    )
