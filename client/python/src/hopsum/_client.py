"""The blocking client."""

import os
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Literal, Protocol, Self, TypeGuard, Unpack, overload, runtime_checkable

from hopsum._batch_stream import hash_steps
from hopsum._batches import Packer, Step
from hopsum._buffers import PIECE_SIZE, Data, bytes_of, refuse_lone_item
from hopsum._connection import Connection
from hopsum._daemon import Daemon, DaemonOptions
from hopsum._endpoint import Addresses, ConnectOptions, Endpoint, endpoints_of
from hopsum._errors import Error
from hopsum._files import hash_file
from hopsum._folders import Entry, FolderOptions, WalkOptions, hash_tree, walk
from hopsum._function import Function
from hopsum._hash_state import HashState
from hopsum._leaves import FileMap
from hopsum._paths import hash_path, hash_paths
from hopsum._requests import DigestPacker, check_groupable, duplicates_requests
from hopsum._responses import Progress
from hopsum._retry import Fleet, Retry, run_once_only
from hopsum._sending import Parts, hash_leaves, send_message, send_once_only
from hopsum._types import AnyPath, Digest, FunctionOptions
from hopsum.v1 import hash_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

    from hopsum._arrow import AnyColumn

_MAX_KEPT_DIGESTS = 256 << 20


@runtime_checkable
class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def is_arrow(items: object) -> "TypeGuard[AnyColumn]":
    # pyarrow is optional, and a caller who has a column has imported it.
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(items, arrow.Array | arrow.ChunkedArray)


def connect(address: Addresses = None, **options: Unpack[ConnectOptions]) -> "Client":
    """Connects to a running daemon at "local", "unix:PATH" or "HOST:PORT", or to several, and checks that one answers.

    The default is HOPSUM_SERVER, or else "local".
    """
    return _opened(Client(Fleet([Connection(endpoint) for endpoint in endpoints_of(address, options)])))


def local(**options: Unpack[DaemonOptions]) -> "Client":
    """Starts a private daemon, which stops when the client is closed or this process ends."""
    daemon = Daemon(**options)
    return _opened(Client(Fleet([Connection(Endpoint(daemon.address))], daemon.is_running), daemon))


def _opened(client: "Client") -> "Client":
    with ExitStack() as on_failure:
        on_failure.callback(client.close)
        client._fleet.greet()
        on_failure.pop_all()
    return client


class Client:
    """Made by `connect` or `local`. Threads may share one.

    The methods that hash take `algorithm`, `length`, `customization` and `domain` as keywords.
    """

    def __init__(self, fleet: Fleet, daemon: Daemon | None = None) -> None:
        self.addresses = [connection.endpoint.address for connection in fleet.connections]
        self.address = self.addresses[0]
        self._fleet = fleet
        self._daemon = daemon

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels any open calls, and stops the daemon if it is a private one."""
        self._fleet.close()
        if self._daemon:
            self._daemon.close()

    def info(self) -> pb.GetInfoResponse:
        """The version, algorithms, devices and limits of the daemon, or of any one of several."""
        return Retry(self._fleet).run(Connection.info)

    def hash(self, data: Data, **function: Unpack[FunctionOptions]) -> Digest:
        """Hashes bytes or any other buffer. An array counts as its elements' bytes, in C order."""
        return self._hash(bytes_of(data), Function(**function))

    def hash_stream(self, chunks: Iterable[Data] | Readable, **function: Unpack[FunctionOptions]) -> Digest:
        """Hashes one message, given as chunks or as a binary file object, in constant memory."""
        refuse_lone_item(chunks, "chunks")
        source = iter(partial(chunks.read, PIECE_SIZE), b"") if isinstance(chunks, Readable) else chunks
        return send_once_only(
            self._fleet,
            Function(**function),
            lambda message: (part for chunk in source for part in message.data(chunk)),
        )

    def hash_file(self, path: AnyPath, **function: Unpack[FunctionOptions]) -> Digest:
        """Opens a file here. A daemon on a Unix socket gets its descriptor, and any other its bytes without holes."""
        return hash_file(self._fleet, path, Function(**function))

    def hash_path(
        self, path: AnyPath, *, progress: Progress | None = None, **function: Unpack[FunctionOptions]
    ) -> Digest:
        """Has the daemon read a file under one of its roots. `progress` gets the bytes done and the bytes in all."""
        return hash_path(self._fleet, path, Function(**function), progress)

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
        return hash_paths(self._fleet, paths, Function(**function), return_exceptions)

    def walk(self, folder: AnyPath, **options: Unpack[WalkOptions]) -> Generator[Entry, None, None]:
        """Lazily gives all that is in a folder under the daemon's roots, in the byte order of the paths.

        `after` is the path of an earlier walk's last entry. With `return_exceptions`, an entry holds its own error.
        """
        return (entry for run in walk(self._fleet, folder, options) for entry in run)

    def hash_tree(self, folder: AnyPath, **options: Unpack[FolderOptions]) -> Digest:
        """One digest for a folder under the daemon's roots, as `hopsum --tree` gives it."""
        return hash_tree(self._fleet, folder, options)

    def map_path(self, path: AnyPath, **function: Unpack[FunctionOptions]) -> FileMap:
        """The chaining values of a file under the daemon's roots, with runs of zeros, and then its digest."""
        tree = Function(**function)
        tree.require_tree("hash_path")
        return FileMap(self._fleet, os.fsencode(path), tree)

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
        return self._hash_parts(function, lambda message: message.data(data))

    def _hash_parts(self, function: Function, parts: Parts) -> Digest:
        return Retry(self._fleet).run(lambda connection: send_message(self._fleet, connection, function, parts))

    def _hash_steps(self, steps: Iterable[Step], packer: Packer) -> Generator[bytes, None, None]:
        return hash_steps(self._fleet, packer, steps, lambda item: self._hash(item, packer.function))

    def _group(self, requests: Iterable[bytes]) -> list[list[int]]:
        return run_once_only(self._fleet, requests, _MAX_KEPT_DIGESTS, Connection.find_duplicates)


class Hasher(HashState):
    """Made by `Client.new`. It keeps 1/256 of its input in memory, or 1/128 for KT256 and M14."""

    def __init__(self, client: Client, function: Function) -> None:
        super().__init__(function, client._fleet.distance)
        self._client = client  # and so its private daemon

    def update(self, data: Data) -> None:
        if leaves := self._absorb(bytes_of(data)):
            self._settle(hash_leaves(self._client._fleet, self._function, leaves))

    def digest(self) -> Digest:
        self._check_settled()
        return self._client._hash_parts(self._function, self._parts)

    def hexdigest(self) -> str:
        return self.digest().hex()
