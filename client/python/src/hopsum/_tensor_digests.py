"""The digests of a model's tensors, and how two sets of them differ."""

from collections.abc import Mapping
from typing import NamedTuple

_NAMES_SHOWN = 10


class TensorDigests(dict[str, bytes]):
    """A digest for each name. It compares as a plain `dict`."""

    size: int
    """The bytes that were hashed, with tied weights counted once."""
    usage: dict[str, int]
    """As for a `Digest`."""

    def __init__(self, *arguments: Mapping[str, bytes]) -> None:
        super().__init__(*arguments)
        self.size, self.usage = 0, {}


class TensorDifferences(NamedTuple):
    """Sorted names. It is false if there are none."""

    changed: list[str]
    missing: list[str]
    extra: list[str]

    def __bool__(self) -> bool:
        return any(self)

    def __str__(self) -> str:
        lines = [
            f"{len(names)} {kind}: {', '.join(map(repr, names[:_NAMES_SHOWN]))}{', ...' * (len(names) > _NAMES_SHOWN)}"
            for kind, names in self._asdict().items()
            if names
        ]
        return "\n".join(lines) or "no differences"


def compare_tensors(actual: Mapping[str, bytes], expected: Mapping[str, bytes]) -> TensorDifferences:
    """The names whose digests differ, those that only `expected` has, and those that only `actual` has."""
    for digests in actual, expected:
        for name, digest in digests.items():
            if not isinstance(digest, bytes):
                raise TypeError(f"{name!r}: expected a digest, as from hash_tensors, not {type(digest).__name__}")
    return TensorDifferences(
        changed=sorted(name for name in actual.keys() & expected.keys() if actual[name] != expected[name]),
        missing=sorted(expected.keys() - actual.keys()),
        extra=sorted(actual.keys() - expected.keys()),
    )
