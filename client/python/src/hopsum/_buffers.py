"""Turns what callers have into plain runs of bytes."""

import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from typing_extensions import Buffer

    class _Array(Protocol):
        """NumPy declares its arrays to be buffers only from Python 3.12."""

        @property
        def __array_interface__(self) -> Any: ...

    Data: TypeAlias = Buffer | _Array
else:
    Data = Any

PIECE_SIZE = 1 << 20


def bytes_of(data: Data) -> memoryview:
    """A flat view in C order, which is a copy only if `data` does not already lie that way."""
    if isinstance(data, str):
        raise TypeError("encode text before hashing it; for a file's name, use hash_file")
    view = memoryview(data)  # type: ignore[arg-type]
    # Field names lie between colons. Z is complex before a type of number, and otherwise a pointer to wide text.
    if view.format != "B" and re.search("[OPz&]|Z(?![efdg])", re.sub(":[^:]*:", "", view.format)):
        raise TypeError("an array of Python objects or pointers holds addresses, not data")
    if view.nbytes != math.prod(view.shape or ()) * view.itemsize:  # CuPy's count their elements
        raise TypeError("its buffer misstates its size; hash a NumPy copy")
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def pieces_of(view: memoryview) -> Iterator[memoryview]:
    for start in range(0, len(view), PIECE_SIZE):
        yield view[start : start + PIECE_SIZE]


def refuse_lone_item(items: object, wanted: str) -> None:
    """Text and bytes are iterable too, but never what the caller meant."""
    if isinstance(items, str | bytes | bytearray | memoryview):
        raise TypeError(f"expected an iterable of {wanted}, not one {type(items).__name__}")
