"""Sends one message. A long one to a distant daemon has its leaves striped over several connections."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from hopsum._buffers import PIECE_SIZE
from hopsum._connection import Connection
from hopsum._function import CHUNK_SIZE, Function
from hopsum._pipeline import Pipeline
from hopsum._requests import Message, data_request, leaves_header
from hopsum._responses import chaining_values_of
from hopsum._retry import Fleet, run_once_only
from hopsum._types import Digest
from hopsum.v1 import hash_pb2 as pb

# Gives the requests of a message's parts, from that message's own methods.
Parts: TypeAlias = Callable[[Message], Iterable[bytes]]
Leaves: TypeAlias = Pipeline[pb.HashLeavesResponse]

# Of a stream. It is more than can be on its way when a busy daemon refuses the call.
_MOST_KEPT, _MOST_KEPT_IF_FAR = 16 << 20, 64 << 20
# A message's start goes in its own call, so that a short one opens no more connections.
_UNSTRIPED_SIZE = 8 * PIECE_SIZE


def send_message(fleet: Fleet, connection: Connection, function: Function, parts: Parts) -> Digest:
    """One attempt."""
    return _send(fleet, function, parts, lambda requests: connection.hash(function, requests))


def send_once_only(fleet: Fleet, function: Function, parts: Parts) -> Digest:
    """For a message that cannot be read again. It makes its own attempts, for as long as it can keep the requests."""
    limit = _MOST_KEPT_IF_FAR if fleet.distance.is_far else _MOST_KEPT

    def call(requests: Iterable[bytes]) -> Digest:
        return run_once_only(fleet, requests, limit, lambda connection, again: connection.hash(function, again))

    return _send(fleet, function, parts, call)


def hash_leaves(fleet: Fleet, function: Function, pieces: list[memoryview]) -> bytes:
    """The chaining values of pieces that are whole leaves."""
    with _leaves_pipeline(fleet, function) as leaves:
        responses = []
        for count, piece in enumerate(pieces, 1):
            leaves.send(data_request(piece))
            if count >= leaves.window:
                responses.append(leaves.receive())
        leaves.close()
        responses += [leaves.receive() for _ in pieces[len(responses) :]]
    return chaining_values_of(responses, sum(map(len, pieces)), function)


def _leaves_pipeline(fleet: Fleet, function: Function) -> Leaves:
    return Pipeline(fleet, "HashLeaves", leaves_header(function), pb.HashLeavesResponse)


def _send(fleet: Fleet, function: Function, parts: Parts, call: Callable[[Iterable[bytes]], Digest]) -> Digest:
    if not (fleet.distance.is_far and function.cv_size):
        message = Message(function)
        return call(message.requests(parts(message)))
    with _leaves_pipeline(fleet, function) as leaves:
        striped = _StripedMessage(function, leaves)
        digest = call(striped.requests(parts(striped)))
    digest.usage = dict(Counter(digest.usage) + striped.usage - Counter(supplied=striped.usage.total()))
    return digest


class _StripedMessage(Message):
    """Its whole leaves go through a pipeline, and their chaining values take their place in its own requests."""

    def __init__(self, function: Function, leaves: Leaves) -> None:
        super().__init__(function)
        self.usage: Counter[str] = Counter()  # of those leaves
        self._leaves = leaves
        self._pending: deque[int | bytes] = deque()  # the size of leaves on their way, or a request behind them

    def requests(self, parts: Iterable[bytes]) -> Iterator[bytes]:
        yield from super().requests(parts)
        self._leaves.close()
        yield from self._due(0)

    def _send_data(self, piece: memoryview, position: int) -> Iterator[bytes]:
        start = min(-position % CHUNK_SIZE, len(piece))
        end = len(piece) - (len(piece) - start) % CHUNK_SIZE
        if position < _UNSTRIPED_SIZE or start == end:
            yield from super()._send_data(piece, position)
            return
        if start > 0:
            yield from self._send(data_request(piece[:start]))
        self._leaves.send(data_request(piece[start:end]))
        self._pending.append(end - start)
        yield from self._due(self._leaves.window - 1)
        if end < len(piece):
            yield from self._send(data_request(piece[end:]))

    def _send(self, request: bytes) -> Iterator[bytes]:
        self._pending.append(request)
        yield from self._due(self._leaves.window - 1)

    def _due(self, most_left: int) -> Iterator[bytes]:
        while self._pending and (len(self._pending) > most_left or isinstance(self._pending[0], bytes)):
            entry = self._pending.popleft()
            yield entry if isinstance(entry, bytes) else self._chaining_values_request(entry)

    def _chaining_values_request(self, size: int) -> bytes:
        response = self._leaves.receive()
        self.usage.update({entry.backend: entry.input_bytes for entry in response.usage})
        values = chaining_values_of([response], size, self.function)
        return pb.HashRequest(chaining_values=values).SerializeToString()
