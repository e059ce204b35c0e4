"""Plans how many items travel: small ones packed into HashBatch requests, and large ones alone through Hash."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from hopsum._buffers import PIECE_SIZE, Data, bytes_of
from hopsum._errors import bad_response, error_for
from hopsum._function import Function
from hopsum.v1 import hash_pb2 as pb

MAX_ITEMS = 65536
MAX_ITEM_SIZE = MAX_BATCH_OUTPUT = 2 << 20
MAX_ITEM_OUTPUT = MAX_ITEM_CUSTOMIZATION = 64 << 10


class Batch(NamedTuple):
    request: bytes
    item_count: int


# A view is one item that no batch may hold. It must be hashed before the next step is asked for.
Step: TypeAlias = Batch | memoryview


class Packer:
    def __init__(self, function: Function) -> None:
        self.function = function
        self._can_batch = function.length <= MAX_ITEM_OUTPUT and len(function.customization) <= MAX_ITEM_CUSTOMIZATION
        self.max_item_size = MAX_ITEM_SIZE if self._can_batch else -1
        self.max_items = min(MAX_ITEMS, MAX_BATCH_OUTPUT // function.length)
        self._data = bytearray()
        self._lengths: list[int] = []

    def header(self) -> bytes:
        # The daemon would refuse a function that is too large for batches, though none follows.
        return pb.HashBatchRequest(header=self.function.message() if self._can_batch else {}).SerializeToString()

    def add(self, item: Data | str) -> Sequence[Step]:
        """Copies a small item at once, since an iterator may reuse its buffer."""
        data = item if type(item) is bytes else item.encode() if isinstance(item, str) else bytes_of(item)
        if len(data) > self.max_item_size:
            return [*self.flush(), memoryview(data)]
        self._data += data
        self._lengths.append(len(data))
        return self.flush() if len(self._data) >= PIECE_SIZE or len(self._lengths) == self.max_items else ()

    def flush(self) -> Sequence[Step]:
        if not self._lengths:
            return ()
        batch = pack(self._lengths, self._data)
        self._data, self._lengths = bytearray(), []
        return [batch]

    def steps(self, items: Iterable[Data | str]) -> Iterator[Step]:
        for item in items:
            if steps := self.add(item):
                yield from steps
        yield from self.flush()

    def digests_of(self, response: pb.HashBatchResponse, item_count: int) -> bytes:
        if response.results:
            raise error_for(response.results[0].failure.code, response.results[0].failure.message)
        digests = response.packed_digests
        if len(digests) != item_count * self.function.length:
            raise bad_response("the wrong number of digests")
        return digests

    def split(self, digests: bytes) -> list[bytes]:
        length = self.function.length
        return [digests[start : start + length] for start in range(0, len(digests), length)]


def pack(lengths: list[int], data: bytearray | memoryview) -> Batch:
    request = pb.HashBatchRequest()
    request.packed.lengths.extend(lengths)
    request.packed.data = bytes(data)
    return Batch(request.SerializeToString(), len(lengths))
