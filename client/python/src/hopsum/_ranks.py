"""Collectives over torch.distributed, in which an error on one rank is raised on all."""

import pickle
from collections.abc import Callable, Sequence
from importlib import import_module
from io import BytesIO
from typing import Any, Generic, NamedTuple, TypeVar

from hopsum._errors import Error, InvalidArgumentError

_Result = TypeVar("_Result")


class _Failure(NamedTuple):
    kind: type[Exception]
    message: str


class Attempt(Generic[_Result]):
    """Runs `work`, and holds back any error until the other ranks have heard of it."""

    def __init__(self, work: Callable[[], _Result]) -> None:
        self._error: Exception | None = None
        try:
            self._result = work()
        except Exception as error:
            self._error = error

    def result(self) -> _Result:
        if self._error is not None:
            raise self._error
        return self._result

    def share(self, groups: Sequence[Any]) -> dict[int, _Result]:
        """Gives every rank's result, by its global rank. With several groups, they are the axes of a mesh."""
        distributed = import_module("torch.distributed")
        outcomes = {distributed.get_rank(): self._pickled()}
        for group in groups:
            if group == distributed.GroupMember.NON_GROUP_MEMBER:
                raise InvalidArgumentError("this rank is not in the group")
            if not isinstance(group, distributed.ProcessGroup):
                raise TypeError(f"group takes a process group, such as mesh.get_group(), not {type(group).__name__}")
            gathered: list[Any] = [None] * distributed.get_world_size(group)
            distributed.all_gather_object(gathered, outcomes, group=group)
            outcomes = {rank: outcome for each in gathered for rank, outcome in each.items()}
        results = {rank: pickle.loads(outcomes[rank]) for rank in sorted(outcomes)}
        for rank, result in results.items():
            if isinstance(result, _Failure):
                raise result.kind(f"rank {rank}: {result.message}") from self._error
        return results

    def _pickled(self) -> bytes:
        try:
            return pickle.dumps(self.result())
        except Exception as error:
            if isinstance(error, Error) or type(error) is TypeError:
                return pickle.dumps(_Failure(type(error), str(error)))
            return pickle.dumps(_Failure(Error, f"{type(error).__name__}: {error}"))


def exchange(group: Any, outgoing: dict[int, bytes], incoming_sizes: dict[int, int]) -> dict[int, BytesIO]:
    """Sends each rank of the group its own bytes, and gives those that each sent here. Both are by global rank."""
    torch, distributed = import_module("torch"), import_module("torch.distributed")
    ranks = distributed.get_process_group_ranks(group)
    sent_sizes, received_sizes = [len(outgoing[rank]) for rank in ranks], [incoming_sizes[rank] for rank in ranks]
    device = "cpu" if "cpu:" in distributed.get_backend_config(group) else "cuda"
    received = bytearray()
    buffers: list[Any] = []

    def tensor_over(data: bytearray) -> Any:
        return torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0, dtype=torch.uint8, device="cpu")

    def allocate() -> None:
        received.extend(bytes(sum(received_sizes)))
        sent = bytearray().join(outgoing[rank] for rank in ranks)
        buffers.extend(tensor_over(data).to(device) for data in (received, sent))

    Attempt(allocate).share([group])
    distributed.all_to_all_single(*buffers, received_sizes, sent_sizes, group=group)
    tensor_over(received).copy_(buffers[0])
    stream = BytesIO(received)
    return {rank: BytesIO(stream.read(incoming_sizes[rank])) for rank in ranks}


def name_ranks(ranks: Sequence[int]) -> str:
    shown = 8
    more = f" and {len(ranks) - shown} more" * (len(ranks) > shown)
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:shown]))}{more}"
