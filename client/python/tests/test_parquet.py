"""hopsum.deduplicate on Parquet: what counts as a key, and that a copy is its original less the dropped rows."""

import datetime
import decimal
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hopsum
from hopsum._corpus.parquet import thrift
from hopsum._corpus.parquet.footer import Footer, as_footer, seek_footer
from hopsum._corpus.parquet.spec import Chunk, Column, Element, File, Repetition, RowGroup

SAMPLES = Path(__file__).with_name("parquet")
NAN = float("nan")
LITTLE_MEMORY = 64 << 20


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def write(columns, name="in/0", **options):
    pq.write_table(pa.table(columns), name, **options)


def read(name="out/0", **options):
    return pq.ParquetFile(name, **options).read()


def deduplicate(*columns, **options):
    shutil.rmtree("out", ignore_errors=True)
    return hopsum.deduplicate("in", "out", columns, **options)


def refused(error, words, *columns):
    with pytest.raises(error, match=f"in/0: .*{words}"):
        deduplicate(*columns)
    assert not Path("out").exists()


def footer_of(name):
    with open(name, "rb") as file:
        return Footer(file, None)


def edit_footer(edit, name="in/0"):
    fields = footer_of(name).fields
    edit(fields)
    with open(name, "r+b") as file:
        seek_footer(file)
        file.write(as_footer(fields))
        file.truncate()


def chunks_of(name="out/0"):
    metadata = pq.read_metadata(name)
    return [metadata.row_group(0).column(index) for index in range(metadata.num_columns)]


# Missing values


def test_a_row_is_exempt_only_if_all_its_keys_are_missing():
    rows = [("a", None), ("a", NAN), (None, 1.0), (None, None), (None, NAN), ("a", float("inf"))]
    texts, numbers = zip(*rows * 2, strict=True)
    write({"id": range(12), "text": texts, "number": numbers})
    assert deduplicate("text", "number") == hopsum.Deduplicated(1, 12, 4, 4, 0)
    assert read()["id"].to_pylist() == [0, 1, 2, 3, 4, 5, 9, 10]


@pytest.mark.parametrize("width", ["f2", "f4", "f8"])
def test_nan_is_missing_as_a_key_and_a_value_within_one(width):
    numbers = np.array([NAN, -NAN, 1, 1], width)
    write({"key": numbers, "list": pa.ListArray.from_arrays(range(5), numbers), "text": ["a"] * 4})
    assert deduplicate("key") == hopsum.Deduplicated(1, 4, 1, 2, 0)
    for columns in ["list"], ["key", "text"], []:
        assert deduplicate(*columns) == hopsum.Deduplicated(1, 4, 2, 0, 0)


def test_a_null_struct_lacks_its_members():
    write({"text": ["a"] * 4, "meta": [None, None, {"url": None}, {"url": None}], "id": range(4)})
    write({"text": ["a"] * 2}, "in/1")
    assert deduplicate("text", "meta.url") == hopsum.Deduplicated(2, 6, 1, 4, 0)
    assert read()["id"].to_pylist() == [0, 1, 2]


def test_types_that_are_stored_alike_never_meet():
    for name, kind in enumerate([pa.int64(), pa.duration("s"), pa.duration("ms")]):
        write({"key": pa.array([1, 1], kind)}, f"in/{name}")
    assert deduplicate("key").repeats == 3
    for name, kind in enumerate([pa.map_(pa.int8(), pa.int8()), pa.list_(pa.struct({"key": "i1", "value": "i1"}))]):
        write({"key": pa.array([[(1, 2)]] * 2, kind)}, f"in/{name}")
    assert deduplicate("key").repeats == 3


# Other data, and partitions


def write_at(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    write(columns, name)


def test_the_folders_between_the_two_sides_do_not_tell_their_rows_apart():
    for split, texts in ("train", "ab"), ("dev", "ab"), ("test", "ac"):
        write_at(f"in/split={split}/lang=en/0", text=[*texts])
    write_at("in/split=train/lang=de/0", text=["a"])
    assert hopsum.deduplicate("in/split=test", "inner", against="in").repeats == 1
    assert deduplicate(against="in/split=test") == hopsum.Deduplicated(3, 5, 2, 0, 0)
    assert [read(f"out/split={split}/lang=en/0")["text"].to_pylist() for split in ("train", "dev")] == [["b"], ["b"]]
    assert deduplicate(against="in/split=test/lang=en/0").repeats == 3


def test_whole_rows_with_other_columns_are_refused():
    write({"text": ["a"], "id": [1]})
    write({"text": ["a"]}, "test")
    with pytest.raises(hopsum.InvalidArgumentError, match=r"test: .*\['text'\] and .*in/0 has \['id', 'text'\]"):
        deduplicate(against="test")
    write({"text": ["a"]}, "in/1")
    assert deduplicate(against="test").repeats == 1


@pytest.mark.parametrize(
    ("folder", "value"), [("2020", 2020), ("01", 1), ("01", "01"), ("2020-01-02", datetime.date(2020, 1, 2))]
)
def test_a_partition_takes_the_type_of_a_stored_column(folder, value):
    write_at(f"in/y={folder}/0", text=["a", "b"])
    write_at("test/0", text=["a"], y=[value])
    assert deduplicate("text", "y", against="test").repeats == deduplicate(against="test").repeats == 1
    assert hopsum.deduplicate("test", "back", against="in").repeats == 1


def test_a_partition_stays_text_if_its_values_would_merge():
    write_at("in/y=1/0", text=["a"])
    pd.read_parquet("in").to_parquet("test")
    assert deduplicate("text", "y", against="test").repeats == 1
    write_at("in/y=01/0", text=["a"])
    with pytest.raises(hopsum.InvalidArgumentError, match="'y' is int32, which never matches the string"):
        deduplicate("text", "y", against="test")


def test_types_that_never_match_across_the_sides_are_refused():
    for ours, theirs in (1, "1"), (1, 1.0), ([1], []), ([b"1"], ["1"]), ({"a": 1}, {"b": 1}), ({"a": 1}, {"a": b"1"}):
        write({"key": [ours]})
        write({"key": [theirs]}, "test")
        for columns in ["key"], []:
            with pytest.raises(hopsum.InvalidArgumentError, match="test: its column 'key' is .* never matches .*in/0"):
                deduplicate(*columns, against="test")
    write({"key": [1, 2], "note": [None, "x"]})
    write({"key": pa.array([1], pa.uint8()), "note": [None]}, "test")
    assert deduplicate(against="test").repeats == 1


@pytest.mark.parametrize("follow_links", [None, True])
@pytest.mark.parametrize("link", ["hard", "file", "folder"])
def test_one_file_in_two_partitions_is_refused(link, follow_links):
    write_at("in/lang=en/0", text=["a"])
    write_at("new/0", text=["a"], lang=["de"])
    if link == "folder":
        os.symlink("lang=en", "in/lang=de")
    else:
        os.mkdir("in/lang=de")
        (os.link if link == "hard" else os.symlink)(Path("in/lang=en/0").absolute(), "in/lang=de/0")
    for source, more in ("in", {}), ("new", {"against": "in"}):
        with pytest.raises(hopsum.InvalidArgumentError, match="(?=.*lang=de/0)(?=.*lang=en/0).*differ in 'lang'"):
            hopsum.deduplicate(source, "out", follow_links=follow_links, **more)
    assert deduplicate("text", follow_links=follow_links).rows == 1
    assert deduplicate(exclude="lang=de", follow_links=follow_links).rows == 1


# What other tools write


@pytest.mark.parametrize(
    "name", ["duckdb", "duckdb-null-array", "spark", "spark-legacy", "hadoop-lz4", "polars", "clickhouse"]
)
def test_any_column_can_be_the_key_and_the_footer_survives(name):
    shutil.copy(SAMPLES / f"{name}.parquet", "in/0")
    original = footer_of("in/0")
    for column in original.names[1:]:
        assert deduplicate(column) == hopsum.Deduplicated(1, 3, 1, 0, 0), column
    copy = footer_of("out/0")
    assert copy.fields[File.SCHEMA] == original.fields[File.SCHEMA] and copy.metadata == original.metadata
    assert copy.rows == 2 and hopsum.deduplicate("in", "rest", against="out").repeats == 2


@pytest.mark.parametrize("name", ["duckdb", "spark", "clickhouse"])
def test_arrow_reads_the_same_values_from_the_copy(name):
    shutil.copy(SAMPLES / f"{name}.parquet", "in/0")
    deduplicate(pq.read_schema("in/0").names[1])
    original, copy = (read(each, coerce_int96_timestamp_unit="us") for each in ("in/0", "out/0"))
    assert copy.equals(pa.concat_tables([original[:1], original[2:]]))
    assert [each.physical_type for each in chunks_of()] == [each.physical_type for each in chunks_of("in/0")]


@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("duckdb-null-array", "vectors", [[[1, 2], [3, 4]], [None, [3, 4]]]),
        ("hadoop-lz4", "text", [f"{number} is long. " * 30000 for number in (0, 1)]),
    ],
    ids=["DuckDB", "Hadoop"],
)
def test_pages_that_arrow_refuses_are_mended(name, column, values):
    shutil.copy(SAMPLES / f"{name}.parquet", "in/0")
    deduplicate(column)
    assert read().to_pydict() == {"id": [0, 2], column: values}


def test_mending_does_not_pass_a_damaged_page():
    Path("in/0").write_bytes((SAMPLES / "hadoop-lz4.parquet").read_bytes().replace(b"is long", b"is lost", 1))
    refused(hopsum.ReadError, "page is damaged")


def test_a_map_whose_keys_may_be_null_is_read():
    def as_a_map(fields):
        fields[File.SCHEMA][1][Element.CONVERTED_TYPE] = thrift.I32(1)
        del fields[File.SCHEMA][1][Element.LOGICAL_TYPE], fields[File.SCHEMA][3]
        fields[File.SCHEMA][2][Element.NUM_CHILDREN] = thrift.I32(2)
        assert fields[File.SCHEMA][3][Element.REPETITION] == Repetition.OPTIONAL

    kind = pa.list_(pa.field("element", pa.struct({"key": "i1", "value": "i1"}), nullable=False))
    write({"map": pa.array([[(1, 2)], [(1, 3)], [(1, 2)]], kind)}, store_schema=False)
    edit_footer(as_a_map)
    assert deduplicate("map").repeats == 1


def test_int96_keeps_nanoseconds_and_far_years_together():
    far = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1, 5), None, datetime.datetime(9999, 12, 31)]
    fine = pa.array([1, -1, 10**9, 2], pa.timestamp("ns"))
    columns = {"far": far, "fine": fine, "many": [[{"at": each}] for each in far]}
    write(columns, use_deprecated_int96_timestamps=True, store_schema=False)
    write({"fine": pa.array([1, 2], pa.timestamp("s"))}, "in/1")
    assert deduplicate("fine").repeats == 1 and read("out/1").num_rows == 1
    assert deduplicate("far").repeats == 1
    assert read(coerce_int96_timestamp_unit="us")["many"].to_pylist() == [[{"at": each}] for each in far[:3]]
    assert read()["fine"].combine_chunks() == fine[:3]
    assert {chunk.physical_type for chunk in chunks_of()} == {"INT96"}


def test_int96_keeps_the_writers_name_that_tells_its_time_zone():
    shutil.copy(SAMPLES / "spark.parquet", "in/0")
    deduplicate("at")
    assert pq.read_metadata("out/0").created_by.startswith("parquet-mr")


def test_what_cannot_be_copied_is_refused():
    def edited(edit):
        write({"key": [1, 2]})
        edit_footer(lambda fields: edit(fields, fields[File.ROW_GROUPS][0]))

    shutil.copy(SAMPLES / "fastparquet.parquet", "in/0")
    refused(hopsum.InvalidArgumentError, "categorical column 'choice'")
    edited(lambda _, group: group[RowGroup.CHUNKS][0][Chunk.COLUMN].update({Column.CODEC: thrift.I32(3)}))
    refused(hopsum.InvalidArgumentError, "LZO")
    edited(lambda _, group: group[RowGroup.CHUNKS][0].update({Chunk.FILE_PATH: b"part-0"}))
    refused(hopsum.InvalidArgumentError, "in other files")
    edited(lambda fields, _: fields.update({File.ENCRYPTION: {1: {}}}))
    refused(hopsum.InvalidArgumentError, "encrypted")
    edited(lambda _, group: group.update({RowGroup.NUM_ROWS: thrift.I64(3)}))
    refused(hopsum.ReadError, "number of rows")
    edited(lambda fields, _: fields.pop(File.SCHEMA))
    refused(hopsum.ReadError, "footer is damaged")
    Path("in/0").write_bytes(Path("in/0").read_bytes()[:-1])
    refused(hopsum.ReadError, "cut short")
    write({"key": ["first"]}, write_page_checksum=True, compression="none")
    Path("in/0").write_bytes(Path("in/0").read_bytes().replace(b"first", b"worst", 1))
    refused(hopsum.ReadError, "CRC")


def test_a_name_need_not_be_utf8():
    write({"key": [1, 1]})
    os.renames("in/0", source := os.fsdecode(b"\xfe/\xff"))
    assert hopsum.deduplicate(source, os.fsdecode(b"\xfd")).repeats == 1 and os.listdir(b"\xfd") == [b"\xff"]


# The copy


def test_every_arrow_type_comes_back():
    required = pa.struct([pa.field("a", pa.int8(), nullable=False), pa.field("b", pa.list_(pa.string()), False)])
    choice = pa.dictionary(pa.int32(), pa.string())
    columns = {
        "required": pa.array([{"a": 1, "b": ["x"]}, {"a": 2, "b": []}, None, {"a": 3, "b": [None]}], required),
        "choices": pa.array([["x"], ["x"], None, [None, "z"]], pa.list_(choice)),
        "member": pa.array([None, {"a": "x"}, {"a": None}, {"a": "x"}], pa.struct({"a": choice})),
        "no choice": pa.array([None] * 4, choice),
        "a.b": pa.array([[("k", [1])], [], None, [("k", None)]], pa.map_(pa.string(), pa.list_(pa.int8()))),
        "view": pa.array([*"abcd"], pa.string_view()),
        "uuid": pa.array([bytes([each]) * 16 for each in range(4)], pa.uuid()),
        "zoned": pa.array(range(4), pa.timestamp("ms", "Asia/Tokyo")),
        "null": pa.nulls(4),
    }
    write({"key": [0, 0, 1, 2], **columns})
    deduplicate("key")
    assert read().schema.equals(read("in/0").schema, check_metadata=True)
    assert read().to_pylist() == [read("in/0").to_pylist()[row] for row in (0, 2, 3)]


def test_the_layout_and_the_footers_metadata_survive():
    table = pa.table({"key": [0, 1, 1, 1, 1, 2], "text": [*"abcdef"]})
    options = {"compression": {"key": "gzip", "text": "lz4"}, "use_dictionary": ["text"], "write_page_index": True}
    options |= {"column_encoding": {"key": "DELTA_BINARY_PACKED"}, "sorting_columns": [pq.SortingColumn(0)]}
    with pq.ParquetWriter("in/0", table.schema, **options) as writer:
        writer.write_table(table, row_group_size=2)
        writer.add_key_value_metadata({b"source": b"\xff"})
    deduplicate("key")
    original, copy = pq.read_metadata("in/0"), pq.read_metadata("out/0")
    assert copy.metadata == original.metadata and read()["text"].to_pylist() == [*"abf"]
    assert [copy.row_group(index).num_rows for index in range(copy.num_row_groups)] == [2, 1]
    assert copy.row_group(1).sorting_columns == (pq.SortingColumn(0),)
    for before, after in zip(chunks_of("in/0"), chunks_of(), strict=True):
        assert (after.compression, after.encodings, after.has_offset_index) == (before.compression, before.encodings, 1)


def test_an_emptied_shard_has_its_schema_and_no_row_group():
    for name in "in/0", "in/1":
        write({"key": pa.array(["a"]).dictionary_encode()}, name)
    pq.write_table(read("in/0")[:0], "in/2")
    deduplicate("key")
    for name in "out/1", "out/2":
        assert pq.read_metadata(name).num_row_groups == 0 and pq.read_schema(name) == pq.read_schema("in/0")


def test_statistics_are_of_the_kept_rows_in_their_types_order():
    columns = {
        "u32": pa.array([1, 0, 2**31], pa.uint32()),
        "u64": pa.array([1, 0, 2**63], pa.uint64()),
        "half": np.array([-2, -3, 1], "f2"),
        "text": ["b", "a", "é"],
        **{
            f"decimal {digits}": pa.array(map(decimal.Decimal, (-1, -2, 1)), pa.decimal256(digits, 0))
            for digits in (1, 2, 3, 9, 19, 38, 39, 76)
        },
    }
    write({"key": [0, 0, 1], **columns})
    deduplicate("key")
    pq.write_table(read("in/0").take([0, 2]), "expected")
    assert read().equals(read("expected"))
    assert [chunk.statistics.to_dict() for chunk in chunks_of()] == [
        chunk.statistics.to_dict() for chunk in chunks_of("expected")
    ]


def test_a_type_with_no_order_gets_no_bounds():
    shutil.copy(SAMPLES / "duckdb.parquet", "in/0")
    deduplicate("wait")
    copy = footer_of("out/0")
    unbounded = [leaf.name for leaf in copy.leaves if Column.STATISTICS not in copy.columns(leaf.leaf)[0]]
    assert unbounded == [b"wait", b"element", b"place"]


# Dictionaries


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("padding", [0, 50_000], ids=["small", "large"])
def test_nothing_of_a_dropped_row_stays_in_any_shard(is_ordered, padding):
    def column(words, rows):
        return pa.DictionaryArray.from_arrays(rows, [word + " " * padding for word in words], ordered=is_ordered)

    for name, rows in ("in/0", [0, 1, 2]), ("in/1", [2]):
        answers = column(["yes", "secret answer", "no"], rows) if name == "in/0" else column(["no"], [0])
        columns = {"text": column(["a", "secret question", "z"], rows), "answer": answers}
        columns |= {"list": pa.ListArray.from_arrays(range(len(rows) + 1), answers), "plain": answers.cast("string")}
        write(columns, name, compression="none", row_group_size=2, write_page_index=True)
    write({"text": ["secret question" + " " * padding]}, "test")
    write({"text": column(["secret question", "other"], [1])}, "in/2", compression="none")
    assert deduplicate("text", against="test").repeats == 2
    assert [word.strip() for word in read()["answer"].to_pylist()] == ["yes", "no"]
    assert not any(b"secret" in path.read_bytes() for path in Path("out").iterdir())


@pytest.mark.parametrize("is_ordered", [False, True])
def test_categories_keep_their_order_and_those_that_no_row_had(is_ordered):
    sizes = pd.Categorical(["L", "XL", "S", "L"], ["S", "M", "L", "XL"], ordered=is_ordered)
    frame = pd.DataFrame({"key": [0, 0, 1, 2], "size": sizes})
    frame.to_parquet("in/0", row_group_size=2)
    deduplicate("key")
    expected = frame.assign(size=sizes.remove_categories("XL")).drop(1).reset_index(drop=True)
    expected["size"] = expected["size"].cat.reorder_categories(["S", "M", "L"])
    pd.testing.assert_frame_equal(pd.read_parquet("out/0"), expected)


@pytest.mark.parametrize("is_categorical", [False, True])
def test_a_large_dictionary_is_stored_once(is_categorical):
    chance = np.random.default_rng(0)
    texts = pa.DictionaryArray.from_arrays(chance.integers(0, 500, 20_000), [chance.bytes(4000) for _ in range(500)])
    write({"key": np.arange(20_000) // 2, "text": texts}, store_schema=is_categorical)
    deduplicate("key", task_memory=LITTLE_MEMORY)
    assert Path("out/0").stat().st_size < Path("in/0").stat().st_size
    assert read()["text"].cast("binary").combine_chunks() == texts.take(np.arange(0, 20_000, 2)).cast("binary")


def test_a_row_group_gets_only_its_share_of_a_large_dictionary():
    words = [f"{number:0100}" for number in range(2000)]
    write({"text": pa.DictionaryArray.from_arrays(range(1999, -1, -1), words)}, row_group_size=1000)
    deduplicate("text")
    assert [chunk.dictionary.to_pylist() for chunk in read()["text"].chunks] == [words[1000:], words[:1000]]


def test_a_row_group_larger_than_memory_is_split():
    texts = [f"{number:0100000}" for number in range(250)]
    write(
        {"key": np.arange(250) % 240, "text": texts, "choice": pa.array([*"ab"] * 125).dictionary_encode()},
        use_dictionary=["choice"],
    )
    deduplicate("key", task_memory=LITTLE_MEMORY)
    assert pq.read_metadata("out/0").num_row_groups == 2
    assert read().to_pydict() == read("in/0")[:240].to_pydict()


# pandas


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(7, 11),
        pd.RangeIndex(3, -9, -3),
        pd.RangeIndex(4, name="row"),
        pd.RangeIndex(4, name="text"),
        pd.Index([*"wxyz"]),
    ],
    ids=repr,
)
def test_pandas_finds_the_labels_of_the_kept_rows(index):
    frame = pd.DataFrame({"text": [*"aabc"], "wait": pd.to_timedelta(range(4), "s")}).set_axis(index)
    frame.attrs = {"by": "me"}
    frame.to_parquet("in/0", row_group_size=3)
    deduplicate("text")
    pd.testing.assert_frame_equal(copy := pd.read_parquet("out/0"), frame.iloc[[0, 2, 3]])
    assert copy.attrs == frame.attrs and hopsum.deduplicate("in", "rest", against="out").repeats == 3


def test_all_shards_gain_a_column_of_labels_or_none_does():
    frame = pd.DataFrame({"text": [*"aabc"]})
    frame[:3].to_parquet("in/0")
    frame[3:].to_parquet("test")
    deduplicate("text", against="test")
    assert read().column_names == ["text"] and pd.read_parquet("out/0").index.tolist() == [0, 1]
    shutil.move("test", "in/1")
    deduplicate("text")
    assert pd.read_parquet("out").index.tolist() == [0, 2, 3]


def test_a_named_range_index_is_a_column():
    frame = pd.DataFrame({"v": [5, 5, 5]}, pd.RangeIndex(100, 103, name="user_id"))
    frame.to_parquet("in/0", row_group_size=2)
    write({"user_id": [102], "v": [5]}, "test")
    for columns in [], ["user_id", "v"], ["user_id"]:
        assert deduplicate(*columns).repeats == 0
        assert deduplicate(*columns, against="test").repeats == 1
        assert pd.read_parquet("out/0").index.tolist() == [100, 101]


@pytest.mark.parametrize(
    ("index", "repeats"),
    [
        (pd.Index([2, 0, 1]), 1),
        (pd.Index([2, 0, 1], name="id"), 0),
        (pd.Index([*"xyz"]), 0),
        (pd.period_range("2020-01", periods=3, freq="M"), 0),
        (pd.to_timedelta([2, 0, 1], "s"), 0),
        (pd.CategoricalIndex([2, 0, 1]), 0),
    ],
    ids=repr,
)
def test_only_an_unnamed_index_of_integers_is_no_part_of_a_row(index, repeats):
    pd.DataFrame({"text": [*"aab"]}, index).to_parquet("in/0")
    assert deduplicate().repeats == repeats
    if repeats:
        write({"text": ["b"]}, "test")
        assert deduplicate(against="test").repeats == 2


def test_extension_types_that_differ_never_meet():
    columns = [pd.PeriodIndex.from_ordinals([600] * 2, freq=freq) for freq in "MDD"]
    columns += [[600] * 2, *(pd.IntervalIndex.from_tuples([(0, 1)] * 2, closed) for closed in ("left", "right"))]
    for name, values in enumerate(columns):
        pd.DataFrame({"key": values}).to_parquet(f"in/{name}")
    assert deduplicate("key").repeats == 7
    # There, pandas has not registered its types.
    subprocess.check_call([sys.executable, "-c", "import hopsum; assert hopsum.deduplicate('in', 'new').repeats == 7"])
