"""hopsum.deduplicate. test_ray.py runs it on a cluster."""

import datetime
import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hopsum
from support import contents, examples, write_json_shards


def write_parquet(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)


def test_json_lines_come_out_as_from_the_program(tmp_path):
    write_json_shards(tmp_path / "in")
    counts = hopsum.deduplicate(tmp_path / "in", tmp_path / "out", "meta.url", bad_rows="drop")
    command = "hopsum-dedup find --records --field meta.url --bad-rows drop in --output-dir expected -q --json"
    totals = json.loads(subprocess.check_output(command.split(), cwd=tmp_path))
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")
    assert counts == hopsum.Deduplicated(4, totals["records"], totals["repeats"], totals["keyless"], 1)
    assert counts.repeats > 100


def test_parquet_keeps_its_schema_layout_order_and_nulls(tmp_path):
    def table(ids, texts):
        meta = [{"url": text} for text in texts]
        return pa.table({"id": ids, "text": pa.array(texts).dictionary_encode(), "meta": meta}, metadata={"by": "me"})

    write_parquet(tmp_path / "in/a.parquet", table([0, 1, 2, 3], ["x", None, "y", "x"]), row_group_size=3)
    write_parquet(tmp_path / "in/a/b.parquet", table([4, 5, 6], ["y", None, "z"]), compression="zstd")
    write_parquet(tmp_path / "in/c.parquet", table([7], ["z"]))
    write_parquet(tmp_path / "in/d.parquet", pa.table({"id": [8, 8]}))
    (tmp_path / "in/_SUCCESS").touch()
    for columns in "text", "meta.url", ["text", "meta.url"]:
        out = tmp_path / str(columns)
        assert hopsum.deduplicate(tmp_path / "in", out, columns) == hopsum.Deduplicated(4, 10, 3, 4, 0)
        kept = {name: pq.ParquetFile(out / name).read()["id"].to_pylist() for name in contents(out)}
        assert kept == {"a.parquet": [0, 1, 2], "a/b.parquet": [5, 6], "c.parquet": [], "d.parquet": [8, 8]}
        for name in kept:
            assert pq.read_schema(out / name).equals(pq.read_schema(tmp_path / "in" / name), check_metadata=True)
        assert pq.read_metadata(out / "a/b.parquet").row_group(0).column(0).compression == "ZSTD"
    assert hopsum.deduplicate(tmp_path / "in", tmp_path / "whole").repeats == 1
    (tmp_path / "in/d.parquet").unlink()
    with pytest.warns(UserWarning, match="have no key"):
        assert hopsum.deduplicate(tmp_path / "in/a", tmp_path / "new", "text", against=tmp_path / "in").repeats == 2


def test_values_of_different_types_never_meet(tmp_path):
    day = datetime.date(1970, 1, 2)
    columns = [["1"], [b"1"], [1], [1.0], [True], [day], [[1]], [[1, 2]], [{"a": 1}], [0.0], [-0.0], [float("inf")]]
    for number, values in enumerate(columns):
        write_parquet(tmp_path / f"in/{number}.parquet", pa.table({"key": values * 2}))
    write_parquet(tmp_path / "in/narrow.parquet", pa.table({"key": pa.array([1], pa.int8())}))
    write_parquet(tmp_path / "in/view.parquet", pa.table({"key": pa.array(["1", "2"], pa.string_view())}))
    assert hopsum.deduplicate(tmp_path / "in", tmp_path / "out", "key").repeats == len(columns) + 2


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (pa.list_(pa.time64("ns")), [[1], [2], [], [None], [1, 2], [2, 1]]),
        (pa.large_list(pa.list_(pa.string())), [[["a", "b"]], [["a"], ["b"]], [["ab"]], [[]], [None], []]),
        (pa.list_(pa.timestamp("us"), 1), [[2**60], [0], [None]]),
        (pa.map_(pa.string(), pa.int8()), [[("a", 1)], [("a", None)], [], [("a", 1), ("b", 1)]]),
        (pa.struct({"a": pa.int8(), "b": pa.list_(pa.int8())}), [{"a": 1}, {"b": [1]}, {}, {"b": []}]),
        (pa.list_(pa.int8()), [[]]),
        (pa.list_(pa.int8()), [[0], [None], [-1], [1], [0, 0]]),
        (pa.list_(pa.float32()), [[0.0], [None], [-1.0], [1.0]]),
    ],
)
def test_nested_values_compare_as_they_are_stored(tmp_path, kind, values):
    write_parquet(tmp_path / "in/0", pa.table({"key": pa.array([*values, None, *values[::-1], None], kind)}))
    assert hopsum.deduplicate(tmp_path / "in", tmp_path / "out", "key").repeats == len(values)
    assert pq.read_table(tmp_path / "out/0")["key"].equals(pa.chunked_array([pa.array([*values, None, None], kind)]))


def test_partitions_are_columns(tmp_path):
    for folder in "_lang=en/day=1", "_lang=%65n/day=2", "_lang=fr/day=1":
        write_parquet(tmp_path / "in" / folder / "0", pa.table({"x": [1]}))
    for columns, repeats in ((), 0), (("_lang", "x"), 1), ("day", 1), ("x", 2):
        assert hopsum.deduplicate(tmp_path / "in", tmp_path / str(columns), columns).repeats == repeats
    assert pq.read_schema(tmp_path / "x/_lang=fr/day=1/0").names == ["x"]


def test_a_failure_names_its_cause_and_leaves_nothing(tmp_path):
    def refused(words, *columns, **options):
        with pytest.raises(hopsum.Error, match=words):
            hopsum.deduplicate(tmp_path / "in", tmp_path / "out", columns, **options)
        assert not (tmp_path / "out").exists()

    write_json_shards(tmp_path / "in")
    refused("3.jsonl: line 2: it is not JSON", "meta.url")
    refused("no record has the field txet", "txet", bad_rows="keep")
    (tmp_path / "has").write_text('{"meta":{"url":"u"}}')
    (tmp_path / "lacks").write_text("{}")
    refused(
        "lacks: none of its records has the field meta.url",
        "meta.url",
        bad_rows="keep",
        against=[tmp_path / "has", tmp_path / "lacks"],
    )
    (tmp_path / "in/4.jsonl.gz").write_bytes(gzip.compress(b"{}\n")[:-1])
    refused("4.jsonl.gz: its gzip stream is cut short", bad_rows="keep")
    (tmp_path / "in/cut.parquet").write_bytes(b"PAR1 and no more")
    refused("cut.parquet is Parquet and .* is not")
    refused("cut.parquet: ", include="*.parquet")
    (tmp_path / "in/link").symlink_to(tmp_path)
    refused("link to a folder outside.*follow_links=True")


def test_copies_replace_nothing_and_are_no_more_open(tmp_path):
    for name, mode in ("open", 0o644), ("private", 0o600):
        write_parquet(tmp_path / "in" / name, pa.table({"a": [name]}))
        (tmp_path / "in" / name).chmod(mode)
    (tmp_path / "in").chmod(0o751)
    umask = os.umask(0o022)
    try:
        hopsum.deduplicate(tmp_path / "in", tmp_path / "out")
    finally:
        os.umask(umask)
    assert [(tmp_path / "out" / name).stat().st_mode & 0o777 for name in ("open", "private", ".")] == [
        0o644,
        0o600,
        0o751,
    ]
    with pytest.raises(hopsum.InvalidArgumentError, match="empty folder"):
        hopsum.deduplicate(tmp_path / "in", tmp_path / "out")


def test_side_files_are_counted_and_other_hidden_names_must_be_chosen(tmp_path):
    for name in "a.parquet", "_late.parquet", "_temporary/a.parquet", ".cache/a.parquet", "year=2/b.parquet":
        write_parquet(tmp_path / "in" / name, pa.table({"text": [Path(name).name]}))
    (tmp_path / "in/_SUCCESS").touch()
    (tmp_path / "in/latest").symlink_to("year=2")
    with pytest.raises(hopsum.InvalidArgumentError, match="_late.parquet: it may or may not be data.*exclude="):
        hopsum.deduplicate(tmp_path / "in", tmp_path / "out")
    counts = hopsum.deduplicate(tmp_path / "in", tmp_path / "out", exclude="_late*", follow_links=True)
    assert (counts.repeats, counts.side_files) == (0, 3)
    assert set(contents(tmp_path / "out")) == {"a.parquet", "year=2/b.parquet"}
    assert hopsum.deduplicate(tmp_path / "in", tmp_path / "all", include="*").files == 3
    (tmp_path / "in/_delta_log").mkdir()
    with pytest.raises(hopsum.InvalidArgumentError, match="Delta.*export it"):
        hopsum.deduplicate(tmp_path / "in", tmp_path / "table", include="*.parquet")


def write_rows(path, kind, rows):
    if kind == "parquet":
        write_parquet(path, pa.Table.from_pylist(rows) if rows else pa.table({"text": pa.array([], pa.string())}))
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
def test_each_test_file_is_compared_or_named(tmp_path, kind):
    def deduplicate(name, **more):
        return hopsum.deduplicate(
            tmp_path / "in", tmp_path / name, "text", against=tmp_path / "tests", include="*.a", exclude="two*", **more
        )

    write_rows(tmp_path / "in/0.a", kind, [{"text": "a"}, {"text": "b"}, {"text": "c"}])
    write_rows(tmp_path / "tests/one.a", kind, [{"text": "a"}])
    write_rows(tmp_path / "tests/two.b", kind, [{"text": "b"}])
    assert deduplicate("out").repeats == 2
    write_rows(tmp_path / "tests/two.b", kind, [{"text": "b"}, {"text": None}])
    with pytest.warns(UserWarning, match="two.b: 1 of its 2 rows cannot be compared against"):
        assert deduplicate("warned").repeats == 2
    for rows, cause in ([{"question": "b"}], "has the field text"), ([], "empty"), ([{"text": None}], "a value"):
        write_rows(tmp_path / "tests/two.b", kind, rows)
        with pytest.raises(hopsum.InvalidArgumentError, match=f"two.b: .*{cause}"):
            deduplicate("refused")
        assert not (tmp_path / "refused").exists()
    assert deduplicate("without", against_exclude="two.b").repeats == 1


def test_an_empty_against_is_refused(tmp_path):
    write_rows(tmp_path / "in/0", "parquet", [{"text": "a"}])
    for nothing in [], tmp_path.glob("*.absent"):
        with pytest.raises(hopsum.InvalidArgumentError, match="against is empty"):
            hopsum.deduplicate(tmp_path / "in", tmp_path / "out", against=nothing)


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
def test_what_is_skipped_is_counted_and_logged(tmp_path, caplog, kind):
    write_rows(tmp_path / "in/0", kind, [{"text": "a"}])
    os.link(tmp_path / "in/0", tmp_path / "in/1")
    os.mkfifo(tmp_path / "in/pipe")
    (tmp_path / "in/outside").symlink_to(tmp_path)
    (tmp_path / "in/dangling").symlink_to("absent")
    counts = hopsum.deduplicate(tmp_path / "in", tmp_path / "out", follow_links=False)
    assert (counts.files, counts.links, counts.special_files, counts.second_names) == (1, 2, 1, 1)
    assert caplog.messages == ["skipped 2 symbolic links, 1 special files and 1 further names of files already seen"]


KILLED_IN_PYTHON = """
import os, hopsum
os.fdatasync = lambda _: os._exit(9)
hopsum.deduplicate("in", "out")
"""


@pytest.mark.parametrize("killed", ["python", "program"])
def test_unfinished_output_is_no_corpus_and_its_run_can_be_repeated(tmp_path, monkeypatch, killed):
    monkeypatch.chdir(tmp_path)
    for name in "in/a", "in/b/c":
        write_rows(Path(name), "parquet" if killed == "python" else "jsonl", [{"text": "a"}])
    commands = {
        "python": [sys.executable, "-c", KILLED_IN_PYTHON],
        "program": ["bash", "-c", "ulimit -c 0 -f 0; exec hopsum-dedup find --records in --output-dir out"],
    }
    assert subprocess.run(commands[killed], capture_output=True).returncode in (9, -signal.SIGXFSZ)
    with pytest.raises(hopsum.InvalidArgumentError, match="did not finish"):
        hopsum.deduplicate("in", "next", against="out")
    done = subprocess.run(["hopsum-dedup", "find", "--records", "out", "--include", "*"], capture_output=True)
    assert done.returncode == 1 and b"did not finish" in done.stderr
    assert hopsum.deduplicate("in", "out").repeats == 1
    assert hopsum.deduplicate("out", "next").files == 2
    assert contents(Path("next")) == contents(Path("out")) and set(contents(Path("out"))) == {"a", "b/c"}


def test_too_little_memory_and_no_temporary_folder_come_with_advice(tmp_path, monkeypatch):
    (source := tmp_path / "in").mkdir()
    shard = source / "a.jsonl.zst"
    shard.write_bytes(bytes.fromhex("28b52ffd 00 a0 190000") + b"{}\n")  # a frame that asks for a window of 1 GiB
    with pytest.raises(hopsum.LimitError, match="task_memory="):
        hopsum.deduplicate(source, tmp_path / "out", threads=1)
    shard.unlink()
    (source / "a.jsonl").write_text("\n".join(map(str, range(2_000_000))))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(hopsum.Error, match="set TMPDIR"):
        hopsum.deduplicate(source, tmp_path / "out", task_memory=64 << 20, threads=1)


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, texts in ("corpus", "aab"), ("test", "b"):
        write_parquet(
            tmp_path / name / "0.parquet",
            pa.Table.from_pylist([{"text": t, "meta": {"url": t}, "score": 1} for t in texts]),
        )
    write_rows(tmp_path / "quiz.jsonl", "jsonl", [{"question": "B", "answer": "c"}, {"question": "d", "answer": "e"}])
    exec(examples("deduplication.md"))
    assert capsys.readouterr().out == "2 of 3 rows were dropped\nquiz.jsonl: 1 of 2 were found\n"
