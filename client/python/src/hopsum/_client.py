"""The blocking client."""

import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Literal, Protocol, Self, TypeGuard, Unpack, overload, runtime_checkable

from hopsum._batches import Batch, Packer, Step
from hopsum._buffers import PIECE_SIZE, Data, bytes_of, refuse_lone_item
from hopsum._connection import WINDOW, Connection
from hopsum._daemon import Daemon, DaemonOptions
from hopsum._endpoint import ConnectOptions, Endpoint
from hopsum._errors import Error
from hopsum._files import file_parts
from hopsum._function import Function
from hopsum._hash_state import HashState
from hopsum._requests import DigestPacker, Message, check_groupable, duplicates_requests, files_requests
from hopsum._responses import FileResults, Progress, chaining_values_of, groups_of
from hopsum._types import AnyPath, Digest, FunctionOptions
from hopsum.v1 import hash_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

    from hopsum._arrow import AnyColumn


@runtime_checkable
class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def is_arrow(items: object) -> "TypeGuard[AnyColumn]":
    # pyarrow is optional, and a caller who has a column has imported it.
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(items, arrow.Array | arrow.ChunkedArray)


def connect(address: str = "local", **options: Unpack[ConnectOptions]) -> "Client":
    """Connects to a running daemon at "local", "unix:PATH" or "HOST:PORT", and checks that it answers."""
    return _opened(Client(Connection(Endpoint(address, **options))))


def local(**options: Unpack[DaemonOptions]) -> "Client":
    """Starts a private daemon, which stops when the client is closed or this process ends."""
    daemon = Daemon(**options)
    return _opened(Client(Connection(Endpoint(daemon.address)), daemon))


def _opened(client: "Client") -> "Client":
    with ExitStack() as on_failure:
        on_failure.callback(client.close)
        client.info()
        on_failure.pop_all()
    return client


class Client:
    """Made by `connect` or `local`. Threads may share one.

    The methods that hash take `algorithm`, `length`, `customization` and `domain` as keywords.
    """

    def __init__(self, connection: Connection, daemon: Daemon | None = None) -> None:
        self.address = connection.endpoint.address
        self._connection = connection
        self._daemon = daemon

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels any open calls, and stops the daemon if it is a private one."""
        self._connection.close()
        if self._daemon:
            self._daemon.close()

    def info(self) -> pb.GetInfoResponse:
        """The daemon's version, algorithms, devices and limits."""
        return self._connection.info()

    def hash(self, data: Data, **function: Unpack[FunctionOptions]) -> Digest:
        """Hashes bytes or any other buffer. An array counts as its elements' bytes, in C order."""
        return self._hash(bytes_of(data), Function(**function))

    def hash_stream(self, chunks: Iterable[Data] | Readable, **function: Unpack[FunctionOptions]) -> Digest:
        """Hashes one message, given as chunks or as a binary file object, in constant memory."""
        refuse_lone_item(chunks, "chunks")
        source = iter(partial(chunks.read, PIECE_SIZE), b"") if isinstance(chunks, Readable) else chunks
        message = Message(Function(**function))
        return self._connection.hash(message, (part for chunk in source for part in message.data(chunk)))

    def hash_file(self, path: AnyPath, **function: Unpack[FunctionOptions]) -> Digest:
        """Reads a file here and streams it to the daemon, without its holes."""
        message = Message(Function(**function))
        with closing(file_parts(path, message)) as parts:
            return self._connection.hash(message, parts)

    def hash_path(
        self, path: AnyPath, *, progress: Progress | None = None, **function: Unpack[FunctionOptions]
    ) -> Digest:
        """Has the daemon read a file under one of its roots. `progress` gets the bytes done and the bytes in all."""
        (digest,) = self._hash_paths([path], Function(**function), False, progress)
        assert isinstance(digest, Digest)
        return digest

    @overload
    def hash_paths(
        self, paths: Iterable[AnyPath], *, return_exceptions: Literal[False] = ..., **function: Unpack[FunctionOptions]
    ) -> list[Digest]: ...

    @overload
    def hash_paths(
        self, paths: Iterable[AnyPath], *, return_exceptions: bool, **function: Unpack[FunctionOptions]
    ) -> list[Digest | Error]: ...

    def hash_paths(
        self, paths: Iterable[AnyPath], *, return_exceptions: bool = False, **function: Unpack[FunctionOptions]
    ) -> list[Digest] | list[Digest | Error]:
        """`hash_path` for many files at once. With `return_exceptions`, a file's error takes its digest's place."""
        refuse_lone_item(paths, "paths")
        return self._hash_paths(paths, Function(**function), return_exceptions, None)

    def hash_many(
        self, items: Iterable[Data | str], **function: Unpack[FunctionOptions]
    ) -> Generator[bytes, None, None]:
        """Lazily gives a digest for each item, in order. Text counts as its UTF-8."""
        refuse_lone_item(items, "items")
        packer = Packer(Function(**function))
        return (digest for run in self._hash_steps(packer.steps(items), packer) for digest in packer.split(run))

    def hash_column(self, column: "AnyColumn", **function: Unpack[FunctionOptions]) -> "pa.FixedSizeBinaryArray":
        """Gives a digest for each row of an Arrow string or binary column, and a null for each null."""
        from hopsum._arrow import Column

        rows, packer = Column(column), Packer(Function(**function))
        return rows.digests(self._hash_steps(rows.steps(packer), packer), packer.function.length)

    def find_duplicates(
        self, items: "Iterable[Data | str] | AnyColumn", **function: Unpack[FunctionOptions]
    ) -> list[list[int]]:
        """Gives the places of equal items, in groups of two or more. An Arrow column's nulls are in no group."""
        refuse_lone_item(items, "items")
        packer = Packer(Function(**function))
        length = check_groupable(packer.function.length)

        def group(steps: Iterable[Step]) -> list[list[int]]:
            with closing(self._hash_steps(steps, packer)) as runs:
                return self._group(request for run in runs for request in duplicates_requests(run, length))

        if not is_arrow(items):
            return group(packer.steps(items))
        from hopsum._arrow import Column

        column = Column(items)
        return column.rows(group(column.steps(packer)))

    def group_digests(self, digests: Iterable[bytes]) -> list[list[int]]:
        """`find_duplicates` for digests that are already known, all of one length from 16 to 64 bytes."""
        refuse_lone_item(digests, "digests")

        def requests() -> Iterator[bytes]:
            packer = DigestPacker()
            for digest in digests:
                yield from packer.add(digest)
            yield from packer.flush()

        return self._group(requests())

    def new(self, data: Data = b"", **function: Unpack[FunctionOptions]) -> "Hasher":
        """An object like those of `hashlib`, for KT128, KT256 or M14."""
        hasher = Hasher(self, Function(**function))
        hasher.update(data)
        return hasher

    def _hash(self, data: memoryview, function: Function) -> Digest:
        message = Message(function)
        return self._connection.hash(message, message.data(data))

    def _hash_paths(
        self, paths: Iterable[AnyPath], function: Function, return_exceptions: bool, progress: Progress | None
    ) -> list[Digest | Error]:
        digests: list[Digest | Error] = []
        for request in files_requests(paths, function):
            results = FileResults(request, function, return_exceptions, progress)
            with self._connection.call("HashFiles", pb.HashFilesResponse) as call:
                call.send(request.SerializeToString())
                for response in call.finish():
                    results.add(response)
            digests += results.in_order()
        return digests

    def _hash_steps(self, steps: Iterable[Step], packer: Packer) -> Generator[bytes, None, None]:
        """Gives each step's digests, one after another."""
        with self._connection.call("HashBatch", pb.HashBatchResponse) as call:
            call.send(packer.header())
            pending: deque[int | bytes] = deque()  # the size of a batch on its way, or a lone item's digest

            def oldest() -> bytes:
                entry = pending.popleft()
                return packer.digests_of(call.receive(), entry) if isinstance(entry, int) else entry

            for step in steps:
                if isinstance(step, Batch):
                    call.send(step.request)
                    pending.append(step.item_count)
                else:
                    pending.append(self._hash(step, packer.function))
                if len(pending) == WINDOW:
                    yield oldest()
            while pending:
                yield oldest()
            list(call.finish())

    def _group(self, requests: Iterable[bytes]) -> list[list[int]]:
        with self._connection.call("FindDuplicates", pb.FindDuplicatesResponse) as call:
            call.send_all(requests)
            return groups_of(call.finish())


class Hasher(HashState):
    """Made by `Client.new`. It keeps 1/256 of its input in memory, or 1/128 for KT256 and M14."""

    def __init__(self, client: Client, function: Function) -> None:
        super().__init__(function)
        self._client = client  # and so its private daemon

    def update(self, data: Data) -> None:
        if leaves := self._absorb(bytes_of(data)):
            size, requests = leaves
            responses = self._client._connection.hash_leaves(self._function, requests)
            self._settle(chaining_values_of(responses, size, self._function))

    def digest(self) -> Digest:
        self._check_settled()
        message = Message(self._function)
        return self._client._connection.hash(message, self._parts(message))

    def hexdigest(self) -> str:
        return self.digest().hex()
