"""The binding of the scrub and of the rate. Their own rules are tested in C++."""

import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

import hopsum


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d").mkdir()
    for name in "abce":
        Path("d", name).write_text(name)
    hopsum.write_manifest("d", "m", rate=1e9)


def test_python_and_the_program_take_turns_with_one_record():
    first = hopsum.scrub("m", share=25, time=timedelta(hours=1), state="state")
    assert first and not first.complete
    assert (first.listed, first.checked, first.unchanged, first.never_checked) == (4, 1, 1, 3)
    assert str(first).startswith("partial scrub: checked 1 of 4 files") and "OK" not in str(first)
    assert subprocess.check_output(
        ["hopsum", "-c", "m", "--scrub", "--scrub-state", "state", "--share", "25"]
    ).startswith(b"d/b: OK")

    Path("d/c").write_text("rot")
    last = hopsum.scrub("m", time=3600, state=Path("state"), rate=10**9)
    assert not last and last.complete
    assert (last.changed, last.failed, last.never_checked) == (["d/c"], 1, 0)
    assert isinstance(last.oldest_check, timedelta)
    assert str(last).startswith("changed: d/c\nfull scrub")


@pytest.mark.parametrize(
    "options", [{"share": 0}, {"share": float("nan")}, {"time": -1}, {"rate": 200}, {"rate": -1}, {"state": "m"}]
)
def test_bad_values_are_refused(options):
    with pytest.raises(hopsum.InvalidArgumentError):
        hopsum.scrub("m", **options)


def test_the_other_jobs_take_the_rate():
    for job in hopsum.check, hopsum.find_duplicates:
        with pytest.raises(hopsum.InvalidArgumentError, match="at least 64 KiB"):
            job("m", rate=1)
    with pytest.raises(TypeError, match="rate is a number"):
        hopsum.check("m", rate="200M")
