"""hopsum.deduplicate on buckets and the web. test_ray.py runs it on a cluster."""

import os
import unittest.mock
from pathlib import Path

import pytest
import same_everywhere
import stores
from mock_store import MockStore

import hopsum
from support import contents

OPTIONS = {"near": 0.8, "overlap": 13, "against_columns": "question"}


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Its bucket `b` holds what the working folder does."""
    monkeypatch.chdir(tmp_path)
    same_everywhere.write_corpus(tmp_path)
    with MockStore() as mock, unittest.mock.patch.dict(os.environ, stores.environment(mock.url), clear=True):
        mock.objects.update({f"b/{name}": content for name, content in contents(tmp_path).items()})
        yield mock


@pytest.mark.parametrize(("corpus", "tests"), [("json", "json"), ("json", "parquet"), ("parquet", "json")])
def test_a_bucket_gives_what_a_folder_does(store, corpus, tests):
    def outcome(source, against, out):
        counts = hopsum.deduplicate(source, out, "text", against=against, removed=f"{out}/removed", **OPTIONS)
        return counts, {name: content.replace(b"s3://b/", b"") for name, content in contents(Path(out)).items()}

    expected = outcome(f"{corpus}/corpus", f"{tests}/tests", "local")
    assert outcome(f"s3://b/{corpus}/corpus", f"s3://b/{tests}/tests/", "remote") == expected
    assert outcome(f"{corpus}/corpus", f"s3://b/{tests}/tests", "mixed") == expected


@pytest.mark.parametrize("kind", ["json", "parquet"])
def test_a_signed_address_is_used_and_written_nowhere(store, kind):
    url = f"{store.url}/b/{kind}/corpus/0"
    counts = hopsum.deduplicate(f"{url}?token=secret", "out", "text", removed="removed")
    assert counts == hopsum.deduplicate(f"{kind}/corpus/0", "local", "text")
    assert contents(Path("out")) == contents(Path("local"))
    assert url in Path("removed").read_text() and "secret" not in Path("removed").read_text()
    assert all(request.query == {"token": "secret"} for request in store.requests)


def test_a_public_bucket_needs_no_signature(store):
    assert hopsum.deduplicate("s3://b/parquet/corpus", "out", "text", no_sign_request=True).files == 4
    assert not any("Authorization" in request.headers for request in store.requests)


def test_failures_name_the_url_and_leave_nothing(store):
    store.objects["b/parquet/corpus/2"] = store.objects["b/parquet/corpus/2"][:-1]
    with pytest.raises(hopsum.ReadError, match="s3://b/parquet/corpus/2: .*cut short"):
        hopsum.deduplicate("s3://b/parquet/corpus", "out")
    with pytest.raises(hopsum.NotFoundError, match="s3://b/none"):
        hopsum.deduplicate("s3://b/none/", "out")
    for destination, more in ("s3://b/out", {}), ("out", {"removed": "s3://b/removed"}):
        with pytest.raises(hopsum.InvalidArgumentError, match="s3://b/.*local"):
            hopsum.deduplicate("json/corpus", destination, **more)
    assert sorted(os.listdir()) == ["json", "parquet"]
