from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias, Unpack, final

from hopsum._buffers import Data
from hopsum._dtensors import Box
from hopsum._tensors import Tensor
from hopsum._types import FunctionOptions

_Usage: TypeAlias = dict[str, int]

@final
class Hash:
    """One message in pieces, as in hashlib. Made by `hopsum.new`."""

    @property
    def name(self) -> str: ...
    @property
    def digest_size(self) -> int: ...
    @property
    def block_size(self) -> int: ...
    def update(self, data: Tensor) -> None: ...
    def digest(self, length: int | None = None) -> bytes: ...
    def hexdigest(self, length: int | None = None) -> str: ...
    def copy(self) -> Self: ...

def new(
    data: Tensor = b"", *, key: Data | None = None, usedforsecurity: bool = True, **function: Unpack[FunctionOptions]
) -> Hash:
    """An object like those of hashlib, in constant memory. With `key`, it is HopMAC or Koala."""

@final
class Function:
    def __init__(self, options: FunctionOptions, /) -> None: ...
    @property
    def length(self) -> int: ...

@final
class TensorBatch:
    def __init__(self, function: Function, /) -> None: ...
    def add(self, name: str, tensor: object) -> None: ...
    def abandon(self) -> None: ...
    def finish(self, into: dict[str, bytes], /) -> tuple[int, _Usage]: ...

@final
class Slice:
    """Stored bytes, as a loader would leave them in memory."""

    @property
    def size(self) -> int: ...
    @property
    def has_overflowed(self) -> bool:
        """Whether the cast made a finite value infinite, of those that have been read."""

@final
class Checkpoint:
    def __init__(self, path: bytes, /) -> None: ...
    def note(self) -> bytes: ...
    def forms(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """Each tensor's type, as its header names it, and its shape. They come in the order of their bytes."""
    def slice(self, boxes: list[tuple[str, Box]], type: str | None) -> Slice:
        """A box of each named tensor, one after another. With a `type`, their values are cast to it."""
    def check_unchanged(self) -> None: ...

@final
class ManifestWalk:
    """The files that `hopsum -r` takes from a folder, whose path must be free of links."""

    def __init__(self, folder: bytes, follow_links: bool | None, manifest: bytes) -> None: ...
    def next_files(self) -> list[tuple[bytes, bytes, int]]:
        """Each file's name within the folder, its real path and its size. The list is empty at the end."""

@final
class ManifestFile:
    """Nothing is left of it unless it is committed before it is closed."""

    def __init__(self, path: bytes, overwrite: bool, folder: bytes, length: int, /) -> None: ...
    def add(self, name: bytes, digest: bytes, /) -> None: ...
    def commit(self) -> None: ...
    def close(self) -> None: ...

def all_corpus_names(request: dict[str, Any], /) -> list[tuple[str, str]]:
    """Each file and link that the walks meet, as the walk's folder and a path within it."""

def deduplicate_exactly(
    request: dict[str, Any], memory: int, answer: Callable[[Any], bool], notes: list[str], /
) -> dict[str, Any]: ...
def check_unchanged(descriptor: int, version: bytes, /) -> None: ...
def is_url(name: bytes, /) -> bool: ...
def is_work_file(path: bytes, /) -> bool: ...
def hash(data: Tensor, function: Function) -> tuple[bytes, int, _Usage]: ...
def hash_descriptor(descriptor: int, function: Function, /) -> tuple[bytes, int, _Usage]: ...
def hash_next_items(items: Iterator[Tensor | str], function: Function, into: list[bytes], /) -> None: ...
def hash_checkpoint(path: bytes, function: Function, into: dict[str, bytes], /) -> tuple[int, _Usage, bytes]: ...
def hash_column(column: object, function: Function, on_one_core: bool) -> tuple[int, bytes | None, bytes]: ...
def hash_slices(slices: list[Slice], /) -> list[bytes]: ...
def compare_slices(pairs: list[tuple[object, Slice]], /) -> list[tuple[int, int]]:
    """For each exported tensor, how many leaves differ from its slice's, and the first byte that does."""

def read_saved_list(
    path: bytes, zero_terminated: bool, function: FunctionOptions, /
) -> tuple[str, list[tuple[bytes, bytes]]]:
    """The function's tag, and each line's tensor and digest."""

def describe_array(array: object, /) -> tuple[int, int, tuple[int, ...], tuple[int, ...], int, bool]:
    """A buffer's or a capsule's type (as DLPack's code and bits), shape, strides, address, and if it is on a GPU."""

def summarize_shards(shards: list[tuple[object, int]], function: Function, /) -> tuple[list[bytes], int, _Usage]:
    """Takes exported tensors, each with the offset at which it starts in its message."""

def join_summaries(shards: list[tuple[int, bytes]], function: Function, /) -> bytes:
    """The digest of a message, from the size and the summary of each of its shards in order."""

def configure(backend: str, threads: int, /) -> None: ...
def release() -> None: ...
