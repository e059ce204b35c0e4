"""What hashing in this process and hashing on a daemon have in common. It must stay quick to import."""

import os
from collections.abc import Iterable
from typing import TypeAlias, TypedDict

AnyPath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class FunctionOptions(TypedDict, total=False):
    algorithm: str
    length: int | None
    customization: bytes | str
    domain: int | None


class UrlOptions(FunctionOptions, total=False):
    """For the calls whose one name may be a URL."""

    allow_url: str | Iterable[str] | None
    no_sign_request: bool
    patience: float | None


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


def function_in(options: UrlOptions) -> FunctionOptions:
    """The options less those that only a URL needs. Any unknown one stays, to be refused."""
    function = options.copy()
    if function:  # hashing a small file takes only microseconds
        for name in UrlOptions.__optional_keys__ - FunctionOptions.__optional_keys__:
            function.pop(name, None)  # type: ignore[misc]
    return function


def is_url(name: AnyPath) -> bool:
    return os.fsdecode(name)[:8].lower().startswith(("s3://", "http://", "https://"))


def check_names(options: object, known: type) -> None:
    """Python does not enforce `Unpack`, and a misspelt option must not pass for its default."""
    assert isinstance(options, dict)
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(f"there is no option {name!r}; the options are {', '.join(known.__annotations__)}")
