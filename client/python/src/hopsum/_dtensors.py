"""Which part of one of PyTorch's DTensors this rank holds."""

import math
import operator
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, TypeAlias

from hopsum._tensors import holds_its_values

# The first index and the number of indexes, along each axis.
Box: TypeAlias = tuple[tuple[int, int], ...]


def whole_box(shape: Iterable[int]) -> Box:
    return tuple((0, extent) for extent in shape)


def is_dtensor(tensor: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def local_part(tensor: Any) -> Any:
    if not is_dtensor(tensor):
        return tensor
    with sys.modules["torch"].no_grad():
        return tensor.to_local()


class _LocalParts(Mapping[str, Any]):
    def __init__(self, tensors: Mapping[str, Any], names: Iterable[str]) -> None:
        self._tensors, self._names = tensors, list(names)

    def __getitem__(self, name: str) -> Any:
        return local_part(self._tensors[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def local_parts(tensors: Mapping[str, Any], names: Iterable[str]) -> Mapping[str, Any]:
    """What this rank holds of the named tensors. The result is lazy if `tensors` may be."""
    parts = _LocalParts(tensors, names)
    return dict(parts) if holds_its_values(tensors) else parts


def ranks_of(tensor: Any) -> list[int]:
    ranks: list[int] = tensor.device_mesh.mesh.flatten().tolist()
    return ranks


def mesh_groups(tensors: Iterable[Any]) -> list[Any]:
    """A group for each axis of the largest mesh that this rank is in. There are none if there is no DTensor."""
    meshes = [each.device_mesh for each in tensors if is_dtensor(each) and each.device_mesh.get_coordinate()]
    return max(meshes, key=lambda mesh: (mesh.size(), tuple(mesh.shape))).get_all_groups() if meshes else []


def box_of(name: str, tensor: Any) -> Box | None:
    """It is None on a rank outside the tensor's mesh. Raises TypeError unless the rank holds a box of the tensor."""
    cuts = _cuts_of(name, tensor)
    if (coordinate := tensor.device_mesh.get_coordinate()) is None:
        return None
    box = []
    for count, mesh_axes in zip(tensor.shape, cuts, strict=True):
        start = 0
        for mesh_axis in mesh_axes:
            step = -(-count // tensor.device_mesh.size(mesh_axis))  # as in torch.chunk
            skipped = min(count, step * coordinate[mesh_axis])
            start, count = start + skipped, min(step, count - skipped)
        box.append((start, count))
    expected, local = tuple(count for _, count in box), local_part(tensor)
    if tuple(local.shape) != expected and (local.numel() or math.prod(expected)):
        raise TypeError(f"tensor {name!r}: its shard is {tuple(local.shape)}, but its placements make {expected}")
    return tuple(box)


def _cuts_of(name: str, tensor: Any) -> list[list[int]]:
    """For each of the tensor's axes, the mesh's axes that cut it, in the order in which they do."""
    cuts: list[list[int]] = [[] for _ in tensor.shape]
    for mesh_axis, placement in reversed(list(enumerate(tensor.placements))):
        kind = type(placement).__name__
        if kind == "Replicate":
            continue
        # A strided shard, as from FSDP over tensor parallelism, is cut after later axes have made split_factor pieces.
        later = cuts[placement.dim] if kind in ("Shard", "_StridedShard") else None
        pieces = list(accumulate(map(tensor.device_mesh.size, later or []), operator.mul, initial=1))
        if later is None or (factor := getattr(placement, "split_factor", 1)) not in pieces:
            raise TypeError(f"tensor {name!r}: its placement {placement!r} is not supported")
        later.insert(pieces.index(factor), mesh_axis)
    return cuts
