"""Many items: iterables, Arrow columns and duplicates."""

import itertools

import pyarrow as pa
import pytest

import hopsum
from hopsum import _batches, _function
from hopsum.ray import _file
from support import COLUMNS, MIB, WORDS, noise

SIZES = [0, 1, 8192, 3 * MIB, MIB - 1, 2 * MIB, 2 * MIB + 1, 5 * MIB, 0, *[100_000] * 80, 3 * MIB]


def test_the_clients_limits_are_the_daemons(client):
    limits = client.info().limits
    assert (limits.batch_items, limits.batch_item_bytes) == (_batches.MAX_ITEMS, _batches.MAX_ITEM_SIZE)
    assert limits.batch_customization_bytes == _batches.MAX_ITEM_CUSTOMIZATION
    assert (limits.output_bytes, limits.customization_bytes) == (_function.MAX_OUTPUT, _function.MAX_CUSTOMIZATION)
    assert limits.batch_item_output_bytes == _batches.MAX_ITEM_OUTPUT
    assert limits.batch_output_bytes == _batches.MAX_BATCH_OUTPUT
    assert limits.file_range_bytes >= _file.RANGE_SIZE


def test_items_of_all_sizes_keep_their_order(client):
    items = [noise(size, seed) for seed, size in enumerate(SIZES)]
    digests = [client.hash(item) for item in items]
    assert list(client.hash_many(items)) == digests
    assert client.hash_column(pa.array(items)).to_pylist() == digests


@pytest.mark.parametrize(
    ("function", "count"),
    [
        ({"length": 1}, 140_000),
        ({"length": 64}, 70_000),
        ({"length": 65536}, 200),
        ({"length": 65537}, 6),
        ({"customization": bytes(65536)}, 6),
        ({"customization": bytes(65537)}, 6),
    ],
)
def test_no_function_or_count_is_too_large_for_batches(client, function, count):
    items = ["", "é"] * (count // 2)
    digests = [client.hash(b"", **function), client.hash("é".encode(), **function)] * (count // 2)
    assert list(client.hash_many(items, **function)) == digests
    assert client.hash_column(pa.array(items), **function).to_pylist() == digests


def test_an_iterator_may_reuse_its_buffer(client):
    def items():
        buffer = memoryview(bytearray(3 * MIB))
        for index, size in enumerate([10, 3 * MIB, 3 * MIB, 10]):
            buffer[0] = index
            yield buffer[:size]

    assert list(client.hash_many(items())) == [client.hash(item) for item in items()]


def test_an_endless_iterable_is_read_only_a_little_ahead(client):
    counter = itertools.count()
    digests = client.hash_many(bytes(100_000) for _ in counter)
    assert next(digests) == client.hash(bytes(100_000))
    digests.close()
    assert next(counter) < 100


@pytest.mark.parametrize("method", ["hash_many", "find_duplicates", "group_digests"])
def test_an_iterators_exception_reaches_the_caller(client, method):
    def items():
        yield from [bytes(32)] * 40_000
        raise LookupError("the source broke")

    with pytest.raises(LookupError, match="the source broke"):
        list(getattr(client, method)(items()))


def test_nothing_in_gives_nothing_out(client):
    assert list(client.hash_many([])) == client.find_duplicates([]) == client.group_digests([]) == []
    for column in pa.array([], pa.string()), pa.chunked_array([], pa.string()):
        assert client.hash_column(column).equals(pa.array([], pa.binary(32)))
        assert client.find_duplicates(column) == []


def test_one_item_is_not_taken_for_many(client):
    with pytest.raises(TypeError, match="iterable of items"):
        client.hash_many("text")


@pytest.mark.parametrize("column", COLUMNS)
def test_a_column_gives_each_rows_digest_and_keeps_nulls(client, column):
    rows = [row.encode() if isinstance(row, str) else row for row in column.to_pylist()]
    digests = client.hash_column(column, length=20)
    digests.validate(full=True)
    assert digests.type == pa.binary(20)
    assert digests.to_pylist() == [None if row is None else client.hash(row, length=20) for row in rows]


@pytest.mark.parametrize("column", [pa.array([1, 2]), pa.array([["a"]]), ["a"]])
def test_other_columns_are_refused(client, column):
    with pytest.raises(TypeError, match="strings or binary|pyarrow"):
        client.hash_column(column)


def test_duplicates_are_grouped_by_place(client):
    large = noise(3 * MIB)
    assert client.find_duplicates([b"b", large, "a", b"c", b"a", b"b", large, b"b"]) == [[0, 5, 7], [1, 6], [2, 4]]
    assert client.find_duplicates(pa.chunked_array([WORDS, ["é"]])) == [[1, 6], [4, 8]]


def test_a_group_may_span_requests_and_responses(client):
    digests = [bytes([index % 10 == 0]) * 20 for index in range(150_000)]
    rare = list(range(0, 150_000, 10))
    assert client.group_digests(digests) == [rare, [index for index in range(150_000) if index % 10]]


def test_digests_to_group_have_one_safe_length(client):
    with pytest.raises(hopsum.InvalidArgumentError, match="16 to 64"):
        client.find_duplicates([b"a"], length=8)
    with pytest.raises(hopsum.InvalidArgumentError, match="16 bytes is among digests of 32"):
        client.group_digests([bytes(32), bytes(16), bytes(16)])


def test_the_daemons_refusal_stops_an_endless_upload():
    with hopsum.local(memory="128M") as client, pytest.raises(hopsum.LimitError, match="--memory"):
        client.group_digests(itertools.repeat(bytes(64)))
