"""The keywords of a deduplication. The library checks their values."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from hopsum._errors import InvalidArgumentError
from hopsum._types import AnyPath, check_names

_MIN_TASK_MEMORY, _TASK_MEMORY = 64 << 20, 512 << 20
_TAKE_SEVERAL = "against", "against_columns", "against_exclude", "include", "exclude"


class CorpusOptions(TypedDict, total=False):
    near: float | None
    shingle: int | None
    overlap: int | None
    keep_highest: str | None
    keep_lowest: str | None
    against: AnyPath | Sequence[AnyPath]
    against_columns: str | Sequence[str]
    against_exclude: str | Sequence[str]
    removed: AnyPath | None
    save_digests: AnyPath | None
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    follow_links: bool | None
    bad_rows: Literal["fail", "keep", "drop"]
    task_memory: int
    no_sign_request: bool


def _as_list(values: Any) -> list[Any]:
    """Takes None, one value or several."""
    return [values] if isinstance(values, str | bytes) or hasattr(values, "__fspath__") else list(values or ())


def complete(columns: str | Sequence[str], options: CorpusOptions) -> dict[str, Any]:
    """With `columns`, the defaults, and a list for each keyword that takes one value or several."""
    check_names(options, CorpusOptions)
    request: dict[str, Any] = {"bad_rows": "fail", "task_memory": _TASK_MEMORY, **options}
    request |= {name: _as_list(request.get(name)) for name in _TAKE_SEVERAL}
    request["columns"] = sorted(set(_as_list(columns)))
    if request["bad_rows"] not in ("fail", "keep", "drop"):
        raise InvalidArgumentError("bad_rows is 'fail', 'keep' or 'drop'")
    if request["task_memory"] < _MIN_TASK_MEMORY:
        raise InvalidArgumentError(f"task_memory is in bytes, and at least {_MIN_TASK_MEMORY}")
    if options.get("against") is not None and not request["against"]:
        raise InvalidArgumentError("against is empty, so there is nothing to compare against")
    return request


def encoded(request: Mapping[str, Any]) -> dict[str, Any]:
    """For hopsum._native, which takes each name and pattern in a list of bytes."""
    paths = {name: [*map(os.fsencode, _as_list(request[name]))] for name in ("source", "destination", *_TAKE_SEVERAL)}
    columns = [column.encode() for column in request["columns"]]
    return paths | {"columns": columns, "follow_links": request.get("follow_links")}
