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
# A request costs Python far more than its bytes do, so chaining values travel together.
_MIN_VALUES_SIZE = 32 << 10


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
        self._partial_leaf = b""  # which the next data may complete
        self._values = b""  # that have come back, and are yet to be sent
        self._pending: deque[int | bytes] = deque()  # the size of leaves on their way, or a request behind them

    def requests(self, parts: Iterable[bytes]) -> Iterator[bytes]:
        yield from super().requests(parts)
        self._leaves.close()
        yield from self._due(0)

    def _send_data(self, piece: memoryview, position: int) -> Iterator[bytes]:
        if position < _UNSTRIPED_SIZE:
            yield from super()._send_data(piece, position)
            return
        if not self._partial_leaf and (lead := piece[: -position % CHUNK_SIZE]):
            yield from super()._send_data(lead, position)  # it ends a leaf that began in the message's own call
            piece = piece[len(lead) :]
        if size := (len(self._partial_leaf) + len(piece)) // CHUNK_SIZE * CHUNK_SIZE:
            taken = size - len(self._partial_leaf)
            self._leaves.send(data_request(self._partial_leaf, piece[:taken]))
            self._pending.append(size)
            self._partial_leaf, piece = b"", piece[taken:]
        self._partial_leaf += piece
        yield from self._due(self._leaves.window - 1)

    def _send(self, request: bytes) -> Iterator[bytes]:
        if self._partial_leaf:
            self._pending.append(data_request(self._partial_leaf))
            self._partial_leaf = b""
        self._pending.append(request)
        yield from self._due(self._leaves.window - 1)

    def _due(self, most_left: int) -> Iterator[bytes]:
        while self._pending and (len(self._pending) > most_left or isinstance(self._pending[0], bytes)):
            entry = self._pending.popleft()
            if isinstance(entry, int):
                response = self._leaves.receive()
                self.usage.update({used.backend: used.input_bytes for used in response.usage})
                self._values += chaining_values_of([response], entry, self.function)
            if self._values and (isinstance(entry, bytes) or len(self._values) >= _MIN_VALUES_SIZE):
                yield pb.HashRequest(chaining_values=self._values).SerializeToString()
                self._values = b""
            if isinstance(entry, bytes):
                yield entry
