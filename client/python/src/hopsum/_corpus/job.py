"""Three rounds of tasks: hash each shard, find the first places in each partition, and write each shard."""

import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from hopsum._corpus import exchange
from hopsum._corpus.format import Format, Tally
from hopsum._corpus.json_lines import JsonLines
from hopsum._corpus.parquet import Parquet
from hopsum._corpus.shards import WORK_PREFIX, Shard, close_as_much_as, list_shards
from hopsum._errors import InvalidArgumentError
from hopsum._types import AnyPath, check_names

# Calls a function with each tuple of arguments. Gives the results in order, and leaves no call running.
RunAll: TypeAlias = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], list[Any]]

_MIN_TASK_MEMORY, _TASK_MEMORY = 64 << 20, 512 << 20


class CorpusOptions(TypedDict, total=False):
    against: AnyPath | Sequence[AnyPath]
    include: str
    follow_links: bool
    bad_rows: Literal["fail", "keep", "drop"]
    task_memory: int


@dataclass(frozen=True)
class Deduplicated:
    """Counts of the source alone. `rows` includes `repeats` and `keyless`, and not `bad_rows`."""

    files: int
    rows: int
    repeats: int
    keyless: int
    bad_rows: int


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
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda arguments: function(*arguments), calls))

    return run(run_all, source, destination, columns, options, threads)


def _path(path: AnyPath) -> Path:
    return Path(os.fsdecode(path)).absolute()


def _list(source: Path, options: CorpusOptions) -> tuple[dict[Path, list[Shard]], list[Shard]]:
    """The other data by the paths given, and the inputs. A file that lies within both goes to the inner path."""
    shards_of = partial(
        list_shards, include=options.get("include", "*"), follow_links=bool(options.get("follow_links"))
    )
    against = options.get("against", ())
    inputs, others = shards_of(source), {}
    for path in map(_path, [against] if isinstance(against, str | bytes | os.PathLike) else against):
        found = shards_of(path)
        if path.resolve().is_relative_to(source.resolve()):
            inner = {shard.version for shard in found}
            inputs = [shard for shard in inputs if shard.version not in inner]
        elif source.resolve().is_relative_to(path.resolve()):
            inner = {shard.version for shard in inputs}
            found = [shard for shard in found if shard.version not in inner]
        others[path] = found
    if not inputs:
        raise InvalidArgumentError(f"{source}: it cannot be held against itself")
    return others, inputs


def _format_of(
    shards: Sequence[Shard], inputs: Sequence[Shard], columns: list[str], options: CorpusOptions, threads: int
) -> Format:
    memory, kinds = options.get("task_memory", _TASK_MEMORY), {shard.is_parquet(): shard.path for shard in shards}
    if len(kinds) > 1:
        raise InvalidArgumentError(f"{kinds[True]} is Parquet and {kinds[False]} is not; choose with include=")
    return (
        Parquet(inputs, columns, memory)
        if True in kinds
        else JsonLines(columns, options.get("bad_rows", "fail"), memory, threads)
    )


def _check_tallies(tallies: Sequence[Tally], where: str) -> None:
    filled = [tally.absent_columns for tally in tallies if tally.rows]
    if not filled and any(tally.bad_rows for tally in tallies):
        raise InvalidArgumentError(f"no row{where} is JSON")
    if filled and (absent := set.intersection(*filled)):
        raise InvalidArgumentError(f"no row{where} has the column {min(absent)!r}")


@contextmanager
def _work_folder(destination: Path) -> Iterator[Path]:
    """A private folder within the destination, whose `out` moves up at the end. After an error nothing is left."""
    is_new = not destination.exists()
    destination.mkdir(parents=True, exist_ok=True)
    if (entry := next(destination.iterdir(), None)) is not None:
        advice = "; unless a run is still writing it, delete all that is there" * entry.name.startswith(WORK_PREFIX)
        raise InvalidArgumentError(
            f"{destination}: it holds {entry.name}, and the copy goes to an empty folder{advice}"
        )
    work = Path(tempfile.mkdtemp(prefix=WORK_PREFIX, dir=destination))
    try:
        yield work
        for entry in list((work / "out").iterdir()):
            entry.rename(destination / entry.name)
    finally:
        shutil.rmtree(work, ignore_errors=True)
        if is_new and not any(destination.iterdir()):
            destination.rmdir()


def _hash_shard(form: Format, shard: Shard, number: int, work: Path, capacity: int) -> tuple[list[Path], int, Tally]:
    tally = Tally()
    runs, entries = exchange.write_runs(form.digests(shard, work / f"notes-{number}", tally), number, work, capacity)
    shard.check_unchanged()
    return runs, entries, tally


def _write_shard(form: Format, shard: Shard, number: int, work: Path, firsts: Sequence[Path]) -> int:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        repeats = form.write(shard, work / f"notes-{number}", exchange.Firsts(firsts, number), Path(folder))
        shard.check_unchanged()
        copy, name = Path(folder, shard.path.name), work / "out" / shard.name
        close_as_much_as(shard.path, copy, work)
        with copy.open("rb") as file:
            os.fdatasync(file.fileno())
        name.parent.mkdir(parents=True, exist_ok=True)
        copy.replace(name)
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
    against, inputs = _list(_path(source), options)
    others = [shard for found in against.values() for shard in found]
    shards = list(enumerate([*others, *inputs]))
    names = sorted({columns} if isinstance(columns, str) else set(columns))
    form = _format_of([*others, *inputs], inputs, names, options, max(1, threads // len(shards)))

    with _work_folder(_path(destination).resolve()) as work:
        hashed = run_all(_hash_shard, ((form, shard, number, work, capacity) for number, shard in shards))
        tallies = [tally for _, _, tally in hashed]
        own = tallies[len(others) :]
        _check_tallies(own, "")
        rest = iter(tallies)
        for path, found in against.items():
            _check_tallies(list(islice(rest, len(found))), f" of {path}")
        for shard, tally in zip([*others, *inputs], tallies, strict=True):
            if tally.bad_rows > tally.rows:
                warnings.warn(f"{shard.path}: most of its rows are not JSON; choose shards with include=", stacklevel=3)
        runs = [path for paths, _, _ in hashed for path in paths]
        partitions = 1 + sum(entries for _, entries, _ in hashed) // capacity
        firsts = run_all(exchange.write_firsts, ((runs, each, partitions, work) for each in range(partitions)))
        repeats = run_all(
            _write_shard, ((form, shard, number, work, firsts) for number, shard in shards[len(others) :])
        )
    return Deduplicated(
        files=len(inputs),
        rows=sum(tally.rows for tally in own),
        repeats=sum(repeats),
        keyless=sum(tally.keyless for tally in own),
        bad_rows=sum(tally.bad_rows for tally in own),
    )
