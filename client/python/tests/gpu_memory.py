"""A small DLPack producer over the CUDA runtime, so that the device path is tested without any framework."""

import contextlib
import ctypes
import os
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import hopsum

_CUDA, _TO_DEVICE, _ON_DEVICE, _NON_BLOCKING, _LEGACY_STREAM = 2, 1, 3, 1, 1
UNSIGNED, FLOAT, BFLOAT = 1, 2, 4  # DLPack's codes


def _load_runtime():
    if path := os.environ.get("HOPSUM_TEST_CUDART"):
        return ctypes.CDLL(path)
    hopsum.new()  # a module from ./dev build brings the runtime with it
    for version in 12, 13:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(f"libcudart.so.{version}", os.RTLD_NOLOAD)
    return None


_runtime = _load_runtime()


def call(name, *arguments):
    code = getattr(_runtime, name)(*arguments)
    assert code == 0, f"{name} gave {code}"


def gpu_count():
    count = c_int32()
    return count.value if _runtime and _runtime.cudaGetDeviceCount(byref(count)) == 0 else 0


class _ManagedTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("context", c_void_p),
        ("deleter", c_void_p),
    ]


_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Memory:
    """Bytes on a GPU, with a stream of their own. They last until the process ends."""

    def __init__(self, data, gpu=0):
        self.gpu, self.size, self.pointer, self.stream = gpu, len(data), c_void_p(), c_void_p()
        call("cudaSetDevice", gpu)
        call("cudaMalloc", byref(self.pointer), c_size_t(max(1, len(data))))
        call("cudaMemcpy", self.pointer, data, c_size_t(len(data)), _TO_DEVICE)
        call("cudaDeviceSynchronize")
        call("cudaStreamCreateWithFlags", byref(self.stream), _NON_BLOCKING)

    def queue_copy_from(self, other):
        call("cudaSetDevice", self.gpu)
        call("cudaMemcpyAsync", self.pointer, other.pointer, c_size_t(self.size), _ON_DEVICE, self.stream)

    def tensor(self, shape=None, strides=None, offset=0, bits=8, code=UNSIGNED):
        """Its strides are in elements, and its offset in bytes."""
        return Tensor(self, (self.size - offset,) if shape is None else shape, strides, offset, bits, code)


class Tensor:
    def __init__(self, memory, shape, strides, offset, bits, code):
        self._memory = memory
        shape, strides = (None if sizes is None else (c_int64 * len(sizes))(*sizes) for sizes in (shape, strides))
        self._managed = _ManagedTensor(
            memory.pointer, _CUDA, memory.gpu, len(shape), code, bits, 1, shape, strides, offset
        )

    def __dlpack_device__(self):
        return _CUDA, self._memory.gpu

    def __dlpack__(self, *, stream):
        assert stream == _LEGACY_STREAM
        event = c_void_p()
        call("cudaSetDevice", self._memory.gpu)
        call("cudaEventCreate", byref(event))
        call("cudaEventRecord", event, self._memory.stream)
        call("cudaStreamWaitEvent", None, event, 0)
        call("cudaEventDestroy", event)
        return _new_capsule(ctypes.addressof(self._managed), b"dltensor", None)
