"""The asyncio form of the client.

It runs the blocking client on threads. That keeps reading files, packing and copying off the event loop, and it keeps
the daemon's own errors, which grpc.aio can replace with INTERNAL when a call ends during a write.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import aclosing, contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, overload

from hopsum import _client, _leaves
from hopsum._batches import Packer
from hopsum._buffers import PIECE_SIZE, Data, bytes_of, refuse_lone_item
from hopsum._cancellation import Scope, cancellable
from hopsum._daemon import DaemonOptions
from hopsum._endpoint import Addresses, ConnectOptions
from hopsum._errors import Error
from hopsum._folders import Entry, FolderOptions, WalkOptions, walk
from hopsum._function import Function
from hopsum._responses import Progress
from hopsum._types import AnyPath, Digest, FunctionOptions
from hopsum.v1 import hash_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

    from hopsum._arrow import AnyColumn

__all__ = ["Client", "FileMap", "Hasher", "Opening", "connect", "local"]

_T = TypeVar("_T")

# More calls than this, as from a large `gather`, wait for their turn.
_POOL_THREADS = 32
_ITEMS_PER_HANDOVER = 4096


def connect(address: Addresses = None, **options: Unpack[ConnectOptions]) -> "Opening":
    """`hopsum.connect`, for `await` or `async with`."""
    return Opening(lambda: _client.connect(address, **options))


def local(**options: Unpack[DaemonOptions]) -> "Opening":
    """`hopsum.local`, for `await` or `async with`."""
    return Opening(lambda: _client.local(**options))


class Opening:
    """A client that is yet to connect."""

    def __init__(self, open_client: Callable[[], _client.Client]) -> None:
        self._open_client = open_client

    def __await__(self) -> Generator[Any, None, "Client"]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> "Client":
        self._client = Client(await _run(None, self._open_client))
        return self._client

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()


class Client:
    """Has the methods of `hopsum.Client` as coroutines. Cancelling one cancels its call.

    Wherever that takes an iterable, this also takes an asynchronous one. A plain one is read on another thread.
    """

    def __init__(self, blocking: _client.Client) -> None:
        self.address, self.addresses = blocking.address, blocking.addresses
        self._blocking = blocking
        self._pool: Executor | None = ThreadPoolExecutor(_POOL_THREADS, "hopsum")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(wait=False)
        await asyncio.shield(asyncio.to_thread(self._blocking.close))

    async def info(self) -> pb.GetInfoResponse:
        return await _run(self._pool, self._blocking.info)

    async def hash(self, data: Data, **function: Unpack[FunctionOptions]) -> Digest:
        return await _run(self._pool, lambda: self._blocking.hash(data, **function))

    async def hash_stream(
        self, chunks: AsyncIterable[Data] | Iterable[Data] | _client.Readable, **function: Unpack[FunctionOptions]
    ) -> Digest:
        source = _blocking_form(chunks)
        return await _run_apart(lambda: self._blocking.hash_stream(source, **function))

    async def hash_file(self, path: AnyPath, **function: Unpack[FunctionOptions]) -> Digest:
        return await _run(self._pool, lambda: self._blocking.hash_file(path, **function))

    async def hash_path(
        self, path: AnyPath, *, progress: Progress | None = None, **function: Unpack[FunctionOptions]
    ) -> Digest:
        """`progress` is called on the event loop."""
        loop = asyncio.get_running_loop()

        def report(done: int, total: int) -> None:
            assert progress
            loop.call_soon_threadsafe(progress, done, total)

        return await _run(self._pool, lambda: self._blocking.hash_path(path, progress=progress and report, **function))

    @overload
    async def hash_paths(
        self,
        paths: AsyncIterable[AnyPath] | Iterable[AnyPath],
        *,
        return_exceptions: Literal[False] = ...,
        **function: Unpack[FunctionOptions],
    ) -> list[Digest]: ...

    @overload
    async def hash_paths(
        self,
        paths: AsyncIterable[AnyPath] | Iterable[AnyPath],
        *,
        return_exceptions: bool,
        **function: Unpack[FunctionOptions],
    ) -> list[Digest | Error]: ...

    async def hash_paths(
        self,
        paths: AsyncIterable[AnyPath] | Iterable[AnyPath],
        *,
        return_exceptions: bool = False,
        **function: Unpack[FunctionOptions],
    ) -> list[Digest] | list[Digest | Error]:
        names = [path async for path in paths] if isinstance(paths, AsyncIterable) else paths
        return await _run(
            self._pool, lambda: self._blocking.hash_paths(names, return_exceptions=return_exceptions, **function)
        )

    async def hash_many(
        self, items: AsyncIterable[Data | str] | Iterable[Data | str], **function: Unpack[FunctionOptions]
    ) -> AsyncGenerator[bytes, None]:
        refuse_lone_item(items, "items")
        packer = Packer(Function(**function))
        runs = self._blocking._hash_steps(packer.steps(_blocking_form(items)), packer)
        async with aclosing(_asynchronous_form(runs)) as answered:
            async for run in answered:
                for digest in packer.split(run):
                    yield digest

    async def walk(self, folder: AnyPath, **options: Unpack[WalkOptions]) -> AsyncGenerator[Entry, None]:
        async with aclosing(_asynchronous_form(walk(self._blocking._fleet, folder, options))) as runs:
            async for run in runs:
                for entry in run:
                    yield entry

    async def hash_tree(self, folder: AnyPath, **options: Unpack[FolderOptions]) -> Digest:
        return await _run(self._pool, lambda: self._blocking.hash_tree(folder, **options))

    def map_path(self, path: AnyPath, **function: Unpack[FunctionOptions]) -> "FileMap":
        return FileMap(self._blocking.map_path(path, **function))

    async def hash_column(self, column: "AnyColumn", **function: Unpack[FunctionOptions]) -> "pa.FixedSizeBinaryArray":
        return await _run(self._pool, lambda: self._blocking.hash_column(column, **function))

    async def find_duplicates(
        self,
        items: "AsyncIterable[Data | str] | Iterable[Data | str] | AnyColumn",
        **function: Unpack[FunctionOptions],
    ) -> list[list[int]]:
        source = _blocking_form(items)
        return await _run_apart(lambda: self._blocking.find_duplicates(source, **function))

    async def group_digests(self, digests: AsyncIterable[bytes] | Iterable[bytes]) -> list[list[int]]:
        source = _blocking_form(digests)
        return await _run_apart(lambda: self._blocking.group_digests(source))

    def new(self, **function: Unpack[FunctionOptions]) -> "Hasher":
        return Hasher(self, self._blocking.new(**function))


class FileMap:
    """`hopsum.FileMap`, for `async for`."""

    def __init__(self, blocking: _leaves.FileMap) -> None:
        self._blocking = blocking
        self._runs = _asynchronous_form(blocking)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _leaves.Leaves:
        return await anext(self._runs)

    async def aclose(self) -> None:
        await self._runs.aclose()

    @property
    def digest(self) -> Digest:
        return self._blocking.digest


class Hasher:
    """`hopsum.Hasher`, with coroutines for the methods that may call the daemon."""

    def __init__(self, client: Client, blocking: _client.Hasher) -> None:
        self.name, self.digest_size, self.block_size = blocking.name, blocking.digest_size, blocking.block_size
        self._client = client
        self._blocking = blocking
        self._unsettled = False

    async def update(self, data: Data) -> None:
        self._check_settled()
        view = bytes_of(data)
        # After a cancellation, no one can tell whether the data went in.
        self._unsettled = True
        await _run(self._client._pool, lambda: self._blocking.update(view))
        self._unsettled = False

    async def digest(self) -> Digest:
        return await _run(self._client._pool, self.copy()._blocking.digest)

    async def hexdigest(self) -> str:
        return (await self.digest()).hex()

    def copy(self) -> "Hasher":
        self._check_settled()
        return Hasher(self._client, self._blocking.copy())

    def _check_settled(self) -> None:
        if self._unsettled:
            raise Error("an earlier update failed or has not finished, so this object has no digest")


async def _run(executor: Executor | None, work: Callable[[], _T]) -> _T:
    scope = Scope()
    try:
        return await asyncio.get_running_loop().run_in_executor(executor, scope.run, work)
    finally:
        scope.cancel()


async def _run_apart(work: Callable[[], _T]) -> _T:
    """For work that waits on the caller's iterable, which may be slow or may itself need the pool."""
    with _own_thread() as thread:
        return await _run(thread, work)


@contextmanager
def _own_thread() -> Iterator[Executor]:
    thread = ThreadPoolExecutor(1, "hopsum")
    try:
        yield thread
    finally:
        thread.shutdown(wait=False)


async def _asynchronous_form(source: Iterator[_T]) -> AsyncGenerator[_T, None]:
    scope = Scope()

    def take() -> _T | None:
        return next(source, None)

    with _own_thread() as thread:
        try:
            while (item := await asyncio.wrap_future(thread.submit(scope.run, take))) is not None:
                yield item
        finally:
            scope.cancel()


def _blocking_form(source: Any) -> Any:
    """If `source` is asynchronous, an iterator over it for another thread to use."""
    if not isinstance(source, AsyncIterable):
        return source
    loop, items = asyncio.get_running_loop(), aiter(source)

    # A change of thread costs far more than a small item does, so items are handed over many at a time.
    async def gather() -> tuple[list[Data | str], bool]:
        gathered: list[Data | str] = []
        size = 0
        while size < PIECE_SIZE and len(gathered) < _ITEMS_PER_HANDOVER:
            try:
                item = await anext(items)
            except StopAsyncIteration:
                return gathered, False
            if not isinstance(item, bytes | str):
                view = bytes_of(item)
                # The source may reuse its buffer, but is not resumed until a large item has been used.
                item = view if len(view) >= PIECE_SIZE else view.tobytes()
            gathered.append(item)
            size += len(item)
        return gathered, True

    def hand_over() -> Iterator[Data | str]:
        more = True
        while more:
            future = asyncio.run_coroutine_threadsafe(gather(), loop)
            with cancellable(future):
                gathered, more = future.result()
            yield from gathered

    return hand_over()
