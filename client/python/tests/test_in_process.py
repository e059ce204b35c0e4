"""Hashing with no daemon: messages, files, items and columns."""

import copy
import ctypes
import hashlib
import itertools
import os
import pickle
import random
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hopsum
from hopsum._buffers import bytes_of
from support import COLUMNS, MIB, expected, noise

FUNCTIONS = [
    ({}, []),
    ({"algorithm": "KT256", "length": 100, "customization": "é"}, ["-a", "kt256", "-l", "100", "--custom", "é"]),
    ({"algorithm": "m14"}, ["-a", "m14"]),
    ({"algorithm": "turboshake128", "domain": 7}, ["-a", "turboshake128", "--domain", "07"]),
    ({"algorithm": "turboshake256"}, ["-a", "turboshake256"]),
]


def python(script):
    return subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True, timeout=120).split()


@pytest.mark.parametrize(("function", "flags"), FUNCTIONS)
@pytest.mark.parametrize("size", [0, 550, 8192, 16384, 2 * MIB, 5 * MIB + 1])
def test_every_call_gives_the_programs_digest(tmp_path, function, flags, size):
    (path := tmp_path / "file").write_bytes(data := noise(size))
    digest = expected(data, *flags)
    assert hopsum.new(data, **function).digest() == hopsum.hash(data, **function) == digest
    assert hopsum.hash_file(path, **function) == hopsum.hash_tensors({"a": data}, **function)["a"] == digest
    assert list(hopsum.hash_many([data, bytearray(data), data], **function)) == [digest] * 3
    assert hopsum.hash_column(pa.array([data, None]), **function).to_pylist() == [digest, None]
    assert hopsum.hash(data).size == sum(hopsum.hash_file(path).usage.values()) == size


@pytest.mark.parametrize("function", [function for function, _ in FUNCTIONS])
def test_a_hash_object_takes_any_pieces_and_goes_on_after_a_digest(function):
    chance, data, hasher, done = random.Random(1), memoryview(noise(24 * MIB)), hopsum.new(**function), 0
    while done < len(data):
        size = chance.choice([1, 8191, 8192, 70_000, 2 * MIB, 3 * MIB + 5])
        hasher.update(data[done : done + size])
        done += size
        assert hasher.digest() == hopsum.hash(data[:done], **function)


def test_a_hash_object_is_like_hashlibs(tmp_path):
    hasher = hopsum.new(b"a", usedforsecurity=False)
    twins = [hasher.copy(), copy.copy(hasher), copy.deepcopy(hasher)]
    hasher.update(b"bc")
    assert [twin.digest() for twin in twins] == [expected(b"a")] * 3
    assert pickle.loads(pickle.dumps(hopsum.new)) is hopsum.new
    assert (hasher.name, hasher.digest_size, hasher.block_size) == ("kt128", 32, 168)
    assert hasher.hexdigest(200) == expected(b"abc", "-l", "200").hex()
    (path := tmp_path / "file").write_bytes(data := noise(MIB))
    with path.open("rb") as file:
        assert hashlib.file_digest(file, hopsum.new).digest() == expected(data)


@pytest.mark.parametrize("algorithm", ["kt128", "kt256", "koala"])
def test_a_key_makes_a_tag(tmp_path, algorithm):
    (tmp_path / "key").write_bytes(key := noise(32))
    for data in b"abc", noise(2 * MIB):
        tag = expected(data, "-a", algorithm, "--key-file", tmp_path / "key")
        assert hopsum.new(data, key=key, algorithm=algorithm).digest() == tag


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        ({"algorithm": "blake3"}, ValueError, "no algorithm 'blake3'"),
        ({"algorithm": "koala"}, ValueError, "needs a key"),
        ({"length": 0}, ValueError, "at least 1"),
        ({"length": 1.5}, TypeError, "integer"),
        ({"domain": 1}, ValueError, "no domain"),
        ({"algorithm": "turboshake128", "domain": 257}, ValueError, "domain byte from"),
        ({"customization": 5}, TypeError, "bytes-like"),
        ({"lenght": 5}, TypeError, "no option 'lenght'"),
        ({"key": b""}, (ValueError, TypeError), "key"),
    ],
)
def test_a_wrong_function_is_named(function, error, words):
    for call in hopsum.new, hopsum.hash, lambda _, **function: hopsum.hash_many([], **function):
        with pytest.raises(error, match=words):
            call(b"", **function)


@pytest.mark.parametrize("data", ["text", None, 5, [1], (1, 2), np.array([b"a"], object), (ctypes.c_char_p * 1)(b"a")])
def test_what_is_not_data_is_refused(data):
    for call in hopsum.new, hopsum.hash, hopsum.new().update:
        with pytest.raises(TypeError):
            call(data)


def test_threads_may_share_a_hash_object():
    hasher, pieces = hopsum.new(), [bytes(size) for size in (5, 100_000, 3 * MIB)] * 8
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hasher.update, pieces))
    assert hasher.digest() == hopsum.hash(b"".join(pieces))


def test_files_that_are_not_plain(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        hopsum.hash_file(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        hopsum.hash_file(tmp_path)
    # The writer is a Python thread, so this ends only if the GIL is released.
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[data := noise(3 * MIB)], daemon=True).start()
    assert hopsum.hash_file(pipe) == expected(data)


def test_small_files_with_holes_or_a_false_size(tmp_path):
    with (path := tmp_path / "sparse").open("wb") as file:
        file.truncate(500_000)
    assert hopsum.hash_file(path) == expected(bytes(500_000))
    assert hopsum.hash_file("/proc/version") == expected(Path("/proc/version").read_bytes())


def test_a_buffer_that_counts_its_elements_is_hashed_whole():
    class Buffer(ctypes.Structure):
        _fields_ = [
            *[(name, ctypes.c_void_p) for name in ("buf", "obj", "len", "itemsize")],
            *[(name, ctypes.c_int) for name in ("readonly", "ndim")],
            ("format", ctypes.c_char_p),
            *[(name, ctypes.POINTER(ctypes.c_ssize_t)) for name in ("shape", "strides", "suboffsets", "internal")],
        ]

    memory = ctypes.create_string_buffer(data := noise(400), 400)
    shape, strides = (ctypes.c_ssize_t * 2)(10, 10), (ctypes.c_ssize_t * 2)(40, 4)
    as_from_cupy = Buffer(ctypes.addressof(memory), None, 100, 4, 1, 2, b"f", shape, strides)
    make_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)(("PyMemoryView_FromBuffer", ctypes.pythonapi))
    view = make_view(ctypes.addressof(as_from_cupy))
    assert view.nbytes == 100
    assert hopsum.hash(view) == hopsum.new(view).digest() == expected(data)
    with pytest.raises(TypeError, match="misstates its size"):
        bytes_of(view)


@pytest.mark.parametrize("pointer", [ctypes.c_char_p(b"abc"), ctypes.c_wchar_p("abc"), ctypes.pointer(ctypes.c_int())])
def test_the_client_refuses_pointers_too(pointer):
    for take in hopsum.hash, bytes_of:
        with pytest.raises(TypeError, match="addresses"):
            take(pointer)


def test_release_stops_the_threads_until_they_are_needed_again():
    script = """
        import hopsum, os
        hopsum.configure(threads=2)
        for _ in range(2):
            print(hopsum.hash(bytes(8 << 20)).hex(), len(os.listdir("/proc/self/task")) > 1)
            hopsum.release()
            print(len(os.listdir("/proc/self/task")))
    """
    assert python(script) == [expected(bytes(8 * MIB)).hex(), "True", "1"] * 2


def test_items_are_read_lazily_and_may_reuse_their_buffer():
    def items():
        buffer = memoryview(bytearray(3 * MIB))
        for index, size in enumerate([10, 10, 3 * MIB, 3 * MIB, 0]):
            buffer[0] = index
            yield buffer[:size]

    assert list(hopsum.hash_many(items())) == [hopsum.hash(item) for item in items()]
    texts = itertools.islice(hopsum.hash_many(f"é{number}" for number in itertools.count()), 70_000)
    assert list(texts) == [hopsum.new(f"é{number}".encode()).digest() for number in range(70_000)]
    for failing, error in ((bytes(1 // number) for number in (1, 0)), ZeroDivisionError), ([b"\0", None], TypeError):
        digests = hopsum.hash_many(failing)
        assert next(digests) == expected(b"\0")
        with pytest.raises(error, match="item 1"):
            next(digests)
    with pytest.raises(TypeError, match="iterable of items"):
        hopsum.hash_many("text")


@pytest.mark.parametrize("column", [*COLUMNS, pa.chunked_array([], pa.string()), pa.array([b"", None], pa.binary(0))])
def test_a_column_gives_each_rows_digest_and_keeps_nulls(column):
    rows = [row.encode() if isinstance(row, str) else row for row in column.to_pylist()]
    digests = hopsum.hash_column(column, length=20)
    digests.validate(full=True)
    assert digests.equals(
        pa.array([row if row is None else hopsum.hash(row, length=20) for row in rows], pa.binary(20))
    )


@pytest.mark.parametrize("kind", ["str", "category", object])
def test_a_pandas_column(kind):
    column = pd.Series(["a", None, "b", "a"], dtype=kind)
    for form in column, column.array, pd.Index(column):
        assert hopsum.hash_column(form).to_pylist() == [expected(b"a"), None, expected(b"b"), expected(b"a")]


def test_other_columns_are_refused():
    for column in pa.array([1]), pa.array([1]).dictionary_encode(), pa.table({"a": ["b"]}), ["a"], None:
        with pytest.raises(TypeError, match="column"):
            hopsum.hash_column(column)
    with pytest.raises(ValueError, match="outside its data"):
        hopsum.hash_column(pa.DictionaryArray.from_arrays(pa.array([5]), pa.array(["a"]), safe=False))


def test_importing_and_hashing_load_no_more_than_they_need():
    script = """
        import sys, hopsum
        def show():
            print({"grpc", "google", "numpy", "asyncio"}.isdisjoint(sys.modules), "hopsum._native" in sys.modules)
        show()
        print("cuda" in open("/proc/self/maps").read())
        hopsum.hash(b"")
        show()
    """
    assert python(script) == ["True", "False", "False", "True", "True"]


def test_ctrl_c_ends_a_long_call_and_leaves_a_hash_object_as_it_was():
    script = """
        import hopsum, numpy, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        endless, hasher = numpy.broadcast_to(numpy.zeros(1 << 20), (1 << 30, 1 << 20)), hopsum.new(b"abc")
        for call in hopsum.hash, hasher.update, lambda _: hopsum.hash_file("/dev/zero"), lambda data: hopsum.hash_tensors({"a": data}):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                call(endless)
            except KeyboardInterrupt:
                print(hasher.hexdigest())
    """  # noqa: E501
    assert python(script) == [expected(b"abc").hex()] * 4


def test_an_update_that_cannot_end_first_is_not_waited_for():
    script = """
        import hopsum, numpy, os, signal, threading, time
        endless, hasher = numpy.broadcast_to(numpy.zeros(1 << 20), (1 << 30, 1 << 20)), hopsum.new()
        def show(call):
            try:
                call()
            except hopsum.Error as error:
                print(str(error).split()[-1], flush=True)
        signal.signal(signal.SIGALRM, lambda *_: hasher.digest())
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        show(lambda: hasher.update(endless))
        threading.Thread(target=hasher.update, args=[endless], daemon=True).start()
        time.sleep(0.5)
        show(hasher.digest) if os.fork() == 0 else os.wait()
        os._exit(0)
    """
    assert python(script) == ["interrupted", "forked"]


def test_a_forked_child_hashes_and_the_process_ends_while_a_thread_does():
    script = """
        import hopsum, os, sys, threading, time
        data = bytes(8 << 20)
        def hash_for_ever():
            while True:
                hopsum.hash(data)
                hopsum.hash(data[:100_000])
        hopsum.hash(data)
        threading.Thread(target=hash_for_ever, daemon=True).start()
        slow = (time.sleep(0.001) or b"a" * count for count in range(10**9))
        threading.Thread(target=list, args=[hopsum.hash_many(slow)], daemon=True).start()
        for _ in range(5):
            if os.fork() == 0:
                print(hopsum.hash(data).hex())
                hopsum.configure(threads=1)
                sys.exit()
            assert os.wait()[1] == 0
    """
    assert python(script) == [expected(bytes(8 * MIB)).hex()] * 5


def test_wrong_settings_change_nothing():
    for settings in {"backend": "tpu"}, {"threads": 0}:
        with pytest.raises(hopsum.InvalidArgumentError):
            hopsum.configure(**settings)
    assert hopsum.hash(bytes(3 * MIB)) == expected(bytes(3 * MIB))
