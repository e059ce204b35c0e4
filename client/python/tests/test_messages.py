"""Hashing one message: buffers, streams and the hashlib-style object."""

import array
import copy
import hashlib
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hopsum
from support import MIB, ROOT, expected, noise


def spelled(text):
    kind, value = text.split(":")
    return bytes.fromhex(value) if kind == "hex" else (bytes(range(251)) * (int(value) // 251 + 1))[: int(value)]


@pytest.mark.parametrize("algorithm", ["kt128", "kt256", "m14", "turboshake128", "turboshake256"])
def test_published_answers_by_every_route(client, tmp_path, algorithm):
    lines = (ROOT / "tests/data/known_answers.txt").read_text().splitlines()
    cases = [line.split()[1:] for line in lines if line.startswith(algorithm + " ")]
    assert len(cases) >= 15
    for message, customization, domain, skip, output in cases:
        data, answer, skip = spelled(message), bytes.fromhex(output), int(skip)
        function = {
            "algorithm": algorithm,
            "length": skip + len(answer),
            "customization": spelled(customization),
            "domain": int(domain) or None,
        }
        (tmp_path / "message").write_bytes(data)
        digests = [
            client.hash(data, **function),
            hopsum.hash(data, **function),
            hopsum.new(data, **function).digest(),
            client.hash_stream([data[:100], data[100:]], **function),
            client.hash_file(tmp_path / "message", **function),
            client.hash_path(tmp_path / "message", **function),
            *client.hash_many([data], **function),
        ]
        if not algorithm.startswith("turboshake"):
            digests.append(client.new(data, **function).digest())
        assert {digest[skip:] for digest in digests} == {answer}


def test_lengths_around_each_boundary_of_the_framing(client):
    data = noise(2 * MIB + 1)
    for edge in 1, 128, 16384, MIB // 4, MIB, 2 * MIB:
        for size in edge - 1, edge, edge + 1:
            assert client.hash(data[:size]) == expected(data[:size])


def test_a_digest_is_bytes_and_says_what_hashed_it(client):
    digest = pickle.loads(pickle.dumps(client.hash(noise(MIB))))
    assert {bytes(digest): "found"}[digest] == "found"
    assert digest.size == sum(digest.usage.values()) == MIB


GRID = np.arange(600_000, dtype=np.float32).reshape(1000, 600)


@pytest.mark.parametrize(
    "buffer",
    [
        GRID,
        GRID.T,
        GRID[::-2, 5:],
        GRID[:0],
        np.array(7, ">i8"),
        np.array([1j, 2]),
        np.ones(5, [("Offset", "<u2"), ("value", "<f8")]),
        array.array("H", range(999)),
        memoryview(b"abcdef")[::2],
    ],
)
def test_a_buffer_counts_as_its_bytes_in_c_order(client, buffer):
    assert [client.hash(buffer), *client.hash_many([buffer])] == [expected(buffer.tobytes())] * 2


@pytest.mark.parametrize("data", ["text", 5, None, np.array([b"a", None]), np.zeros(1, [("a", "O")])])
def test_what_is_not_data_is_refused(client, data):
    with pytest.raises(TypeError):
        client.hash(data)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        ({"algorithm": "blake3"}, hopsum.InvalidArgumentError, "kt128, kt256"),
        ({"length": 0}, hopsum.InvalidArgumentError, "at least 1"),
        ({"length": MIB + 1}, hopsum.LimitError, "output"),
        ({"customization": bytes(MIB + 1)}, hopsum.LimitError, "customization"),
        ({"customization": 5}, TypeError, "bytes-like"),
        ({"domain": 1}, hopsum.InvalidArgumentError, "no domain"),
        ({"algorithm": "turboshake128", "domain": 0x80}, hopsum.InvalidArgumentError, "0x7F"),
        ({"algorithm": "turboshake128", "customization": "x"}, hopsum.InvalidArgumentError, "no customization"),
        ({"customisation": "x"}, TypeError, "no option 'customisation'"),
    ],
)
def test_a_wrong_function_is_named(client, function, error, words):
    with pytest.raises(error, match=words):
        client.hash(b"", **function)


def test_a_stream_may_mix_sizes_and_reuse_its_buffer(client):
    sizes = [0, 1, 3 * MIB, *[1000] * 2000, MIB // 4, 7]
    data = noise(sum(sizes))

    def chunks():
        source, buffer = io.BytesIO(data), memoryview(bytearray(3 * MIB))
        for size in sizes:
            assert threading.current_thread() is threading.main_thread()
            source.readinto(buffer[:size])
            yield buffer[:size]

    assert client.hash_stream(chunks()) == client.hash_stream(io.BytesIO(data)) == expected(data)


@pytest.mark.parametrize("error", [OSError("the download broke"), KeyboardInterrupt()])
def test_a_stream_that_raises_has_no_digest(client, error):
    def chunks():
        yield noise(3 * MIB)
        raise error

    with pytest.raises(type(error)) as caught:
        client.hash_stream(chunks())
    assert caught.value is error
    assert client.hash(b"") == expected(b"")


def test_threads_share_a_client(client):
    messages = [noise(seed * 100_000, seed) for seed in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(client.hash, messages)) == [client.hash(message) for message in messages]


@pytest.mark.parametrize("algorithm", ["kt128", "m14"])
def test_a_hasher_goes_on_after_a_digest(client, algorithm):
    sizes = [0, 8191, 2, 8 * MIB - 2, 1, 9 * MIB + 5, 8 * MIB - 10, 6, 100]
    data, done = noise(sum(sizes)), 0
    hasher = client.new(algorithm=algorithm, customization="mine")
    for size in sizes:
        hasher.update(data[done : done + size])
        done += size
        assert hasher.hexdigest() == expected(data[:done], "-a", algorithm, "--custom", "mine").hex()


def test_a_hashers_copies_go_their_own_ways(client):
    start = noise(9 * MIB + 1)
    hasher = client.new(start)
    twin, unchanged = hasher.copy(), copy.copy(hasher)
    hasher.update(b"left")
    twin.update(start)
    assert hasher.digest() == expected(start + b"left")
    assert twin.digest() == expected(start + start)
    assert unchanged.digest() == expected(start)


def test_hashlib_takes_a_hasher_for_one_of_its_own(client, tmp_path):
    (tmp_path / "file").write_bytes(data := noise(9 * MIB))
    with open(tmp_path / "file", "rb") as file:
        hasher = hashlib.file_digest(file, client.new)
    assert (hasher.name, hasher.digest_size, hasher.block_size) == ("kt128", 32, 168)
    assert hasher.digest() == expected(data)


def test_a_hasher_that_lost_an_update_has_no_digest():
    with hopsum.local() as client:
        hasher = client.new(b"start")
    with pytest.raises(hopsum.Error, match="closed"):
        hasher.update(bytes(9 * MIB))
    with pytest.raises(hopsum.Error, match="earlier update"):
        hasher.digest()


def test_turboshake_has_no_hasher(client):
    with pytest.raises(hopsum.InvalidArgumentError, match="hash_stream"):
        client.new(algorithm="turboshake128")
