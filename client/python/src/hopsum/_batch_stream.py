"""Sends batches ahead of their answers, and gives their digests in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable

from hopsum._batches import Batch, Packer, Step
from hopsum._pipeline import Pipeline
from hopsum._retry import Fleet
from hopsum.v1 import hash_pb2 as pb


def hash_steps(
    fleet: Fleet, packer: Packer, steps: Iterable[Step], hash_alone: Callable[[memoryview], bytes]
) -> Generator[bytes, None, None]:
    """Gives each step's digests, one after another."""
    pending: deque[int | bytes] = deque()  # the item count of a batch on its way, or digests that wait for their turn

    def oldest() -> bytes:
        entry = pending.popleft()
        return packer.digests_of(batches.receive(), entry) if isinstance(entry, int) else entry

    with Pipeline(fleet, "HashBatch", packer.header(), pb.HashBatchResponse) as batches:
        for step in steps:
            if isinstance(step, Batch):
                batches.send(step.request)
                pending.append(step.item_count)
            else:
                pending.append(hash_alone(step))
            if len(pending) == batches.window:
                yield oldest()
        batches.close()
        while pending:
            yield oldest()
