"""What hashing in this process and hashing on a daemon have in common. It must stay quick to import."""

import os
from typing import TypeAlias, TypedDict

AnyPath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class FunctionOptions(TypedDict, total=False):
    algorithm: str
    length: int | None
    customization: bytes | str
    domain: int | None


class Digest(bytes):
    """A digest's bytes, which also say how they came about."""

    size: int
    """The length of the message."""
    usage: dict[str, int]
    """The bytes that each back end hashed: "cpu", "gpu0" and so on, "zeros" for holes, "supplied" for ready leaves."""


def make_digest(value: bytes, size: int, usage: dict[str, int]) -> Digest:
    digest = Digest(value)
    digest.size, digest.usage = size, usage
    return digest


def check_names(options: object, known: type) -> None:
    """Python does not enforce `Unpack`, and a misspelt option must not pass for its default."""
    assert isinstance(options, dict)
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(f"there is no option {name!r}; the options are {', '.join(known.__annotations__)}")
