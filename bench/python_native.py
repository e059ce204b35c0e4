"""Times Python's own hashing beside its peers, and prints each ratio with its aim.

./dev exec scripts/python-env python bench/python_native.py [ROW...]

`large` needs the blake3 package, and `gpu` needs PyTorch and 20 GB on a GPU. A row that lacks something says so.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import hopsum

MIB = 1 << 20
# Runs once, and returns the seconds that it took.
Way = Callable[[], float]


def timed(work: Callable[[], object]) -> Way:
    return partial(timeit.timeit, work, number=1)


def least_seconds(*ways: Way, rounds: int = 9) -> list[float]:
    """The contenders take turns, so that a busy moment affects them all alike."""
    return [min(times) for times in zip(*([way() for way in ways] for _ in range(rounds)), strict=True)]


def show(name: str, size: int, ours: float, peer: str, theirs: float, aim: str) -> None:
    print(f"{name}: {size / ours / 1e9:.2f} GB/s, {theirs / ours:.2f}x {peer} (aim {aim})")


def check(is_right: bool) -> None:
    if not is_right:
        raise SystemExit("a digest is wrong")


def llama_rows() -> list[int]:
    """The 291 tensors of Llama 3 8B, as rows of 4,096 numbers of 16 bits."""
    return [128_256, 128_256, 1] + [4096, 1024, 1024, 4096, 14_336, 14_336, 14_336, 1, 1] * 32


def start_up() -> None:
    script = "import time; start = time.perf_counter(); import hopsum; print(time.perf_counter() - start)"
    (seconds,) = least_seconds(lambda: float(subprocess.check_output([sys.executable, "-c", script])))
    print(f"import hopsum: {seconds * 1e3:.1f} ms (aim under 30)")


def short() -> None:
    names, count = {"hopsum": hopsum, "hashlib": hashlib, "data": os.urandom(550)}, 50_000
    statements = "hopsum.new(data).digest()", "hashlib.sha256(data).digest()"
    ours, theirs = least_seconds(*(partial(timeit.timeit, each, globals=names, number=count) for each in statements))
    print(f"new(550 bytes).digest(): {ours / count * 1e9:.0f} ns, {ours / theirs:.2f}x SHA-256's time (aim at most 2)")


def small_file() -> None:
    def with_hashlib(path: str) -> bytes:
        with open(path, "rb") as file:
            return hashlib.sha256(file.read()).digest()

    count = 2000
    for size in 100, 4096, 65_536:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(os.urandom(size))
            ways = (partial(way, file.name) for way in (hopsum.hash_file, with_hashlib))
            ours, theirs = least_seconds(*(partial(timeit.timeit, way, number=count) for way in ways))
        time_taken = f"{ours / count * 1e6:.1f} us, {ours / theirs:.2f}x hashlib's time"
        print(f"hash_file of {size} bytes: {time_taken} (aim at most 1.5)")


def large() -> None:
    blake3, data = import_module("blake3").blake3, os.urandom(256 * MIB)
    ours, theirs = least_seconds(
        timed(lambda: hopsum.hash(data)), timed(lambda: blake3(data, max_threads=blake3.AUTO).digest()), rounds=25
    )
    show("hash of 256 MiB", len(data), ours, "blake3 on all threads", theirs, "over 1")


def column() -> None:
    import pyarrow as pa

    texts = [os.urandom(250).hex() for _ in range(1_000_000)]
    strings, encoded = pa.array(texts), [text.encode() for text in texts]
    check(hopsum.hash_column(strings).to_pylist() == [hopsum.new(each).digest() for each in encoded])

    def in_cpp() -> float:
        command = ["hopsum-micro", "--benchmark_filter=^million-items", "--benchmark_format=json"]
        runs = json.loads(subprocess.check_output([*command, "--benchmark_repetitions=3"]))["benchmarks"]
        return float(min(run["real_time"] for run in runs if run["run_type"] == "iteration")) / 1e9

    def best_of_three(work: Callable[[], object]) -> Way:
        return lambda: min(timeit.repeat(work, number=1, repeat=3))

    ours, many, loop, cpp = least_seconds(
        best_of_three(lambda: hopsum.hash_column(strings)),
        timed(lambda: list(hopsum.hash_many(encoded))),
        timed(lambda: [hashlib.sha256(each).digest() for each in encoded]),
        in_cpp,
        rounds=5,
    )
    size = 500 * len(texts)
    show("hash_column of a million 500-byte strings", size, ours, "a loop over SHA-256", loop, "4")
    show("the same", size, ours, "the C++ batch", cpp, "0.9")
    show("hash_many of the same", size, many, "a loop over SHA-256", loop, "none")


def checkpoint() -> None:
    header, size = {}, 0
    for index, rows in enumerate(llama_rows()):
        header[f"w{index}"] = {"dtype": "BF16", "shape": [rows, 256], "data_offsets": [size, size + rows * 512]}
        size += rows * 512
    text = json.dumps(header).encode()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        with path.open("wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            file.writelines(os.urandom(rows * 512) for rows in llama_rows())
            os.fsync(file.fileno())
        ours, theirs = least_seconds(
            timed(lambda: hopsum.hash_checkpoint(path)), timed(lambda: subprocess.check_output(["hopsum", path]))
        )
    show("hash_checkpoint of 291 tensors, 1 GB, cached", size, ours, "hopsum on the file", theirs, "0.9")


def gpu() -> None:
    torch = import_module("torch")
    if not torch.cuda.is_available() or torch.cuda.mem_get_info()[0] < 20e9:
        print("gpu: not measured, since PyTorch has no GPU with 20 GB free")
        return
    tensors = {
        f"w{index}": torch.randn(rows, 4096, dtype=torch.bfloat16, device="cuda")
        for index, rows in enumerate(llama_rows())
    }
    digests = hopsum.hash_tensors(tensors)
    (ours,) = least_seconds(timed(lambda: hopsum.hash_tensors(tensors)))
    theirs = 0.0
    for name, tensor in tensors.items():
        start = time.perf_counter()
        copy = tensor.cpu().view(torch.uint8).numpy()
        hashlib.sha256(copy).digest()
        theirs += time.perf_counter() - start
        check(hopsum.hash(copy) == digests[name])
    peer = f".cpu() with SHA-256, at {digests.size / theirs / 1e9:.2f} GB/s"
    name = f"hash_tensors of 291 tensors, 16 GB, on {torch.cuda.get_device_name()}"
    show(name, digests.size, ours, peer, theirs, "1,000 GB/s on an H100")


def main() -> None:
    rows = {row.__name__: row for row in (start_up, short, small_file, large, column, checkpoint, gpu)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(rows)}; by default all")
    chosen = parser.parse_args().rows or list(rows)
    if unknown := set(chosen) - rows.keys():
        parser.error(f"there is no row {unknown.pop()!r}")
    for name in chosen:
        try:
            rows[name]()
        except ModuleNotFoundError as error:
            print(f"{name}: not measured, since {error.name} is not installed")


if __name__ == "__main__":
    main()
