"""Tensors on GPUs, and PyTorch's. It needs only unittest, since hopsum-check-gpu runs it on other machines."""

import ctypes
import json
import mmap
import os
import random
import struct
import tempfile
import threading
import unittest
from importlib.util import find_spec
from itertools import pairwise
from unittest import mock

import hopsum
from gpu_memory import BFLOAT, FLOAT, Memory, gpu_count

MIB = 1 << 20


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def digests_of(messages, **function):
    return {name: hopsum.new(message, **function).digest() for name, message in messages.items()}


def save_checkpoint(test, tensors):
    """Takes each tensor's type, shape and bytes. The file lasts as long as the test."""
    header, size = {}, 0
    for name, (kind, shape, data) in tensors.items():
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [size, size + len(data)]}
        size += len(data)
    text, path = json.dumps(header).encode(), test.enterContext(tempfile.TemporaryDirectory()) + "/model.safetensors"
    with open(path, "wb") as file:
        file.writelines([struct.pack("<Q", len(text)), text, *(data for _, _, data in tensors.values())])
    return path


def problems_of(test, *arguments, **options):
    with test.assertRaises(hopsum.WeightsDifferError) as caught:
        hopsum.check_weights(*arguments, **options)
    problems = caught.exception.report.problems
    return [(each.name, each.kind, each.differing_leaves, each.first_offset) for each in problems]


def unmapped_memory():
    memory = Memory(bytes(1000))
    memory.pages = mmap.mmap(-1, 4096)
    memory.pointer = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(memory.pages)))
    ctypes.CDLL(None).mprotect(memory.pointer, 4096, 0)
    return memory


@unittest.skipUnless(gpu_count(), "no GPU")
class DeviceMemory(unittest.TestCase):
    def test_tensors_of_any_size_and_alignment_are_hashed_where_they_lie(self):
        data = noise(MIB)
        memory = Memory(data)
        places = {f"{size}": (size % 7, size) for size in (0, 1, 167, 8191, 8192, 8193, 65536, 65537, MIB - 7)}
        tensors = {name: memory.tensor((size,), offset=offset) for name, (offset, size) in places.items()}
        messages = {name: data[offset : offset + size] for name, (offset, size) in places.items()}
        for function in {}, {"algorithm": "kt256", "customization": "mine"}, {"algorithm": "turboshake128"}:
            self.assertEqual(hopsum.hash_tensors(tensors, **function), digests_of(messages, **function))
        self.assertGreater(hopsum.hash_tensors(tensors).usage["gpu0"], MIB)

    def test_every_call_takes_one(self):
        data = noise(300_000)
        tensor, digest = Memory(data).tensor(), hopsum.hash(data)
        self.assertEqual(hopsum.hash(tensor), digest)
        self.assertEqual(list(hopsum.hash_many([data, tensor, tensor, data])), [digest] * 4)
        hasher = hopsum.new(b"abc")
        for part in tensor, b"def", tensor:
            hasher.update(part)
        self.assertEqual(hasher.digest(), hopsum.hash(b"abc" + data + b"def" + data))

    def test_the_host_and_all_gpus_share_a_batch(self):
        messages = {f"gpu{gpu}": noise(200_000, gpu) for gpu in range(gpu_count())}
        tensors = {name: Memory(data, gpu).tensor() for gpu, (name, data) in enumerate(messages.items())}
        digests = hopsum.hash_tensors(tensors | {"cpu": b"abc"})
        self.assertEqual(digests, digests_of(messages | {"cpu": b"abc"}))
        self.assertEqual(digests.usage.keys(), digests.keys())

    def test_queued_work_comes_first(self):
        for seed in range(5):
            new, memory = Memory(data := noise(100_000, seed)), Memory(bytes(100_000))
            memory.queue_copy_from(new)
            self.assertEqual(hopsum.hash_tensors({"w": memory.tensor()}), digests_of({"w": data}))

    def test_a_view_is_its_contiguous_copy(self):
        data = noise(200 * 300)
        memory = Memory(data)
        tensors = {
            "transposed": memory.tensor((300, 200), (1, 300)),
            "reversed": memory.tensor((len(data),), (-1,), offset=len(data) - 1),
            "expanded": memory.tensor((3, 50), (0, 1), bits=16),
        }
        columns = b"".join(data[column::300] for column in range(300))
        messages = {"transposed": columns, "reversed": data[::-1], "expanded": data[:100] * 3}
        self.assertEqual(hopsum.hash_tensors(tensors), digests_of(messages))

    def test_tied_weights_are_hashed_once(self):
        memory = Memory(noise(100_000))
        digests = hopsum.hash_tensors({"embedding": memory.tensor(), "head": memory.tensor((500, 100), bits=16)})
        self.assertEqual((digests["embedding"], digests.size), (digests["head"], 100_000))

    def test_hashing_goes_on_after_everything_is_released(self):
        tensor = Memory(data := noise(100_000)).tensor()
        hopsum.release()
        idle_threads = len(os.listdir("/proc/self/task"))
        for _ in range(2):
            self.assertEqual(hopsum.hash(tensor), hopsum.new(data).digest())
            self.assertGreater(len(os.listdir("/proc/self/task")), idle_threads + 5)
            hopsum.release()
            self.assertLess(len(os.listdir("/proc/self/task")), idle_threads + 5)

    def test_memory_that_is_not_mapped_is_an_error(self):
        with self.assertRaisesRegex(hopsum.InvalidArgumentError, "not mapped"):
            hopsum.hash_tensors({"asleep": unmapped_memory().tensor()})

    def test_data_on_the_host_can_go_to_a_gpu(self):
        digest = hopsum.hash(data := noise(300_000))
        self.addCleanup(hopsum.configure)
        hopsum.configure(backend="gpu")
        on_gpu = hopsum.hash(data)
        self.assertEqual(on_gpu, digest)
        self.assertLess(on_gpu.usage["cpu"], 20_000)


@unittest.skipUnless(gpu_count(), "no GPU")
class WeightsInDeviceMemory(unittest.TestCase):
    def test_an_intact_model_is_hashed_in_one_batch_and_stays_on_the_gpu(self):
        q, k, table = noise(90_000, 1), noise(30_000, 2), noise(60_000, 3)
        stored = {"q": ("U8", [300, 300], q), "k": ("U8", [100, 300], k), "wte": ("U8", [200, 300], table)}
        path = save_checkpoint(self, stored | {"norm.gamma": ("F32", [2], struct.pack("<2f", 1.5, 1 + 3 / 256))})
        embedding = Memory(table)
        model = {
            "net.qk": Memory(q + k).tensor((400, 300)),
            "net.wte": embedding.tensor((200, 300)),
            "net.norm.weight": Memory(struct.pack("<2H", 0x3FC0, 0x3F82)).tensor((2,), bits=16, code=BFLOAT),
            "head": embedding.tensor((200, 300)),
        }
        with (
            mock.patch("hopsum._native.compare_slices", side_effect=AssertionError("bytes crossed the bus")),
            mock.patch("hopsum._native.TensorBatch", wraps=hopsum._native.TensorBatch) as batches,
        ):
            report = hopsum.check_weights(model, path, fused={"qk": ["q", "k"]}, strict=True)
        self.assertEqual((len(report.matched), len(report.casts), report.tied), (4, 1, {"head": "net.wte"}))
        self.assertEqual(batches.call_count, 1)

    def test_damage_is_located(self):
        data = noise(size := MIB + 100)
        path = save_checkpoint(self, {"w": ("U8", [size], data), "on the host": ("U8", [3], b"abc")})
        for offsets in [0], [size - 1], [20_000, MIB - 1, MIB]:
            damaged = bytearray(data)
            for offset in offsets:
                damaged[offset] ^= 4
            model = {"w": Memory(bytes(damaged)).tensor(), "on the host": b"abc"}
            self.assertEqual(problems_of(self, model, path), [("w", "changed", len(offsets), offsets[0])])

    def test_views_and_other_forms(self):
        memory = Memory(data := noise(200 * 300))
        path = save_checkpoint(self, {"w": ("U8", [300, 200], b"".join(data[n::300] for n in range(300)))})
        self.assertTrue(hopsum.check_weights({"w": memory.tensor((300, 200), (1, 300))}, path))
        self.assertEqual(problems_of(self, {"w": memory.tensor((300, 200))}, path)[0][:3], ("w", "changed", 8))
        path = save_checkpoint(self, {"w": ("BF16", [30_000], data)})
        self.assertEqual(problems_of(self, {"w": memory.tensor((30_000,), bits=16, code=FLOAT)}, path)[0][1], "retyped")

    def test_memory_that_is_not_mapped_is_not_checked(self):
        path = save_checkpoint(self, dict.fromkeys(["awake", "asleep"], ("U8", [1000], bytes(1000))))
        model = {"awake": Memory(bytes(1000)).tensor(), "asleep": unmapped_memory().tensor()}
        self.assertEqual(problems_of(self, model, path), [("asleep", "not checked", None, None)])

    def test_shards_make_the_digest_of_the_whole(self):
        memory, function = Memory(data := noise(300_000)), hopsum._native.Function({})
        places = [(start, end - start) for start, end in pairwise([0, 5, 5, 9000, 16_384, 100_001, 100_002, 300_000])]
        shards = [(memory.tensor((size,), offset=start), start) for start, size in places]
        summaries, _, usage = hopsum._native.summarize_shards(shards, function)
        parts = [(size, summary) for (_, size), summary in zip(places, summaries, strict=True)]
        self.assertEqual(hopsum._native.join_summaries(parts, function), hopsum.hash(data))
        self.assertGreater(usage["gpu0"], 250_000)


@unittest.skipUnless(find_spec("torch"), "no PyTorch")
class PyTorchOnCpu(unittest.TestCase):
    device = "cpu"

    def setUp(self):
        global torch
        import torch

        if self.device == "cuda" and not torch.cuda.is_available():
            self.skipTest("PyTorch has no GPU")
        torch.manual_seed(0)

    def assert_standard(self, tensors):
        def bytes_of(tensor):
            # PyTorch 2.11 gets the sign wrong when it copies a lazily negated view off a GPU.
            copy = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach().resolve_neg())
            return bytes(copy.flatten().view(torch.uint8).tolist())

        self.assertEqual(hopsum.hash_tensors(tensors), digests_of({name: bytes_of(t) for name, t in tensors.items()}))

    def test_every_type(self):
        weights = torch.randn(300, 500, device=self.device)
        types = [torch.float64, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.int8, torch.bool]
        self.assert_standard({str(kind): weights.to(kind) for kind in types})
        self.assert_standard({str(kind): weights.to(kind).T for kind in types})

    def test_views(self):
        weights = torch.randn(20, 30, 40, 5, device=self.device)
        waves = torch.randn(1000, dtype=torch.complex64, device=self.device)
        views = [weights[3], weights[:, 1], weights.permute(2, 0, 3, 1), weights[..., ::2], weights[:0]]
        views += [weights[0, 0, 0, 0], weights[0, 0, 0].expand(7, 5), waves, waves.conj(), waves.conj().imag]
        views.append(weights.contiguous(memory_format=torch.channels_last))
        self.assert_standard({str(index): view for index, view in enumerate(views)})

    def test_a_model_with_gradients_and_tied_weights(self):
        model = torch.nn.Sequential(torch.nn.Embedding(500, 64), torch.nn.Linear(64, 500, bias=False)).to(self.device)
        model[1].weight = model[0].weight
        self.assert_standard(dict(model.named_parameters()))
        self.assert_standard(model.state_dict() | {"on the host": torch.arange(5)})
        self.assertEqual(hopsum.hash_tensors(model.state_dict()).size, 500 * 64 * 4)

    def save(self, tensors):
        return save_checkpoint(
            self, {name: ("F32", t.shape, bytes(t.flatten().view(torch.uint8).tolist())) for name, t in tensors.items()}
        )

    def test_a_model_that_its_device_has_cast_is_its_checkpoint(self):
        model = torch.nn.Linear(300, 200)
        model.bias.data[:4] = torch.tensor([float("nan"), float("-inf"), 1e-7, -1e-40])
        path, stored = self.save(model.state_dict()), model.to(self.device).state_dict()
        for kind in torch.float32, torch.bfloat16, torch.float16:
            loaded = {name: tensor.to(kind, copy=True) for name, tensor in stored.items()}
            self.assertTrue(hopsum.check_weights(loaded | {"weight": loaded["weight"].T.contiguous().T}, path))
            loaded["weight"].view(-1).view(torch.uint8)[100_000] ^= 1
            self.assertEqual(problems_of(self, loaded, path), [("weight", "changed", 1, 100_000)])

    def test_a_dtensor_in_a_group_of_one(self):
        from torch import distributed
        from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

        backend = "nccl" if self.device == "cuda" else "gloo"
        self.enterContext(mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo"))
        distributed.init_process_group(backend, store=distributed.HashStore(), rank=0, world_size=1)
        self.addCleanup(distributed.destroy_process_group)
        path = self.save(stored := {"w": torch.randn(300, 200)})
        model = {"w": distribute_tensor(stored["w"], init_device_mesh(self.device, (1,)), [Shard(0)])}
        self.assertEqual(hopsum.check_weights(model, path).ranks, [0])
        self.assertEqual(hopsum.hash_tensors(model, group=distributed.group.WORLD), hopsum.hash_checkpoint(path))

    def test_what_has_no_plain_elements_is_named(self):
        class Wrapper(torch.Tensor):
            @classmethod
            def __torch_dispatch__(cls, *_, **__):
                raise NotImplementedError

        (freed := torch.ones(9, device=self.device)[5:]).untyped_storage().resize_(0)
        (shrunk := torch.ones(9, 9, device=self.device).T[:, 1:]).untyped_storage().resize_(80 * 4)
        refused = {
            "freed": freed,
            "shrunk": shrunk,
            "sparse": torch.eye(3, device=self.device).to_sparse(),
            "meta": torch.empty(3, device="meta"),
            "distributed": torch.Tensor._make_wrapper_subclass(Wrapper, (3,)),
            "initialized": torch.nn.UninitializedParameter(),
        }
        for word, tensor in refused.items():
            with self.assertRaisesRegex(TypeError, f"tensor 'odd': .*{word}"):
                hopsum.hash_tensors({"fine": torch.ones(3), "odd": tensor})


class PyTorchOnGpu(PyTorchOnCpu):
    device = "cuda"

    def test_work_on_the_current_stream_comes_first(self):
        weights = torch.zeros(MIB, dtype=torch.uint8, device="cuda")
        hopsum.hash(weights)
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(500_000_000)
            weights.fill_(7)
            digest = hopsum.hash(weights)
        self.assertEqual(digest, hopsum.hash(b"\7" * MIB))
        self.assertGreater(digest.usage["gpu0"], MIB // 2)

    def test_a_full_gpu_fails_at_most_the_call_in_hand(self):
        weights = torch.ones(MIB, dtype=torch.uint8, device="cuda")
        hopsum.release()
        hogs, size = [], torch.cuda.mem_get_info()[0]
        while size >= MIB:
            try:
                hogs.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            except torch.OutOfMemoryError:
                size //= 2
        expected = hopsum.hash(b"\1" * MIB)
        try:
            self.assertEqual(hopsum.hash(weights), expected)  # the few MiB that PyTorch cannot take may be enough
        except hopsum.UnavailableError as error:
            self.assertIn("out of memory", str(error))
        finally:
            hogs.clear()
            torch.cuda.empty_cache()
        self.assertEqual(hopsum.hash(weights), expected)

    def test_a_tensor_that_changes_does_not_retire_the_gpu(self):
        weights, is_done = torch.zeros(256 * MIB, dtype=torch.int32, device="cuda"), threading.Event()

        def train():
            with torch.cuda.stream(torch.cuda.Stream()):
                while not is_done.is_set():
                    weights.add_(1)
                    torch.cuda.current_stream().synchronize()

        torch.cuda.synchronize()
        hopsum.hash(weights)
        (trainer := threading.Thread(target=train)).start()
        try:
            with self.assertRaisesRegex(hopsum.FileChangedError, "changed"):
                for _ in range(1000):
                    hopsum.hash(weights)
        finally:
            is_done.set()
            trainer.join()
        self.assertEqual(hopsum.hash(weights), hopsum.hash(weights.cpu()))

    def test_other_streams_are_not_waited_for(self):
        tensors = {str(index): torch.randn(index * 50 + 1, device="cuda") for index in range(2000)}
        hopsum.release()
        hopsum.hash(tensors["1"])  # loading the kernels waits for the device
        with torch.cuda.stream(other := torch.cuda.Stream()):
            torch.cuda._sleep(4_000_000_000)
        hopsum.hash_tensors(tensors)
        self.assertFalse(other.query())
        other.synchronize()

    def test_another_thread_can_capture_a_graph_meanwhile(self):
        tensors = {str(index): torch.randn(index * 50 + 1, device="cuda") for index in range(2000)}
        counter, graph, own = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        expected, found = hopsum.hash_tensors({name: tensor.cpu() for name, tensor in tensors.items()}), []
        hopsum.release()
        hopsum.hash(counter.add_(1))

        def check():
            with torch.cuda.stream(own):
                found.append(hopsum.hash_tensors(tensors))

        with torch.cuda.graph(graph):
            counter.add_(1)
            (checker := threading.Thread(target=check)).start()
            checker.join()
            with self.assertRaisesRegex(hopsum.InvalidArgumentError, "capturing"):
                hopsum.hash(counter)
        graph.replay()
        self.assertEqual((counter.item(), found), (2, [expected]))

    def test_all_gpus_at_once(self):
        self.assert_standard(
            {str(gpu): torch.randn(300, 500, device=gpu).T for gpu in range(torch.cuda.device_count())}
        )


@unittest.skipUnless(find_spec("cupy") and gpu_count(), "no CuPy, or no GPU")
class CuPy(unittest.TestCase):
    def test_arrays_in_device_and_in_unified_memory(self):
        import cupy

        for allocator in cupy.get_default_memory_pool().malloc, cupy.cuda.malloc_managed:
            with cupy.cuda.using_allocator(allocator):
                weights = cupy.arange(300_000, dtype=cupy.float32).reshape(600, 500)
                for view in weights, weights.T:
                    self.assertEqual(hopsum.hash(view), hopsum.hash(view.get().tobytes()))


if __name__ == "__main__":
    unittest.main()
