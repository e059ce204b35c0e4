"""Builds serialized requests."""

from collections.abc import Iterable, Iterator

from hopsum._buffers import PIECE_SIZE, Data, bytes_of, pieces_of
from hopsum._errors import InvalidArgumentError
from hopsum._function import CHUNK_SIZE, Function
from hopsum.v1 import hash_pb2 as pb

_DATA_TAG = 2 << 3 | 2  # `data`, in both HashRequest and HashLeavesRequest


def data_request(*pieces: bytes | memoryview) -> bytes:
    """Framed by hand, with one copy where protobuf would make three."""
    prefix, size = bytearray([_DATA_TAG]), sum(map(len, pieces))
    while size > 0x7F:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    prefix.append(size)
    return b"".join((prefix, *pieces))


def leaves_header(function: Function) -> bytes:
    return pb.HashLeavesRequest(header=pb.HashLeavesRequest.Header(algorithm=function.id)).SerializeToString()


class Message:
    """The requests of one Hash call. Each generator must be used up before the next is started."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.size = 0
        self._gathered = bytearray()

    def requests(self, parts: Iterable[bytes]) -> Iterator[bytes]:
        """The whole call. `parts` come from this object's other methods."""
        yield pb.HashRequest(header=self.function.message()).SerializeToString()
        yield from parts
        yield from self._part(pb.HashRequest(end=pb.HashRequest.End(total_bytes=self.size)), 0)

    def data(self, data: Data) -> Iterator[bytes]:
        for piece in pieces_of(bytes_of(data)):
            # A request costs as much as copying hundreds of kilobytes, so small pieces travel together.
            if len(piece) < PIECE_SIZE // 4:
                self._gathered += piece
                self.size += len(piece)
                if len(self._gathered) >= PIECE_SIZE // 2:
                    yield from self._flush()
            else:
                yield from self._flush()
                self.size += len(piece)
                yield from self._send_data(piece, self.size - len(piece))

    def zeros(self, count: int) -> Iterator[bytes]:
        yield from self._part(pb.HashRequest(zero_bytes=count), count)

    def chaining_values(self, values: bytes) -> Iterator[bytes]:
        for piece in pieces_of(memoryview(values)):
            leaves = len(piece) // self.function.cv_size
            yield from self._part(pb.HashRequest(chaining_values=bytes(piece)), leaves * CHUNK_SIZE)

    def file_range(self, part: pb.FileRange) -> Iterator[bytes]:
        yield from self._part(pb.HashRequest(file_range=part), part.length_bytes)

    def _part(self, request: pb.HashRequest, size: int) -> Iterator[bytes]:
        yield from self._flush()
        self.size += size
        yield from self._send(request.SerializeToString())

    def _flush(self) -> Iterator[bytes]:
        if gathered := self._gathered:
            self._gathered = bytearray()
            yield from self._send_data(memoryview(gathered), self.size - len(gathered))

    # A subclass may send these in other ways.

    def _send_data(self, piece: memoryview, position: int) -> Iterator[bytes]:
        yield from self._send(data_request(piece))

    def _send(self, request: bytes) -> Iterator[bytes]:
        yield request


def duplicates_requests(digests: bytes, length: int) -> Iterator[bytes]:
    """For digests that lie one after another."""
    step = PIECE_SIZE // length * length
    for start in range(0, len(digests), step):
        yield pb.FindDuplicatesRequest(digest_bytes=length, digests=digests[start : start + step]).SerializeToString()


class DigestPacker:
    """Gathers single digests into FindDuplicates requests."""

    def __init__(self) -> None:
        self._length: int | None = None
        self._gathered = bytearray()

    def add(self, digest: bytes) -> Iterable[bytes]:
        if self._length is None:
            self._length = check_groupable(len(digest))
        if len(digest) != self._length:
            raise InvalidArgumentError(f"a digest of {len(digest)} bytes is among digests of {self._length}")
        self._gathered += digest
        return self.flush() if len(self._gathered) + self._length > PIECE_SIZE else ()

    def flush(self) -> Iterable[bytes]:
        digests = bytes(self._gathered)
        self._gathered.clear()
        return duplicates_requests(digests, self._length) if self._length else ()


def check_groupable(length: int) -> int:
    if not 16 <= length <= 64:
        raise InvalidArgumentError(f"duplicates are found by digests of 16 to 64 bytes, not {length}")
    return length
