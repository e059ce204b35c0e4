"""Sends batches a few ahead of their answers, and sends again those that a failure left unanswered."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, suppress

from hopsum._batches import Batch, Packer, Step
from hopsum._connection import WINDOW, Call
from hopsum._errors import UnavailableError
from hopsum._retry import Fleet, Retry
from hopsum.v1 import hash_pb2 as pb


class BatchStream:
    def __init__(self, fleet: Fleet, packer: Packer) -> None:
        self._retry = Retry(fleet)
        self._packer = packer
        self._pending: deque[Batch | bytes] = deque()  # a batch on its way, or digests that wait for their turn
        self._call: Call[pb.HashBatchResponse] | None = None
        self._open_call = ExitStack()

    def run(self, steps: Iterable[Step], hash_alone: Callable[[memoryview], bytes]) -> Generator[bytes, None, None]:
        """Gives each step's digests, one after another."""
        with self._open_call:
            for step in steps:
                if isinstance(step, Batch):
                    self._send(step)
                else:
                    self._pending.append(hash_alone(step))
                if len(self._pending) == WINDOW:
                    yield self._oldest()
            while self._pending:
                yield self._oldest()
            with suppress(UnavailableError):  # everything has been answered
                list(self._call.finish() if self._call else ())

    def _send(self, batch: Batch) -> None:
        self._pending.append(batch)
        try:
            self._opened().send(batch.request)
        except UnavailableError as error:
            self._recover(error)

    def _oldest(self) -> bytes:
        while isinstance(oldest := self._pending[0], Batch):
            try:
                self._pending[0] = self._answer_to(oldest)
            except UnavailableError as error:
                self._recover(error)
        self._pending.popleft()
        return oldest

    def _opened(self) -> Call[pb.HashBatchResponse]:
        if self._call is None:
            self._call = self._open_call.enter_context(self._retry.connection.call("HashBatch", pb.HashBatchResponse))
            self._call.send(self._packer.header())
        return self._call

    def _answer_to(self, batch: Batch) -> bytes:
        digests = self._packer.digests_of(self._opened().receive(), batch.item_count)
        self._retry.note_progress()
        return digests

    def _recover(self, error: UnavailableError) -> None:
        """It waits for the answers too, so that time spent on the caller's items never counts against the patience."""
        while True:
            self._open_call.close()
            self._call = None
            self._retry.after(error)
            try:
                for place, entry in enumerate(list(self._pending)):
                    if isinstance(entry, Batch):
                        self._opened().send(entry.request)
                        self._pending[place] = self._answer_to(entry)
                return
            except UnavailableError as another:
                error = another
