"""`hopsum.deduplicate`, with its tasks on Ray."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import ray

from hopsum._errors import Error, require_native_module
from hopsum._types import AnyPath
from hopsum.ray._tasks import in_order

if TYPE_CHECKING:
    from hopsum._corpus import CorpusOptions, Deduplicated


@ray.remote(scheduling_strategy="SPREAD")
def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _run_all(function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
    started: list[Any] = []

    def start(arguments: tuple[Any, ...]) -> Any:
        started.append(_call.remote(function, *arguments))
        return started[-1]

    try:
        return list(in_order(map(start, calls)))
    except Exception:
        ray.wait(started, num_returns=len(started))  # they write into a folder that is about to be removed
        raise


def deduplicate_shards(
    source: AnyPath, destination: AnyPath, columns: str | Sequence[str] = (), **options: "Unpack[CorpusOptions]"
) -> "Deduplicated":
    """Writes what `hopsum.deduplicate` does. Both folders are on storage that all nodes share. It needs no daemon."""
    require_native_module()
    from hopsum._corpus.job import run  # pyarrow is slow to import, and workers that hash files do without it

    if not ray.is_initialized():
        raise Error("call ray.init() first")
    return run(_run_all, source, destination, columns, options)
