"""Blocking calls. The caller's thread pushes requests, so its iterators and their exceptions stay in that thread."""

import queue
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import google.protobuf.message
import grpc

from hopsum._cancellation import cancellable
from hopsum._distance import NEAR, measure_distance
from hopsum._endpoint import Endpoint
from hopsum._errors import CallDroppedError, DeadlineError, Error, LimitError, bad_response
from hopsum._function import Function
from hopsum._requests import leaves_header
from hopsum._responses import digest_of, groups_of
from hopsum._types import Digest
from hopsum.v1 import hash_pb2 as pb

Response = TypeVar("Response", bound=google.protobuf.message.Message)

SERVICE = "/hopsum.v1.HashService/"
_CLOSE_SECONDS = 0.5
_MAX_REQUEST_SIZE = (4 << 20) + (64 << 10)


class Call(Generic[Response]):
    """On the wire every kind of call is a stream in both directions, so one class serves them all."""

    def __init__(
        self, method: "grpc.StreamStreamMultiCallable[bytes, Response]", endpoint: Endpoint, window: int
    ) -> None:
        """`window` is the most requests that the caller sends before it reads their responses."""
        self._endpoint = endpoint
        self._first_sent_at: list[float] = []  # gRPC's thread adds it, and must not keep this object alive
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        # With room for a window and a header, `send` never blocks while the daemon waits for its responses to be read.
        self._room = room = threading.Semaphore(window + 1)
        requests = _drain(self._requests, room, self._first_sent_at)
        rpc: Any = method(requests, metadata=endpoint.metadata, timeout=endpoint.timeout)
        rpc.add_done_callback(lambda _: room.release())
        self._rpc = rpc
        self._has_expired = self._was_cancelled = False
        # gRPC reports a deadline only once the write under way has ended, which a frozen daemon never lets it.
        self._timer = None if endpoint.timeout is None else threading.Timer(endpoint.timeout, self._expire)
        if self._timer:
            self._timer.daemon = True
            self._timer.start()

    def send(self, request: bytes) -> None:
        if len(request) > _MAX_REQUEST_SIZE:
            raise LimitError(f"over the limit of {_MAX_REQUEST_SIZE} bytes in a request")
        if not self._rpc.done():
            self._room.acquire()
        if self._rpc.done():
            list(self.finish())
            raise bad_response("its status too early")
        self._requests.put(request)

    def send_all(self, requests: Iterable[bytes]) -> None:
        for request in requests:
            self.send(request)

    def receive(self) -> Response:
        if (response := self._read()) is None:
            raise bad_response("too few responses")
        return response

    def close(self) -> None:
        self._requests.put(None)

    def finish(self) -> Iterator[Response]:
        """Closes this side, and gives the remaining responses."""
        self.close()
        while (response := self._read()) is not None:
            yield response

    def only_response(self) -> Response:
        responses = list(self.finish())
        if len(responses) != 1:
            raise bad_response(f"{len(responses)} responses for one")
        return responses[0]

    def seconds_since_first_request(self) -> float:
        """Since it left, which is after any wait for the connection."""
        return time.monotonic() - self._first_sent_at[0] if self._first_sent_at else 0.0

    def cancel(self) -> None:
        self._was_cancelled = True
        self._rpc.cancel()
        self._requests.put(None)  # frees gRPC's thread
        self._room.release()
        if self._timer:
            self._timer.cancel()

    def _expire(self) -> None:
        if not self._rpc.done():  # or its own status would be taken for a cancellation
            self._has_expired = True
            self.cancel()

    def _read(self) -> Response | None:
        try:
            return next(self._rpc, None)
        except grpc.RpcError as error:
            if self._has_expired:
                raise DeadlineError(f"the daemon at {self._endpoint.address}: deadline exceeded") from None
            if self._was_cancelled:
                raise Error("cancelled") from None
            raise self._endpoint.explain(error) from None


def _drain(
    requests: "queue.SimpleQueue[bytes | None]", room: threading.Semaphore, first_sent_at: list[float]
) -> Iterator[bytes]:
    while (request := requests.get()) is not None:
        room.release()
        yield request
        if not first_sent_at:
            first_sent_at.append(time.monotonic())


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._lock = threading.Lock()
        self._closed = False
        self._descriptor_suffix: str | None = None
        self._channels: dict[int, grpc.Channel] = {}  # by lane; each has a socket of its own
        self._waiting_calls: dict[int, object] = {}  # by lane; gRPC cancels a call that nothing refers to
        self.distance = NEAR

    def close(self) -> None:
        if self.endpoint.is_inherited():
            return
        with self._lock:
            self._closed = True
        # Closing waits for a write that a frozen daemon never takes.
        closer = threading.Thread(target=self._close_channels, daemon=True)
        try:
            closer.start()
        except RuntimeError:
            self._close_channels()
        else:
            closer.join(_CLOSE_SECONDS)

    def _close_channels(self) -> None:
        for channel in self._channels.values():
            channel.close()

    def _channel(self, lane: int) -> grpc.Channel:
        if lane not in self._channels:
            target, credentials, options = (
                self.endpoint.target,
                self.endpoint.credentials,
                self.endpoint.channel_options,
            )
            self._channels[lane] = (
                grpc.secure_channel(target, credentials, options)
                if credentials
                else grpc.insecure_channel(target, options)
            )
        return self._channels[lane]

    @contextmanager
    def call(
        self, name: str, response: type[Response], lane: int = 0, window: int = NEAR.window
    ) -> Iterator[Call[Response]]:
        """Leaving early cancels the call, so that a message that was cut short never gets a digest."""
        self.endpoint.check()
        with self._lock:
            if self._closed:
                raise Error("the client is closed")
            channel = self._channel(lane)
            call = Call(channel.stream_stream(SERVICE + name, None, response.FromString), self.endpoint, window)
        try:
            with cancellable(call):
                yield call
        except CallDroppedError:
            self._keep_connecting(lane)
            raise
        finally:
            call.cancel()

    def _keep_connecting(self, lane: int) -> None:
        """grpcio 1.70 reconnects only while some call waits for the channel, and ours fail without waiting."""
        with self._lock:
            if not self._closed:
                method: Any = self._channel(lane).unary_unary(SERVICE + "GetInfo")
                self._waiting_calls[lane] = method.future(b"", 2, self.endpoint.metadata, wait_for_ready=True)

    def info(self) -> pb.GetInfoResponse:
        info, round_trip = self._timed_info()
        if self._descriptor_suffix is None and self.endpoint.socket_path is None:
            self.distance = measure_distance(round_trip, lambda: self._timed_info()[1])
        self._descriptor_suffix = info.descriptor_socket_suffix
        return info

    def _timed_info(self) -> tuple[pb.GetInfoResponse, float]:
        with self.call("GetInfo", pb.GetInfoResponse) as call:
            call.send(pb.GetInfoRequest().SerializeToString())
            return call.only_response(), call.seconds_since_first_request()

    def descriptor_suffix(self) -> str:
        return self.info().descriptor_socket_suffix if self._descriptor_suffix is None else self._descriptor_suffix

    def hash(self, function: Function, requests: Iterable[bytes]) -> Digest:
        with self.call("Hash", pb.HashResponse) as call:
            call.send_all(requests)
            return digest_of(call.only_response(), function)

    def hash_tree(self, folder: pb.Folder, function: Function) -> Digest:
        with self.call("HashTree", pb.HashTreeResponse) as call:
            call.send(pb.HashTreeRequest(folder=folder, function=function.message()).SerializeToString())
            return digest_of(call.only_response().result, function)

    def compare_storage(self, request: pb.CompareStorageRequest) -> pb.CompareStorageResponse:
        with self.call("CompareStorage", pb.CompareStorageResponse) as call:
            call.send(request.SerializeToString())
            return call.only_response()

    def find_duplicates(self, requests: Iterable[bytes]) -> list[list[int]]:
        with self.call("FindDuplicates", pb.FindDuplicatesResponse) as call:
            call.send_all(requests)
            return groups_of(call.finish())

    def hash_leaves(self, function: Function, requests: Iterable[bytes]) -> list[pb.HashLeavesResponse]:
        with self.call("HashLeaves", pb.HashLeavesResponse) as call:
            call.send(leaves_header(function))
            responses = []
            for count, request in enumerate(requests, 1):
                call.send(request)
                if count >= NEAR.window:
                    responses.append(call.receive())
            return [*responses, *call.finish()]
