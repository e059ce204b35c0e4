"""`hash_tensors` as a collective, which gives the digest of a whole tensor from the ranks' shards.

Each rank makes a summary of its shard, in which a chaining value stands for each whole leaf. One rank for each tensor
receives the summaries and finishes the digest.
"""

import math
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import hopsum._native as native
from hopsum._dtensors import box_of, is_dtensor, local_parts, whole_box
from hopsum._errors import InvalidArgumentError
from hopsum._in_process import count_hashed, hash_tensors, require_mapping
from hopsum._ranks import Attempt, exchange, name_ranks
from hopsum._tensor_digests import TensorDigests
from hopsum._tensors import map_batches
from hopsum._types import FunctionOptions


class _Shard(NamedTuple):
    """One rank's bytes of a tensor."""

    form: str  # the whole tensor's type and shape
    whole_size: int
    start: int
    size: int
    summary_size: int = 0
    summary_digest: bytes = b""  # shows whether replicas agree


class _Holdings(NamedTuple):
    """What a rank tells the others."""

    function: bytes  # its digest of no bytes, which tells it from any other
    tensors: dict[str, bytes | _Shard | None]  # a whole tensor's digest; None on a rank outside the tensor's mesh


def hash_across_ranks(tensors: Mapping[str, Any], group: Any, function: FunctionOptions) -> TensorDigests:
    digests, summaries = TensorDigests(), dict[str, bytes]()
    holdings = Attempt(lambda: _hash_here(tensors, function, digests, summaries)).share([group])
    # All ranks now know the same, so an error in the plan is raised on each.
    wholes, sharded = _plan(holdings)
    ranks, this_rank = list(holdings), import_module("torch.distributed").get_rank()
    by_size = sorted(sharded, key=lambda name: -sum(shard.size for shard in sharded[name].values()))
    owned = {rank: by_size[index :: len(ranks)] for index, rank in enumerate(ranks)}

    outgoing = {
        owner: b"".join(summaries[name] for name in names if this_rank in sharded[name])
        for owner, names in owned.items()
    }
    mine = {name: sharded[name] for name in owned[this_rank]}
    sizes = {rank: sum(shards[rank].summary_size for shards in mine.values() if rank in shards) for rank in ranks}
    incoming = exchange(group, outgoing, sizes)

    def join(shards: dict[int, _Shard]) -> bytes:
        parts = [(shard.size, incoming[rank].read(shard.summary_size)) for rank, shard in shards.items()]
        return native.join_summaries(parts, native.Function(function))

    for joined in Attempt(lambda: {name: join(shards) for name, shards in mine.items()}).share([group]).values():
        wholes |= joined
    digests.update((name, wholes[name]) for name in holdings[this_rank].tensors)
    return digests


def _hash_here(
    tensors: Mapping[str, Any], function: FunctionOptions, counts: TensorDigests, summaries: dict[str, bytes]
) -> _Holdings:
    """Also counts the bytes that it hashes, and fills in the summary of each shard."""
    require_mapping(tensors)
    chosen = native.Function(function)
    held: dict[str, bytes | _Shard | None] = {name: _holding_of(name, tensor) for name, tensor in tensors.items()}
    wholes = hash_tensors(local_parts(tensors, [name for name in held if held[name] == b""]), **function)
    count_hashed(counts, wholes.size, wholes.usage)
    held |= wholes

    def summarize(batch: list[tuple[object, int]]) -> list[bytes]:
        made, size, usage = native.summarize_shards(batch, chosen)
        count_hashed(counts, size, usage)
        return made

    shards = {name: shard for name, shard in held.items() if isinstance(shard, _Shard)}
    summaries |= map_batches(local_parts(tensors, shards), {name: shards[name].start for name in shards}, summarize)
    for name, summary in summaries.items():
        held[name] = shards[name]._replace(summary_size=len(summary), summary_digest=native.new(summary).digest())
    return _Holdings(native.hash(b"", chosen)[0], held)


def _holding_of(name: str, tensor: Any) -> bytes | _Shard | None:
    """For a whole tensor it is an empty digest."""
    if not is_dtensor(tensor):
        return b""
    if (box := box_of(name, tensor)) is None:
        return None
    if all(placement.is_replicate() for placement in tensor.placements):
        return b""
    if box[1:] != whole_box(tensor.shape[1:]):
        raise TypeError(
            f"tensor {name!r}: it is sharded along another axis than the first, which only check_weights takes"
        )
    row_size = math.prod(tensor.shape[1:]) * tensor.element_size()
    first_row, rows = box[0]
    form = f"{tensor.dtype} {tuple(tensor.shape)}"
    return _Shard(form, tensor.shape[0] * row_size, first_row * row_size, rows * row_size)


def _plan(holdings: dict[int, _Holdings]) -> tuple[dict[str, bytes], dict[str, dict[int, _Shard]]]:
    """The digests of the whole tensors, and for each sharded one the ranks whose shards make it up, in order."""
    if len({each.function for each in holdings.values()}) > 1:
        raise InvalidArgumentError("the ranks did not all ask for the same function")
    wholes, sharded = {}, {}
    for name in dict.fromkeys(name for each in holdings.values() for name in each.tensors):
        if lacking := [rank for rank, each in holdings.items() if name not in each.tensors]:
            raise InvalidArgumentError(f"tensor {name!r}: it was not given on {name_ranks(lacking)}")
        held = {rank: each.tensors[name] for rank, each in holdings.items()}
        digests = {rank: each for rank, each in held.items() if isinstance(each, bytes)}
        shards = {rank: each for rank, each in held.items() if isinstance(each, _Shard)}
        if (digests and shards) or len({shard.form for shard in shards.values()}) > 1:
            raise InvalidArgumentError(f"tensor {name!r}: the ranks disagree on its type, shape or placements")
        if digests:
            wholes[name] = digests[_one_replica(name, digests)]
        else:
            sharded[name] = _shards_in_order(name, shards)
    return wholes, sharded


def _shards_in_order(name: str, shards: dict[int, _Shard]) -> dict[int, _Shard]:
    replicas: dict[tuple[int, int], dict[int, bytes]] = {}
    for rank, shard in shards.items():
        if shard.size > 0:
            replicas.setdefault((shard.start, shard.size), {})[rank] = shard.summary_digest
    starts, ends = [start for start, _ in sorted(replicas)], [start + size for start, size in sorted(replicas)]
    if not shards or [*starts, next(iter(shards.values())).whole_size] != [0, *ends]:
        raise InvalidArgumentError(f"tensor {name!r}: the shards of the group's ranks do not make up the whole of it")
    ranks = [_one_replica(name, replicas[place]) for place in sorted(replicas)]
    return {rank: shards[rank] for rank in ranks}


def _one_replica(name: str, digests: dict[int, bytes]) -> int:
    """Gives a rank. Any one's digest would hide that another replica is damaged, so they must all agree."""
    first = min(digests)
    if others := [rank for rank in digests if digests[rank] != digests[first]]:
        raise InvalidArgumentError(
            f"tensor {name!r}: it has no one digest; its replica on rank {first} differs from {name_ranks(others)}"
        )
    return first
