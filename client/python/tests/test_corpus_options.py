"""hopsum.deduplicate beyond exact repeats: it decides as the program does, in either format."""

import datetime
import decimal
import gzip
import json
import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import same_everywhere
from same_everywhere import JOBS, write_both

import hopsum

FORMATS = "json", "parquet"
PAGE = " ".join(f"word{number}" for number in range(60))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    same_everywhere.write_corpus(folder := tmp_path_factory.mktemp("both"))
    return folder


def deduplicate(source, columns=(), **options):
    shutil.rmtree("out", ignore_errors=True)
    return hopsum.deduplicate(source, "out", columns, **options)


def refused(words, source, columns=(), error=hopsum.InvalidArgumentError, **options):
    with pytest.raises(error, match=words):
        deduplicate(source, columns, **options)
    assert not Path("out").exists()


@pytest.mark.filterwarnings("ignore:.*it is empty")
@pytest.mark.parametrize("job", JOBS)
def test_both_formats_give_what_the_program_does(corpus, job):
    expected = same_everywhere.by_the_program(corpus, job)
    options, counts = JOBS[job][1], expected["counts"]
    assert len(expected["removed"]) == counts["repeats"] > 20
    assert (counts["near"] > 0, counts["overlapping"] > 0) == ("near" in options, "overlap" in options)
    assert (counts["known"] > 0) == ("against" in options)
    for formats in product(FORMATS, FORMATS if "against" in options else ["json"]):
        assert same_everywhere.by(hopsum.deduplicate, corpus, job, *formats) == expected, formats


@pytest.mark.parametrize("near", [None, 0.8])
@pytest.mark.parametrize("kind", FORMATS)
def test_overlap_searches_each_string_of_an_untidy_row(kind, near):
    write_both(Path(), "in/0", [{"text": f"A {PAGE}"}, {"text": "x"}])
    write_both(Path(), "in/1", [{"text": text, "m": {"title": 1984}} for text in (f"B {PAGE}", "x", None)])
    titles = [(f"C {PAGE}", None), ("x", {"title": None}), ("y", {"title": "Y"})]
    write_both(Path(), "in/2", [{"text": text, "m": m} for text, m in titles])
    write_both(Path(), "in/3", [{"other": PAGE}])
    write_both(Path(), "test", [{"q": PAGE}])
    options = {"against": f"{kind}/test", "against_columns": "q", "near": near}
    counts = deduplicate(f"{kind}/in", ["text", "m.title"], overlap=13, **options)
    assert (counts.repeats, counts.overlapping, counts.textless, counts.keyless) == (4, 3, 3, 1)


@pytest.mark.parametrize("kind", FORMATS)
def test_the_totals_and_the_list_say_why_each_row_went(kind):
    question = " ".join(f"q{number}" for number in range(13))
    texts = [PAGE, PAGE + " more", PAGE.upper(), f"A page. {question}!", "Other"]
    write_both(Path(), "in/0", [{"text": text} for text in texts])
    write_both(Path(), "test", [{"q": question}, {"q": "Why?"}, {"q": question[::-1]}])
    options = {"against": f"{kind}/test", "against_columns": "q", "removed": "removed.gz"}
    counts = deduplicate(f"{kind}/in", "text", near=0.9, overlap=13, **options)
    assert (counts.repeats, counts.near, counts.overlapping, counts.known) == (3, 1, 1, 1)
    assert counts.test_files == {f"{kind}/test": hopsum.OverlapCounts(rows=3, found=1, too_short=1)}
    shard, first = {"path": f"{kind}/in/0"}, {"kept": {"path": f"{kind}/in/0", "line": 1}}
    assert list(map(json.loads, gzip.decompress(Path("removed.gz").read_bytes()).splitlines())) == [
        {**shard, "line": 2, **first, "similarity": pytest.approx(56 / 57, abs=1e-3)},
        {**shard, "line": 3, **first, "similarity": 1},
        {**shard, "line": 4, "kept": {"path": f"{kind}/test", "line": 1, "field": "q"}, "overlap": True},
    ]


ROWS = [
    {"text": "é\n", "number": -1, "flag": True, "chat": [{"to": "a", "by": "b"}, None], "meta": {"tags": [[1], []]}},
    {"text": "", "number": 2**63 - 1, "flag": False, "chat": [], "meta": {"tags": None}},
    {"text": "1", "number": 1, "flag": None, "chat": [{"to": None, "by": ""}], "meta": {"tags": [None, [None, 2]]}},
    {"text": None, "number": 0, "flag": True, "chat": None, "meta": None},
]


@pytest.mark.filterwarnings("ignore:.*cannot be compared against")
@pytest.mark.parametrize(
    "columns",
    [[], ["text"], ["number"], ["flag"], ["chat"], ["meta"], ["meta.tags", "text"], ["flag", "text"]],
    ids=str,
)
def test_saved_digests_are_the_programs_and_stand_for_either_format(columns):
    write_both(Path(), "test", ROWS)
    write_both(Path(), "in/0", [ROWS[0], ROWS[1], ROWS[2] | {"text": "2", "number": 2}, ROWS[3]])
    fields = [f"--field={column}" for column in columns]
    subprocess.check_call(["hopsum-dedup", "find", "--records", *fields, "json/test", "-q", "--save-digests=expected"])
    deduplicate("parquet/test", columns, save_digests="saved")
    assert Path("saved").read_bytes() == Path("expected").read_bytes()
    expected = deduplicate("json/in", columns, against="json/test")
    assert expected.known >= 2
    for source, against in product(["json/in", "parquet/in"], ["saved", "json/test", "parquet/test"]):
        counts = deduplicate(source, columns, against=against)
        assert (counts, counts.known) == (expected, expected.known)


@pytest.mark.parametrize("value", [0.5, b"a", datetime.date(2020, 1, 1), [0.5], datetime.timedelta(1)], ids=repr)
def test_types_that_json_spells_in_many_ways_stay_within_parquet(value):
    pq.write_table(pa.table({"text": ["a", "a"], "key": [value] * 2}), "in")
    Path("test").write_text('{"text": "a", "key": 0.5}')
    for columns, more in product(["key", ()], [{"against": "test"}, {"save_digests": "saved"}]):
        refused("in: its column 'key' cannot be compared with JSON Lines or saved digests", "in", columns, **more)
    assert not Path("saved").exists() and deduplicate("in", "text", against="test").known == 2
    pq.write_table(pa.table({"answer": [value]}), "test")
    assert deduplicate("in", "key", against="test", against_columns="answer").known == 2


TIMES = [datetime.datetime(1960, 1, 1), None, datetime.datetime(9999, 1, 1, microsecond=1000), datetime.datetime.min]


@pytest.mark.parametrize(
    "scores",
    [
        pa.array([2**63 - 2, None, 2**63 - 1, -(2**63)]),
        pa.array([2**64 - 2, None, 2**64 - 1, 0], pa.uint64()),
        pa.array(np.array([0.1, "nan", "inf", "-inf"], "f4")),
        pa.array(np.array([0.1, "nan", 0.2, -1], "f2")),
        pa.array([decimal.Decimal("9.5"), None, decimal.Decimal("10.25"), decimal.Decimal("-0.01")]),
        pa.array(["9", "", "10", "-1e3"]).dictionary_encode(),
        pa.array([2**62, None, 2**62 + 1, -1], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array(TIMES, pa.timestamp("ms")),
        pa.array(TIMES, pa.timestamp("us")),
        pa.array([time and time.date() for time in TIMES]),
    ],
    ids=lambda scores: str(scores.type),
)
def test_any_number_or_date_ranks_rows(scores):
    table = pa.table({"id": range(4), "text": ["a"] * 4, "meta": pa.StructArray.from_arrays([scores], ["score"])})
    pq.write_table(table, "in", use_deprecated_int96_timestamps=scores.type == pa.timestamp("us"))
    for option, kept in ("keep_highest", 2), ("keep_lowest", 3):
        deduplicate("in", "text", **{option: "meta.score"})
        assert pq.ParquetFile("out/in").read(["id"])["id"].to_pylist() == [kept]


def test_a_partition_or_a_boolean_ranks_rows_and_a_file_without_the_column_loses():
    for folder in "0", "day=2024-01-31", "day=2024-02-01":
        write_both(Path(), f"in/{folder}/0", [{"text": "a", "good": False}, {"text": "a", "good": folder == "0"}])
    for column, kept in ("day", {"path": "parquet/in/day=2024-02-01/0", "line": 1}), ("good", {"line": 2}):
        assert deduplicate("parquet/in", "text", keep_highest=column, removed=column).repeats == 5
        assert all(kept.items() <= json.loads(line)["kept"].items() for line in Path(column).read_text().splitlines())


def test_rows_that_hold_more_than_text_are_compared_exactly():
    rows = [{"text": text, "n": n} for text, n in [(PAGE, 1), (PAGE, 1), (PAGE, 2), (PAGE, None), (PAGE + "!", None)]]
    write_both(Path(), "in/0", rows)
    for kind in FORMATS:
        counts = deduplicate(f"{kind}/in", ["n", "text"], near=0.8)
        assert (counts.repeats, counts.textless) == (2, 3)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_column_of_the_test_set_that_has_no_text_is_named(kind):
    write_both(Path(), "in/0", [{"text": PAGE}])
    write_both(Path(), "tests/a", [{"question": PAGE[:99], "answer": 4}])
    write_both(Path(), "tests/b", [{"answer": "four"}])
    with pytest.warns(UserWarning, match="(a: .* field answer|b: .* field question)") as warned:
        options = {"against": f"{kind}/tests", "against_columns": ["question", "answer"]}
        assert deduplicate(f"{kind}/in", "text", overlap=13, **options).overlapping == 1
    assert [Path(each.filename).name for each in warned] == [Path(__file__).name] * 2


@pytest.mark.parametrize("kind", FORMATS)
def test_what_cannot_be_done_is_refused(kind):
    write_both(Path(), "in/0", [{"text": PAGE, "id": 1, "tags": ["a"]}])
    write_both(Path(), "test", [{"text": "a", "answer": 4}])
    source, test = f"{kind}/in", f"{kind}/test"
    deduplicate(test, "text", save_digests="saved")
    refused("from 0.5 to 1", source, "text", near=0.4)
    refused("such as 0.8", source, "text", TypeError, near=True)
    refused("such as 13", source, "text", TypeError, overlap=True, against=test)
    refused("an overlap must have", source, "text", overlap=-1, against=test)
    refused("shingle needs near", source, "text", shingle=3)
    refused("name the one that has the text", source, near=0.8)
    refused("other values than strings", source, "tags", near=0.8)
    refused("needs other data", source, "text", overlap=13)
    refused("no other data", source, "text", against_columns="text")
    refused("name exactly one", source, ["text", "id"], against=test, against_columns="text")
    refused(
        "test: none of its records has the field txet.*against_exclude=",
        source,
        "text",
        against=test,
        against_columns="txet",
    )
    refused("test: its", source, "text", overlap=13, against=test, against_columns="answer")
    for more in {"near": 0.8}, {"overlap": 13}:
        refused("saved: saved digests have no words", source, "text", against="saved", **more)
    refused("saved: its digests are of records by text", source, "id", against="saved")
    refused("not both", source, "text", keep_highest="id", keep_lowest="id")
    refused("no record has a value in the field di", source, "text", keep_highest="di")
    refused("in/0: (line|row) 1: .*neither a number nor", source, "id", keep_highest="text")
    refused("in/0: .*neither", source, "id", keep_highest="tags")
    refused("saved: it exists", source, "text", hopsum.Error, removed="saved")
    refused("a name of its own", source, "text", removed="both", save_digests="both")
    refused("plain text, .gz or .zst", source, "text", removed="removed.parquet")


def test_no_output_is_left_when_a_copy_fails(monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    write_both(Path(), "in/0", [{"text": "a"}] * 2)
    monkeypatch.setattr("os.fdatasync", fail)
    refused(None, "parquet/in", "text", KeyboardInterrupt, removed="removed", save_digests="saved")
    assert sorted(path.name for path in Path().iterdir()) == ["json", "parquet"]


def test_a_shard_that_changes_between_the_rounds_is_not_copied(monkeypatch):
    from hopsum._corpus.parquet import Parquet

    def change_and_copy(*arguments):
        write_both(Path(), "in/0", [{"text": "a"}, {"text": "new"}])
        copy(*arguments)

    write_both(Path(), "in/0", [{"text": "a"}] * 2)
    copy = Parquet.copy
    monkeypatch.setattr(Parquet, "copy", change_and_copy)
    refused("in/0: .*changed", "parquet/in", "text", hopsum.FileChangedError)
