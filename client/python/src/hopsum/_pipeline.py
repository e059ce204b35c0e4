"""Calls that answer each request in turn. Requests go ahead of their answers, and again if a failure loses them."""

import itertools
from collections import deque
from contextlib import ExitStack, suppress
from typing import Generic, Self

from hopsum._connection import Call, Response
from hopsum._errors import UnavailableError
from hopsum._retry import Fleet, Retry


class Pipeline(Generic[Response]):
    """Spreads requests over several connections if the daemons are far away, and gives the responses in order.

    Leaving it cancels what is unanswered.
    """

    def __init__(self, fleet: Fleet, method: str, header: bytes, response: type[Response]) -> None:
        self.window = fleet.distance.window  # the most requests that may be unanswered
        self._streams = [_Stream(fleet, lane, method, header, response) for lane in range(fleet.distance.connections)]
        self._next_to_send, self._next_to_receive = itertools.cycle(self._streams), itertools.cycle(self._streams)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self.close()
                for stream in self._streams:
                    stream.wait_for_end()
        finally:
            for stream in self._streams:
                stream.cancel()

    def send(self, request: bytes) -> None:
        next(self._next_to_send).send(request)

    def receive(self) -> Response:
        return next(self._next_to_receive).receive()

    def close(self) -> None:
        """Says that no request follows, so that the calls end with their last answers and not a round trip later."""
        for stream in self._streams:
            stream.close()


class _Stream(Generic[Response]):
    def __init__(self, fleet: Fleet, lane: int, method: str, header: bytes, response: type[Response]) -> None:
        self._retry = Retry(fleet)
        self._lane, self._window = lane, fleet.distance.window
        self._method, self._header, self._response = method, header, response
        self._unanswered: deque[bytes] = deque()
        self._answers: deque[Response] = deque()  # that came while it recovered
        self._call: Call[Response] | None = None
        self._open_call = ExitStack()

    def send(self, request: bytes) -> None:
        self._unanswered.append(request)
        try:
            self._opened().send(request)
        except UnavailableError as error:
            self._recover(error)

    def receive(self) -> Response:
        if not self._answers:
            try:
                self._await_answer()
            except UnavailableError as error:
                self._recover(error)
        return self._answers.popleft()

    def close(self) -> None:
        if self._call:
            self._call.close()

    def wait_for_end(self) -> None:
        with suppress(UnavailableError):  # everything has been answered
            list(self._call.finish() if self._call else ())

    def cancel(self) -> None:
        self._open_call.close()
        self._call = None

    def _opened(self) -> Call[Response]:
        if self._call is None:
            call = self._retry.connection.call(self._method, self._response, self._lane, self._window)
            self._call = self._open_call.enter_context(call)
            self._call.send(self._header)
        return self._call

    def _await_answer(self) -> None:
        self._answers.append(self._opened().receive())
        self._unanswered.popleft()
        self._retry.note_progress()

    def _recover(self, error: UnavailableError) -> None:
        """It waits for the answers too, so that time spent on the caller's items never counts against the patience."""
        while self._unanswered:
            self.cancel()
            self._retry.after(error)
            try:
                # One alone at first, so that a daemon that fails again soon still lets the work advance.
                self._opened().send(self._unanswered[0])
                self._await_answer()
                for request in self._unanswered:
                    self._opened().send(request)
                while self._unanswered:
                    self._await_answer()
            except UnavailableError as another:
                error = another
