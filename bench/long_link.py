"""A long link on loopback: a TCP relay that holds every byte for half of a round trip, in each direction."""

import socket
import threading
import time
from collections import deque
from contextlib import suppress
from queue import SimpleQueue

_PIECE_SIZE = 256 << 10


class LongLink:
    """Relays from its own `address` to `target`, until it is closed. Times are in seconds.

    `tcp_window` is how many bytes a connection may send in a round trip, as a socket's buffer decides on a real link.
    """

    def __init__(self, target: str, round_trip: float, tcp_window: int = 1 << 30) -> None:
        host, _, port = target.rpartition(":")
        self._target = host, int(port)
        self._round_trip, self._tcp_window = round_trip, tcp_window
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.uploads: list[Direction] = []  # one for each connection so far
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._relay, args=[near], daemon=True).start()

    def _relay(self, near: socket.socket) -> None:
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            up = Direction(near, far, self._round_trip, self._tcp_window)
            down = Direction(far, near, self._round_trip, self._tcp_window)
            self.uploads.append(up)
            up.wait()
            down.wait()


class Direction:
    """One direction of one connection."""

    def __init__(self, source: socket.socket, sink: socket.socket, round_trip: float, tcp_window: int) -> None:
        self.total_bytes = 0
        self.most_in_flight = 0  # within any one round trip
        self._round_trip, self._tcp_window = round_trip, tcp_window
        self._on_the_way: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._threads = [
            threading.Thread(target=self._take, args=[source], daemon=True),
            threading.Thread(target=self._give, args=[sink], daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def wait(self) -> None:
        for thread in self._threads:
            thread.join()

    def _take(self, source: socket.socket) -> None:
        unacknowledged: deque[tuple[float, int]] = deque()
        in_flight = 0
        with suppress(OSError):
            while piece := source.recv(_PIECE_SIZE):
                while unacknowledged and (in_flight >= self._tcp_window or unacknowledged[0][0] <= time.monotonic()):
                    due, size = unacknowledged.popleft()
                    _sleep_until(due)
                    in_flight -= size
                now = time.monotonic()
                unacknowledged.append((now + self._round_trip, len(piece)))
                in_flight += len(piece)
                self.total_bytes += len(piece)
                self.most_in_flight = max(self.most_in_flight, in_flight)
                self._on_the_way.put((now + self._round_trip / 2, piece))
        self._on_the_way.put((0, b""))

    def _give(self, sink: socket.socket) -> None:
        with suppress(OSError):
            for due, piece in iter(self._on_the_way.get, (0, b"")):
                _sleep_until(due)
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)


def _sleep_until(moment: float) -> None:
    if (left := moment - time.monotonic()) > 0:
        time.sleep(left)
