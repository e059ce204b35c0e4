"""How much must be under way for a client never to wait for a round trip, as in client/remote/distance.h."""

from collections.abc import Callable
from typing import NamedTuple

from hopsum._buffers import PIECE_SIZE

_FAR, _TIME_TO_MEASURE, _LONGEST_ROUND_TRIP = 0.002, 0.015, 0.1  # seconds
_STREAM_RATE = 3e9  # bytes a second
_TCP_WINDOW = 4 << 20  # Linux's default for the last of net.ipv4.tcp_wmem
_MAX_CONNECTIONS = 8
_REQUESTS_AT_DAEMON = 4


class Distance(NamedTuple):
    round_trip: float = 0.0

    @property
    def is_far(self) -> bool:
        """Whether waiting for each answer would take longer than sending a request does."""
        return self.round_trip >= _FAR

    @property
    def bytes_in_transit(self) -> int:
        """What a stream at full speed sends before its first answer comes."""
        return int(min(self.round_trip, _LONGEST_ROUND_TRIP) * _STREAM_RATE) if self.is_far else 0

    @property
    def window(self) -> int:
        """How many requests may await their responses."""
        return _REQUESTS_AT_DAEMON + self.bytes_in_transit // PIECE_SIZE

    @property
    def connections(self) -> int:
        """How many it takes to carry those, since each has TCP's own window."""
        return min(self.bytes_in_transit // _TCP_WINDOW + 1, _MAX_CONNECTIONS)


NEAR = Distance()


def measure_distance(first: float, time_another: Callable[[], float]) -> Distance:
    """A first call, or a busy moment, makes a daemon seem far. So it is asked again, while that costs little."""
    round_trips = [first]
    while min(round_trips) >= _FAR and sum(round_trips) < _TIME_TO_MEASURE and len(round_trips) < 4:
        round_trips.append(time_another())
    return Distance(min(round_trips))
