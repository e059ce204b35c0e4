"""The state behind a hashlib-style object.

It is the first chunk, the leaves' chaining values and the bytes since, all kept on this side. So the object holds no
call open, can be copied, and goes on after giving a digest, none of which one Hash stream would allow.
"""

from collections.abc import Iterator
from typing import Self

from hopsum._buffers import PIECE_SIZE, pieces_of
from hopsum._distance import Distance
from hopsum._errors import Error
from hopsum._function import CHUNK_SIZE, Function
from hopsum._requests import Message

# Large enough that starting a call costs little beside it.
_MIN_FLUSH_SIZE = 8 * PIECE_SIZE
_MAX_FLUSH_SIZE = 64 * PIECE_SIZE


class HashState:
    def __init__(self, function: Function, distance: Distance) -> None:
        function.require_tree("hash_stream")
        self.name = function.name
        self.digest_size = function.length
        self.block_size = function.rate
        self._function = function
        # Each flush ends with a round trip in which nothing is sent.
        self._flush_size = min(_MIN_FLUSH_SIZE + distance.bytes_in_transit, _MAX_FLUSH_SIZE)
        self._first = b""
        self._values: list[bytes] = []
        self._tail = bytearray()
        self._unsettled = False

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _values=self._values.copy(), _tail=self._tail.copy())
        return twin

    __copy__ = copy

    def _absorb(self, view: memoryview) -> list[memoryview]:
        """Gives, in pieces, any leaves that are now due. Their values must then go to `_settle`."""
        self._check_settled()
        if missing := CHUNK_SIZE - len(self._first):
            self._first += view[:missing]
            view = view[missing:]
        if len(self._tail) + len(view) < self._flush_size:
            self._tail += view
            return []

        fill = min(-len(self._tail) % CHUNK_SIZE, len(view))
        whole = fill + (len(view) - fill) // CHUNK_SIZE * CHUNK_SIZE
        self._tail += view[:fill]
        leaves = [memoryview(self._tail), view[fill:whole]]
        self._tail = bytearray(view[whole:])
        self._unsettled = True
        return [piece for run in leaves for piece in pieces_of(run)]

    def _settle(self, values: bytes) -> None:
        self._values.append(values)
        self._unsettled = False

    def _parts(self, message: Message) -> Iterator[bytes]:
        yield from message.data(self._first)
        for values in self._values:
            yield from message.chaining_values(values)
        yield from message.data(bytes(self._tail))

    def _check_settled(self) -> None:
        if self._unsettled:
            raise Error("an earlier update failed or has not finished, so this object has no digest")
