"""Pairs a model's names with a checkpoint's, given what the caller said of them."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from hopsum._weights.renaming import Renaming

Rename: TypeAlias = Mapping[str, str] | Callable[[str], str | None]
_Value = TypeVar("_Value")


class Pairing(NamedTuple):
    stored: dict[str, tuple[str, ...]]  # the tensors that make up each loaded one
    ambiguous: dict[str, str]  # with the reason
    absent: dict[str, list[str]]  # the names that were looked for in vain
    tieable: set[str]  # the absent names of which nothing is stored, so that only a tie can prove them
    unused: list[str]
    rules: dict[str, int]


class NameOptions:
    def __init__(
        self, rename: Rename | None, fused: Mapping[str, Sequence[str]] | None, ignore: str | Iterable[str] | None
    ) -> None:
        if rename is None or isinstance(rename, Mapping):
            self._new_parts = _by_parts(rename or {}, "rename", lambda part: isinstance(part, str), "strings")
            rename = self._replace_parts
        elif not callable(rename):
            raise TypeError("rename is a mapping or a function, from loaded names to stored ones")
        self._rename = rename
        self._fused = _by_parts(fused or {}, "fused", _is_list_of_names, "lists of strings")

        patterns = [ignore] if isinstance(ignore, str) else list(ignore or ())
        if not all(isinstance(pattern, str) for pattern in patterns):
            raise TypeError("ignore takes names or patterns, as strings")
        self._ignored = re.compile("|".join([*map(fnmatch.translate, patterns), "(?!)"]))
        self._ignored_names = set(patterns)

    def ignores(self, name: str) -> bool:
        return name in self._ignored_names or bool(self._ignored.match(name))

    def pair(self, loaded: Iterable[str], stored: Collection[str], recorded: Mapping[str, str]) -> Pairing:
        parts = {name: [name] if name in stored else self._unfused(name) for name in loaded}
        wanted = dict.fromkeys(part for each in parts.values() for part in each)
        active = {part for name, each in parts.items() if not self.ignores(name) for part in each}
        found = Renaming(wanted, wanted.keys() - active, stored, self._renamed, recorded)

        used = {name for name, _ in found.pairs.values()}
        rules = Counter(step for _, route in found.pairs.values() for step in route.steps)
        pairing = Pairing({}, {}, {}, set(), sorted(set(stored) - used), dict(rules))
        for name, each in parts.items():
            if reasons := [found.ambiguous[part] for part in each if part in found.ambiguous]:
                pairing.ambiguous[name] = reasons[0]
            elif absent := [self._renamed(part) for part in each if part not in found.pairs]:
                pairing.absent[name] = absent
                if len(absent) == len(each) and name not in stored:
                    pairing.tieable.add(name)
            else:
                pairing.stored[name] = tuple(found.pairs[part][0] for part in each)
        return pairing

    def _renamed(self, name: str) -> str:
        renamed = self._rename(name)
        if not isinstance(renamed, str | None):
            raise TypeError(f"rename gave {renamed!r} for {name!r}, and not a name")
        return name if renamed is None else renamed

    def _replace_parts(self, name: str) -> str:
        if (found := _find_key(name, self._new_parts)) is None:
            return name
        before, key, after = found
        return _join(before, self._new_parts[key], self._replace_parts(after))

    def _unfused(self, name: str) -> list[str]:
        if (found := _find_key(name, self._fused)) is None:
            return [name]
        before, key, after = found
        return [_join(before, part, after) for part in self._fused[key]]


def without_numbers(name: str) -> tuple[str, ...]:
    return tuple(re.split(r"\d+", name))


def _is_list_of_names(names: object) -> bool:
    return isinstance(names, list | tuple) and len(names) > 0 and all(isinstance(name, str) for name in names)


def _by_parts(
    table: Mapping[str, _Value], keyword: str, is_valid: Callable[[object], bool], values: str
) -> dict[str, _Value]:
    if not isinstance(table, Mapping) or not all(
        isinstance(key, str) and key.strip(".") and is_valid(value) for key, value in table.items()
    ):
        raise TypeError(f"{keyword} must map loaded names, or parts of them, to {values}")
    return {key.strip("."): value for key, value in table.items()}


def _find_key(name: str, keys: Collection[str]) -> tuple[str, str, str] | None:
    """The first and longest run of whole parts that is among the keys, and what comes before and after it."""
    parts = name.split(".") if keys else []
    for start in range(len(parts)):
        for end in range(len(parts), start, -1):
            if (key := ".".join(parts[start:end])) in keys:
                return ".".join(parts[:start]), key, ".".join(parts[end:])
    return None


def _join(*pieces: str) -> str:
    return ".".join(filter(None, (piece.strip(".") for piece in pieces)))
