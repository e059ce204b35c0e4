"""URLs in the calls of the Python package."""

import json
import multiprocessing
import os
import re
from pathlib import Path
from unittest.mock import patch

import pytest
from mock_store import error

import hopsum


@pytest.fixture(autouse=True)
def folder(shell, mock, monkeypatch):
    """It is the working folder, and has what the bucket has."""
    monkeypatch.chdir(shell.folder)
    for name, content in {"d/a": b"one", "d/sub/b": b"two", "d/sub/copy": b"one"}.items():
        shell.write(name, content)
        mock.objects[f"b/{name}"] = content
    with patch.dict(os.environ, shell.variables, clear=True):
        yield


def test_hash_file_reads_a_bucket_and_the_web(mock, large):
    mock.objects["b/large"] = large
    for name in "s3://b/large", b"S3://b/large", f"{mock.url}/b/large":
        digest = hopsum.hash_file(name, algorithm="kt256", length=40)
        assert digest == hopsum.hash(large, algorithm="kt256", length=40)
        assert digest.size == sum(digest.usage.values()) == len(large)
    with pytest.raises(hopsum.NotFoundError, match="s3://b/none"):
        hopsum.hash_file("s3://b/none")
    with pytest.raises(hopsum.NotFoundError) as raised:
        hopsum.hash_file(f"{mock.url}/b/none?signature=hush")
    assert "hush" not in str(raised.value)
    for name in "s3://b/large", "d/a":
        with pytest.raises(TypeError, match="no_sign"):
            hopsum.hash_file(name, no_sign=True)


def test_a_local_name_takes_the_same_options_and_may_look_like_a_url(shell, mock):
    shell.write("s3:/b/d/a", b"local")
    for name in "./s3://b/d/a", Path("s3://b/d/a"):
        assert hopsum.hash_file(name, no_sign_request=True, patience=1) == hopsum.hash(b"local")
    assert not mock.requests


def test_signing_and_patience_are_options(mock):
    hopsum.hash_file("s3://b/d/a")
    hopsum.hash_file("s3://b/d/a", no_sign_request=True)
    assert ["Authorization" in request.headers for request in mock.requests] == [True, False]
    mock.answer = lambda _: error(503, "SlowDown")
    with pytest.raises(hopsum.Error, match="503|SlowDown"):
        next(hopsum.hash_files(["s3://b/d/a"], patience=0))
    assert len(mock.requests) == 3


def test_the_manifest_jobs_take_a_prefix(mock):
    assert hopsum.write_manifest("s3://b/d/", "sums", update=True).files == 3
    assert hopsum.audit("sums", "d") and hopsum.audit("sums", "s3://b/d") and hopsum.compare("d", "sums")
    mock.objects["b/d/a"] = b"more"
    assert hopsum.write_manifest("s3://b/d/", "sums", update=True).changed == ["s3://b/d/a"]
    assert list(hopsum.hash_files(["s3://b/d/a", "d/a"])) == [hopsum.hash(b"more"), hopsum.hash(b"one")]
    with pytest.raises(hopsum.InvalidArgumentError):
        hopsum.write_manifest("d", "s3://b/sums")


def test_a_list_sends_no_request_unless_it_is_allowed_to(mock):
    hopsum.write_manifest("s3://b/d/", "sums")
    mock.requests.clear()
    for allowed in None, "s3://b/d/su":
        report = hopsum.check("sums", allow_url=allowed)
        assert not report and "allow_url=" in str(report) and not mock.requests
    assert hopsum.check("sums", allow_url=["s3://b/d/a", "s3://b/d/sub"]).unchanged == 3


def test_compare_says_how_it_judged(mock):
    report = hopsum.compare("d", "s3://b/d/")
    assert report and (report.judged_by_store, report.downloaded, report.weakly_proved) == (3, 0, 3)
    assert "3 judged by a checksum stored at upload" in str(report)
    mock.objects["b/d/moved"] = mock.objects.pop("b/d/sub/b")
    report = hopsum.compare(Path("d"), "s3://b/d/", download=True, exclude="copy")
    assert not report and report.moved == [("sub/b", "moved")] and (report.judged_by_store, report.downloaded) == (0, 2)


def test_find_duplicates_takes_a_prefix():
    assert [group.paths for group in hopsum.find_duplicates("s3://b/d/")] == [["s3://b/d/a", "s3://b/d/sub/copy"]]
    assert [group.paths for group in hopsum.find_duplicates("d/sub/b", against="s3://b/d")] == [
        ["s3://b/d/sub/b", "d/sub/b"]
    ]


def test_hash_checkpoint_reads_a_file_or_a_prefix(shell, mock):
    offsets = {"w#%23": [0, 20000], "b": [20000, 20003]}
    header = json.dumps(
        {name: {"dtype": "U8", "shape": [b - a], "data_offsets": [a, b]} for name, (a, b) in offsets.items()}
    )
    mock.objects["b/m/model.safetensors"] = content = (
        len(header).to_bytes(8, "little") + header.encode() + os.urandom(20003)
    )
    shell.write("m/model.safetensors", content)
    for name in "s3://b/m/", "s3://b/m/model.safetensors", f"{mock.url}/b/m/model.safetensors":
        digests = hopsum.hash_checkpoint(name)
        assert digests == hopsum.hash_checkpoint("m") and digests.keys() == offsets.keys()
        assert digests.size == sum(digests.usage.values()) == 20003
    with pytest.raises(hopsum.Error, match="s3://b/d/a"):
        hopsum.hash_checkpoint("s3://b/d/a")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_a_bucket_after_its_parent():
    expected = hopsum.hash_file("s3://b/d/a")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(hopsum.hash_file, ["s3://b/d/a"]).get(60) == expected


def test_the_manuals_example_runs(shell, mock):
    page = (Path(__file__).parents[2] / "docs/python-jobs.md").read_text()
    (example,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert example.count("https://") == example.count("https://example.org") == 1
    mock.objects.update({"disk.iso": b"disk", "bucket/data/a": b"one"})
    shell.write("data/a", b"one")
    exec(example.replace("https://example.org", mock.url), {"hopsum": hopsum})
