"""Turns each library's tensors into what the native module reads: a buffer, or a DLPack capsule.

No library is imported here. A caller who has one of its tensors has done that.
"""

import os
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from hopsum._buffers import Data
from hopsum._errors import LimitError

_CUDA_DEVICES = (2, 13)  # DLPack's numbers for device memory and managed memory
_DEFAULT_STREAM = 1
# A batch ends once it holds this much in contiguous copies, since a model may leave little of its GPU's memory free.
_MAX_COPIED_BYTES = 256 << 20

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


Tensor: TypeAlias = Data | SupportsDLPack


class Exported(NamedTuple):
    capsule: object
    stream: int = 0  # whose work must end before the memory is read
    copied_bytes: int = 0


def holds_its_values(tensors: Mapping[str, object]) -> bool:
    """Any other mapping may load each value when it is asked for, even into one buffer."""
    return getattr(type(tensors), "items", None) in (dict.items, OrderedDict.items)


def export_in_batches(
    tensors: Mapping[str, Any], add: Callable[[str, object], None], finish: Callable[[], None]
) -> None:
    """Calls `add` for each tensor, and `finish` when those added so far must be read and let go of."""
    copied_bytes, is_lazy = 0, not holds_its_values(tensors)
    streams: dict[int, int] = {}
    for name, tensor in tensors.items():
        try:
            exported = export(tensor, streams)
            add(name, exported)
        except (TypeError, LimitError) as error:
            raise type(error)(f"tensor {name!r}: {error}") from error.__cause__
        copied_bytes += exported.copied_bytes if isinstance(exported, Exported) else 0
        if copied_bytes >= _MAX_COPIED_BYTES or is_lazy:
            finish()
            copied_bytes = 0
    finish()


def map_batches(
    tensors: Mapping[str, Any],
    arguments: Mapping[str, _Argument],
    call: Callable[[list[tuple[object, _Argument]]], list[_Result]],
) -> dict[str, _Result]:
    """Gives each name's result. `call` takes a batch of exported tensors, each with its argument."""
    batch: dict[str, tuple[object, _Argument]] = {}
    results: dict[str, _Result] = {}

    def add(name: str, exported: object) -> None:
        batch[name] = exported, arguments[name]

    def finish() -> None:
        if batch:
            results.update(zip(batch, call(list(batch.values())), strict=True))
        batch.clear()

    export_in_batches(tensors, add, finish)
    return results


def export(tensor: Any, streams: dict[int, int] | None = None) -> object:
    """What it does not know, it leaves as it is. `streams` keeps PyTorch's current ones, which are slow to ask for."""
    torch, numpy, cupy = sys.modules.get("torch"), sys.modules.get("numpy"), sys.modules.get("cupy")
    if torch and isinstance(tensor, torch.Tensor):
        try:
            return _from_torch(torch, tensor, {} if streams is None else streams)
        except (BufferError, NotImplementedError) as error:
            raise TypeError(f"it cannot be read in place: {error}") from error
    if numpy and isinstance(tensor, numpy.ndarray | numpy.generic):
        return _from_numpy(numpy, tensor)
    if cupy and isinstance(tensor, cupy.ndarray):
        return _from_cupy(cupy, tensor)
    if hasattr(tensor, "__dlpack__"):
        return Exported(capsule_of(tensor))
    if isinstance(tensor, str | os.PathLike):
        raise TypeError("encode text before hashing it; for a file's name, use hash_file")
    return tensor


def capsule_of(tensor: Any) -> object:
    try:
        # The producer makes the stream that is named wait for its own.
        stream = {"stream": _DEFAULT_STREAM} if tensor.__dlpack_device__()[0] in _CUDA_DEVICES else {}
        try:
            return tensor.__dlpack__(max_version=(1, 1), **stream)
        except TypeError:  # it is from before DLPack 1.0
            return tensor.__dlpack__(**stream)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"it cannot be read in place, so try a NumPy copy: {error}") from error


def _from_numpy(numpy: Any, array: Any) -> object:
    if array.dtype.hasobject:
        raise TypeError("an array of Python objects holds addresses, not data")
    # Neither buffers nor NumPy's DLPack can name bfloat16, float8 or times.
    return numpy.asarray(array).view(f"V{array.itemsize}") if array.nbytes else b""


def _from_cupy(cupy: Any, array: Any) -> Exported:
    with array.device:
        plain = array if array.flags.c_contiguous else cupy.ascontiguousarray(array)
        capsule = capsule_of(plain.reshape(-1).view(cupy.uint8))
    return Exported(capsule, copied_bytes=0 if plain is array else plain.nbytes)


def _from_torch(torch: Any, tensor: Any, streams: dict[int, int]) -> Exported:
    if why := why_not_plain(torch, tensor):
        raise TypeError(why)
    tensor = tensor.detach() if tensor.requires_grad else tensor
    plain = tensor.resolve_conj().resolve_neg() if tensor.is_conj() or tensor.is_neg() else tensor
    stream = 0
    if plain.is_cuda:
        plain, gpu = plain.contiguous(), plain.get_device()
        if gpu not in streams:
            streams[gpu] = torch.cuda.current_stream(gpu).cuda_stream
        stream = streams[gpu]
    copied_bytes = 0 if plain is tensor else plain.nbytes
    if plain.element_size() == 1:  # DLPack lacks some of the 8-bit types
        plain = plain.view(torch.uint8)
    return Exported(torch.utils.dlpack.to_dlpack(plain), stream, copied_bytes)


def why_not_plain(torch: Any, tensor: Any) -> str | None:
    kind = type(tensor)
    if kind is not torch.Tensor and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        advice = "hash it with hash_tensors(group=), or hash its full_tensor() or its parts"
        return f"a {kind.__name__} is distributed, or wraps other tensors; {advice}"
    if kind is not torch.Tensor and torch.nn.parameter.is_lazy(tensor):
        return "it has not been initialized"
    if tensor.is_meta:
        return "a meta tensor has no data"
    if tensor.is_nested:
        return "a nested tensor has no one shape; hash its parts"
    if tensor.layout is not torch.strided:
        return f"its layout is {tensor.layout}; hash its to_dense() or its parts"
    if tensor.is_quantized:
        return "a quantized tensor's scale is not among its elements; hash its int_repr() or dequantize()"
    if not (tensor.is_cuda or tensor.is_cpu):
        return f"it is on {tensor.device}, and neither the CPU nor a CUDA GPU"
    if tensor.untyped_storage().nbytes() < _storage_needed_by(tensor):
        return "its storage has been freed or shrunk, as distributed training does between steps"
    return None


def _storage_needed_by(tensor: Any) -> int:
    count: int = tensor.numel()
    if count == 0:
        return 0
    if not tensor.is_contiguous():
        count = 1 + sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((tensor.storage_offset() + count) * tensor.element_size())
