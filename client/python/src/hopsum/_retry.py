"""When to try work again, and on which daemon. hash.proto has the rule for which failures are worth it."""

import itertools
import logging
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from hopsum._cancellation import cancellable
from hopsum._connection import Connection
from hopsum._distance import Distance
from hopsum._errors import CallDroppedError, Error, UnavailableError
from hopsum._probe import find_mistake
from hopsum.v1 import hash_pb2 as pb

Result = TypeVar("Result")

_FIRST_PAUSE, _LONGEST_PAUSE, _SHUN_SECONDS = 0.02, 1.0, 5.0
_SAMPLE_SIZE = 8
_GAVE_UP = "hopsum has stopped trying: "
# A separate generator neither follows nor disturbs a program's seed.
_random = random.SystemRandom()


class Fleet:
    """The daemons that a client was given. They take turns, and one that has failed is passed over for a while."""

    def __init__(self, connections: Sequence[Connection], may_return: Callable[[], bool] = lambda: True) -> None:
        self.connections = list(connections)
        self.patience = connections[0].endpoint.patience
        self.may_return = may_return
        self._shunned_until = [0.0] * len(connections)
        self._turns = itertools.count()

    @property
    def distance(self) -> Distance:
        """Of the farthest."""
        return max(connection.distance for connection in self.connections)

    def greet(self) -> None:
        """Fails unless one answers. A flooded daemon is waited for; a wrong address shows at once."""
        start = time.monotonic()
        for rounds in itertools.count(1):
            absent, may_be_flooded = [], False
            for index, connection in enumerate(self.connections):
                try:
                    connection.info()
                except UnavailableError as error:
                    self.shun(index)
                    was_dropped = isinstance(error, CallDroppedError)
                    mistake = find_mistake(connection.endpoint) if was_dropped else None
                    may_be_flooded |= was_dropped and not mistake
                    absent.append(f"the daemon at {connection.endpoint.address}: {mistake}" if mistake else str(error))
            if len(absent) < len(self.connections):
                break
            if (left := start + self.patience - time.monotonic()) <= 0 or not may_be_flooded or not self.may_return():
                raise UnavailableError("; ".join(absent))
            _pause_after(rounds, left)
        for why in absent:
            logging.getLogger("hopsum").warning("going on without %s", why)

    def close(self) -> None:
        for connection in self.connections:
            connection.close()

    def choose(self) -> int:
        choices = self._not_shunned() or range(len(self.connections))
        return choices[next(self._turns) % len(choices)]

    def _not_shunned(self) -> list[int]:
        now = time.monotonic()
        return [index for index, until in enumerate(self._shunned_until) if until <= now]

    def check_same_storage(self, paths: Sequence[bytes]) -> None:
        """Refuses daemons that have separate copies of these paths, since damage in an unread copy would go unseen."""
        if len(self.connections) == 1:
            return
        request, first = pb.CompareStorageRequest(paths=paths[:: len(paths) // _SAMPLE_SIZE + 1]), None
        for index in self._not_shunned():
            connection = self.connections[index]
            try:
                response = connection.compare_storage(request)
            except UnavailableError:
                self.shun(index)
                continue
            if first is None:
                request, first = pb.CompareStorageRequest(marks=response.marks), connection.endpoint.address
            elif response.differing_path:
                raise UnavailableError(
                    f"the daemons at {first} and {connection.endpoint.address} do not see the same storage at "
                    f"{os.fsdecode(response.differing_path)}; to check separate copies, use one daemon at a time"
                )

    def shun(self, index: int) -> None:
        self._shunned_until[index] = time.monotonic() + _SHUN_SECONDS


class Retry:
    """Takes one piece of work from daemon to daemon, with a random, doubling pause after each round of them.

    Only UnavailableError is tried again. The work fails once it has made no progress for the fleet's patience.
    """

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._index = fleet.choose()
        self._furthest = 0
        self._failures = 0
        self._failing_since = 0.0

    @property
    def connection(self) -> Connection:
        return self._fleet.connections[self._index]

    def note_progress(self) -> None:
        self._failures = 0

    def note_position(self, position: int) -> None:
        """For work that starts over: only getting further than before is progress."""
        if position > self._furthest:
            self._furthest = position
            self.note_progress()

    def run(self, attempt: Callable[[Connection], Result]) -> Result:
        while True:
            try:
                return attempt(self.connection)
            except UnavailableError as error:
                self.after(error)

    def after(self, error: UnavailableError) -> None:
        """Raises the error unless it is worth another attempt."""
        # Work that waits on other work must not start over because that has given up.
        if any(note.startswith(_GAVE_UP) for note in getattr(error, "__notes__", ())):
            raise error
        if self._failures == 0:
            self._failing_since = time.monotonic()
        self._failures += 1
        self._fleet.shun(self._index)
        self._index = (self._index + 1) % len(self._fleet.connections)
        rounds, rest = divmod(self._failures, len(self._fleet.connections))
        if rounds == 0:  # however short the patience, each daemon gets a try
            return
        left = self._failing_since + self._fleet.patience - time.monotonic()
        if left <= 0:
            raise give_up(error, f"there was no progress within its patience of {self._fleet.patience:g} seconds")
        if not self._fleet.may_return():
            raise give_up(error, "the private daemon has ended")
        if rest == 0:
            _pause_after(rounds, left)


def _pause_after(rounds: int, left: float) -> None:
    longest = min(_FIRST_PAUSE * 2 ** min(rounds - 1, 16), _LONGEST_PAUSE)
    _Pause().wait(min(left, _random.uniform(longest / 2, longest)))


def give_up(error: UnavailableError, why: str) -> UnavailableError:
    error.add_note(_GAVE_UP + why)
    return error


class _Pause:
    def __init__(self) -> None:
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def wait(self, seconds: float) -> None:
        with cancellable(self):
            if self._cancelled.wait(seconds):
                raise Error("cancelled")


def run_once_only(
    fleet: Fleet, requests: Iterable[bytes], limit: int, attempt: Callable[[Connection, Iterator[bytes]], Result]
) -> Result:
    """For requests that can be made only once. They are kept, and so can be sent again, up to `limit` bytes."""
    source, size = iter(requests), 0
    kept: list[bytes] = []
    why_not_again = ""

    def replay() -> Iterator[bytes]:
        nonlocal size, why_not_again
        yield from kept.copy()
        try:
            for request in source:
                size += len(request)
                kept.append(request)
                if size > limit:
                    kept.clear()
                    why_not_again = f"its input can be read only once, and is over the {limit >> 20} MiB that are kept"
                yield request
        except UnavailableError:
            why_not_again = "part of its input has been read, and cannot be read again"
            raise

    def guarded(connection: Connection) -> Result:
        try:
            return attempt(connection, replay())
        except UnavailableError as error:
            if why_not_again:
                give_up(error, why_not_again)
            raise

    return Retry(fleet).run(guarded)
