"""Hashing with no daemon, on all of this process's cores and GPUs."""

import logging
import operator
import os
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol, Unpack

import hopsum._native as native
from hopsum._buffers import refuse_lone_item
from hopsum._errors import InvalidArgumentError, prefixed
from hopsum._tensor_digests import TensorDigests
from hopsum._tensors import Tensor, export_in_batches
from hopsum._types import AnyPath, Digest, FunctionOptions, UrlOptions, function_in, is_url, make_digest

if TYPE_CHECKING:
    import pyarrow as pa

_MAX_THREADS = 4096

# What `configure` last set, for the jobs, which have engines of their own.
configured: dict[str, object] = {"backend": "cpu"}


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def configure(*, backend: Literal["auto", "cpu", "gpu"] = "cpu", threads: int | None = None) -> None:
    """Sets what hashes data on the host from now on. Data on a GPU is always hashed there."""
    if threads is not None and not 1 <= threads <= _MAX_THREADS:
        raise InvalidArgumentError(f"threads must be from 1 to {_MAX_THREADS}")
    native.configure(str(backend), operator.index(threads or 0))
    configured.update(backend=str(backend), threads=threads)


def release() -> None:
    """Gives back the threads, pinned memory and GPU memory that hashing in this process has taken."""
    native.release()


def hash(data: Tensor, **function: Unpack[FunctionOptions]) -> Digest:
    """Hashes bytes, any other buffer, or a tensor. An array counts as its elements' bytes, in C order."""
    return make_digest(*native.hash(data, native.Function(function)))


def hash_file(path: AnyPath, **options: Unpack[UrlOptions]) -> Digest:
    """Hashes a file, a device, a pipe, or what an s3:// or https:// URL names. Holes are not read."""
    if is_url(path):
        from hopsum._urls import hash_url  # the jobs are slow to import

        return hash_url(path, options)
    chosen = native.Function(function_in(options))
    with open(os.fspath(path), "rb", buffering=0) as file, prefixed(os.fsdecode(path)):
        return make_digest(*native.hash_descriptor(file.fileno(), chosen))


def hash_many(items: Iterable[Tensor | str], **function: Unpack[FunctionOptions]) -> Generator[bytes, None, None]:
    """Lazily gives a digest for each item, in order. Text counts as its UTF-8."""
    refuse_lone_item(items, "items")
    return _digests_of(iter(items), native.Function(function))


def _digests_of(items: Iterator[Tensor | str], function: native.Function) -> Generator[bytes, None, None]:
    count = 0
    while True:
        digests: list[bytes] = []
        try:
            native.hash_next_items(items, function, digests)
        except Exception as error:
            error.add_note(f"hopsum was reading item {count + len(digests)}")
            yield from digests
            raise
        if not digests:
            return
        count += len(digests)
        yield from digests


def hash_column(
    column: "ArrowArray | ArrowStream | pa.Array[Any] | pa.ChunkedArray[Any]", **function: Unpack[FunctionOptions]
) -> "pa.FixedSizeBinaryArray":
    """Gives a digest for each row of a pyarrow, Polars or pandas column of strings or binary. Nulls stay null."""
    return column_digests(column, function, on_one_core=False)


def column_digests(column: object, options: FunctionOptions, on_one_core: bool) -> "pa.FixedSizeBinaryArray":
    import pyarrow as pa

    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(column, pandas.Index | pandas.api.extensions.ExtensionArray):
        column = pandas.Series(column)
    # It would pass for binary.
    if polars and isinstance(column, polars.Series) and column.dtype == polars.Object:
        raise TypeError("a column of Python objects holds addresses, not data")
    function = native.Function(options)
    rows, validity, digests = native.hash_column(column, function, on_one_core)
    buffers: Any = [None if validity is None else pa.py_buffer(validity), pa.py_buffer(digests)]
    return pa.Array.from_buffers(pa.binary(function.length), rows, buffers)  # type: ignore[return-value]


def hash_tensors(
    tensors: Mapping[str, Tensor], *, group: object = None, **function: Unpack[FunctionOptions]
) -> TensorDigests:
    """Gives each tensor's digest: that of its elements' bytes in C order, without its shape or type.

    One on a GPU is hashed there, after the work that is queued on its library's current stream.

    With `group`, a process group of torch.distributed, all its ranks must make the call. A DTensor that is sharded
    along its first axis then gets the digest of the whole tensor, which is not gathered.
    """
    if group is not None:
        from hopsum._sharded_digests import hash_across_ranks

        return hash_across_ranks(tensors, group, function)
    require_mapping(tensors)
    batch, digests = native.TensorBatch(native.Function(function)), TensorDigests()
    try:
        export_in_batches(tensors, batch.add, lambda: count_hashed(digests, *batch.finish(digests)))
    finally:
        batch.abandon()  # a traceback would keep it, and it may still be reading
    return digests


def require_mapping(tensors: object) -> None:
    if not hasattr(tensors, "items"):
        raise TypeError(f"expected a mapping of names to tensors, such as a state_dict(), not {type(tensors).__name__}")


def native_path(path: AnyPath) -> bytes:
    if b"\0" in (name := os.fsencode(path)):
        raise InvalidArgumentError("a path cannot hold a zero byte")
    return name


def hash_checkpoint(path: AnyPath, **options: Unpack[UrlOptions]) -> TensorDigests:
    """`hash_tensors` of a safetensors file, or of a sharded checkpoint's index or folder, without loading it."""
    if is_url(path):
        from hopsum._urls import hash_checkpoint_at

        return hash_checkpoint_at(path, options)
    digests = TensorDigests()
    size, usage, note = native.hash_checkpoint(native_path(path), native.Function(function_in(options)), digests)
    count_hashed(digests, size, usage)
    if note:
        logging.getLogger("hopsum").warning("%s", note.decode(errors="backslashreplace"))
    return digests


def count_hashed(digests: TensorDigests, size: int, usage: dict[str, int]) -> None:
    digests.size += size
    for backend, count in usage.items():
        digests.usage[backend] = digests.usage.get(backend, 0) + count
