"""A model's tensors: their types and shapes, and the part of each that this rank holds."""

import math
import sys
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import hopsum._native as native
from hopsum._dtensors import Box, box_of, is_dtensor, local_part, local_parts, ranks_of, whole_box
from hopsum._errors import InvalidArgumentError
from hopsum._in_process import hash_tensors
from hopsum._tensors import capsule_of, why_not_plain
from hopsum._types import FunctionOptions

# By DLPack's codes. The number of bits ends each name.
_DLPACK_TYPES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
_DLPACK_TYPES |= {10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz"}


class Loaded(NamedTuple):
    type: str  # as PyTorch and NumPy name it
    shape: tuple[int, ...]  # of the whole tensor
    box: Box  # what this rank holds of it
    size: int  # of that box, in bytes
    is_on_gpu: bool
    memory: Hashable  # the box's address and strides; two tensors are tied if they agree in every field

    @property
    def is_whole(self) -> bool:
        return self.box == whole_box(self.shape)


class LoadedTensors:
    """Each name is either `described`, or `unreadable` for a reason."""

    def __init__(self, tensors: Mapping[str, Any], names: Iterable[str]) -> None:
        self._tensors = tensors
        self.described: dict[str, Loaded] = {}
        self.unreadable: dict[str, str] = {}
        self.mesh_ranks: set[int] = set()  # the ranks that hold a part of any tensor
        for name in names:
            self._add(name, tensors[name])

    def local(self, names: Iterable[str]) -> Mapping[str, Any]:
        return local_parts(self._tensors, names)

    def digests(self, names: list[str], function: FunctionOptions) -> dict[str, bytes]:
        """Hashes them in one batch. One whose memory proves to be unmapped has no digest, and becomes unreadable."""
        try:
            return hash_tensors(self.local(names), **function) if names else {}
        except InvalidArgumentError as error:
            if len(names) > 1:
                return {name: digest for each in names for name, digest in self.digests([each], function).items()}
            self.unreadable[names[0]] = str(error)
            return {}

    def _add(self, name: str, tensor: Any) -> None:
        box = box_of(name, tensor) if is_dtensor(tensor) else None
        try:
            loaded = _describe(local_part(tensor))
        except TypeError as error:
            self.unreadable[name] = str(error).partition("; hash ")[0]  # that advice is for hash_tensors
            return
        if is_dtensor(tensor):
            self.mesh_ranks.update(ranks_of(tensor))
            shape = tuple(tensor.shape)
            loaded = loaded._replace(shape=shape, box=((0, 0),) * len(shape) if box is None else box)
        if math.prod(loaded.shape) == 0:
            loaded = loaded._replace(memory=name)  # it has no address, and so no twin
        elif loaded.size == 0:
            loaded = loaded._replace(memory=None)  # the ranks whose shards are not empty show whether it is tied
        self.described[name] = loaded


def tensors_of(model: Any) -> Mapping[str, Any]:
    if is_module(model):
        tensors = dict(model.state_dict(keep_vars=True))
        # A hook may leave a parameter out of the state, or put a copy there. The model computes with the original.
        in_state = {id(tensor) for tensor in tensors.values()}
        originals = [*model.named_parameters(), *(pair for pair in model.named_buffers() if pair[0] in tensors)]
        model = tensors | {name: tensor for name, tensor in originals if id(tensor) not in in_state}
    if not isinstance(model, Mapping):
        raise TypeError(f"expected a PyTorch module, or a mapping of names to tensors, not {type(model).__name__}")
    for name in model:
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name must be a string, not {name!r}")
    return model


def is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def _describe(tensor: Any) -> Loaded:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(tensor, torch.Tensor):
        if why := why_not_plain(torch, tensor):
            raise TypeError(why)
        kind, shape, size = str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tensor.nbytes
        strides, address, is_on_gpu = tensor.stride(), tensor.data_ptr(), tensor.is_cuda
    elif numpy and isinstance(tensor, numpy.ndarray | numpy.generic):
        array = numpy.asarray(tensor)
        if array.dtype.hasobject:
            raise TypeError("it is an array of Python objects")
        kind, shape, size = array.dtype.name if array.dtype.isnative else array.dtype.str, array.shape, array.nbytes
        strides, address, is_on_gpu = array.strides, array.ctypes.data, False
    else:
        exported = capsule_of(tensor) if hasattr(tensor, "__dlpack__") else _buffer_of(tensor)
        code, bits, shape, strides, address, is_on_gpu = native.describe_array(exported)
        kind, size = _DLPACK_TYPES.get(code, f"DLPack's type {code}").format(bits), math.prod(shape) * bits // 8
    return Loaded(kind, shape, whole_box(shape), size, is_on_gpu, (address, strides))


def _buffer_of(data: Any) -> memoryview:
    try:
        return memoryview(data)
    except TypeError:
        raise TypeError(f"it is a {type(data).__name__}, and not a tensor") from None
