"""Lets an asyncio task interrupt the blocking work that a thread does for it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Protocol, TypeVar

Result = TypeVar("Result")


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class Scope:
    """Cancelling it cancels all that its work is waiting for, and all that it waits for later."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._members: set[Cancellable] = set()
        self._cancelled = False

    def run(self, work: Callable[[], Result]) -> Result:
        outer = _current.set(self)
        try:
            return work()
        finally:
            _current.reset(outer)

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            members = list(self._members)
        for member in members:
            member.cancel()

    @contextmanager
    def holding(self, member: Cancellable) -> Iterator[None]:
        with self._lock:
            self._members.add(member)
        try:
            if self._cancelled:
                member.cancel()
            yield
        finally:
            with self._lock:
                self._members.remove(member)


_current: ContextVar[Scope | None] = ContextVar("hopsum_scope", default=None)


def cancellable(member: Cancellable) -> AbstractContextManager[None]:
    scope = _current.get()
    return scope.holding(member) if scope else nullcontext()
