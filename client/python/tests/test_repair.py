import os
import random
import shutil
import subprocess
import unittest.mock
from pathlib import Path

import pytest
import stores
from mock_store import MockStore

import hopsum

GOOD = random.Random(1).randbytes(100 * 8192)


def rot(path, offset):
    status = os.stat(path)
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), b"rot", offset)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture(autouse=True)
def image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "disk", "good":
        Path(name).write_bytes(GOOD)
    subprocess.run(["hopsum", "disk", "--write-map", "map"], check=True, capture_output=True)
    rot("disk", 10000)


def test_an_image_is_repaired_and_undone(monkeypatch):
    monkeypatch.setenv("HOPSUM_SERVER", "unix:none")
    damaged = Path("disk").read_bytes()
    tried = hopsum.repair("disk", map="map", sources="good", dry_run=True, expect=hopsum.hash(GOOD).hex())
    assert not tried and tried.repaired == [(8192, 8192)] and Path("disk").read_bytes() == damaged
    report = hopsum.repair(Path("disk"), map=b"map", sources=["typo", Path("good")], expect=hopsum.hash(GOOD))
    assert report and report.written_bytes == 8192 and os.path.exists(report.saved_path)
    assert str(report) == "OK: 1 repaired\nrepaired: (8192, 8192)\nnote: typo: No such file or directory"
    assert Path("disk").read_bytes() == GOOD
    assert hopsum.repair("disk", undo=True).undone == [(8192, 8192)] and Path("disk").read_bytes() == damaged
    assert hopsum.repair("disk", map="map", sources="good", save=False).saved_path is None


def test_a_bucket_is_a_source():
    with MockStore() as mock, unittest.mock.patch.dict(os.environ, stores.environment(mock.url), clear=True):
        mock.objects["b/disk"] = GOOD
        assert hopsum.repair("disk", map="map", sources="s3://b/disk", no_sign_request=True, patience=0, rate=1e9)
    assert Path("disk").read_bytes() == GOOD and not any("Authorization" in each.headers for each in mock.requests)


def test_a_repair_that_does_not_finish_raises():
    rot("good", 10000)
    with pytest.raises(hopsum.IncompleteError, match="no source has it") as raised:
        hopsum.repair("disk", map="map", sources="good")
    assert raised.value.result.left == [(8192, 8192)]
    os.truncate("disk", 5)
    with pytest.raises(hopsum.IncompleteError, match="give sync=True"):
        hopsum.repair("disk", map="map", sources="good")
    with pytest.raises(hopsum.Error, match="does not give the expected digest"):
        hopsum.repair("disk", map="map", sources="good", expect=bytes(32))
    with pytest.raises(hopsum.NotFoundError):
        hopsum.repair("absent", map="map", sources="good")
    for wrong in {"sources": []}, {"map": None}, {"manifest": "list"}, {"expect": "xyz"}, {"expect": b""}:
        with pytest.raises(hopsum.InvalidArgumentError):
            hopsum.repair("disk", **{"map": "map", "sources": "good", **wrong})
    with pytest.raises(TypeError, match="no option 'server'"):
        hopsum.repair("disk", map="map", sources="good", server="local")


def test_a_folder_is_repaired():
    names = ["d/a", "d/b", os.fsdecode(b"d/c\xff")]
    os.mkdir("d")
    for name in names:
        Path(name).write_bytes(GOOD)
    hopsum.write_manifest("d", "list", update=True)
    shutil.copytree("d", "backup")
    os.remove("d/a")
    Path("d/b").write_text("edit")
    rot(names[2], 0)
    with pytest.raises(hopsum.IncompleteError, match="give restore_missing=True") as raised:
        hopsum.repair(manifest="list", sources="backup")
    assert (raised.value.result.left, raised.value.result.repaired) == (names[:2], names[2:])
    report = hopsum.repair(manifest="list", sources="backup", sync=True, restore_missing=True)
    assert (report.restored, report.repaired, report.files) == (["d/a"], ["d/b"], 3)
    assert hopsum.audit("list", "d")
    assert sorted(hopsum.repair(manifest="list", undo=True).undone) == names
    assert Path("d/b").read_text() == "edit"
