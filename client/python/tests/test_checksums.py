"""MD5 and the SHA functions through each of Python's ways to hash, against hashlib."""

import hashlib

import pytest

import hopsum
from support import MIB, noise

pytestmark = pytest.mark.parametrize("name", ["md5", "sha1", "sha256", "sha512", "sha3-256"])

MESSAGES = [noise(size, size) for size in (0, 1, 55, 56, 64, 111, 112, 136, 9000, 3 * MIB + 1)]


def by_hashlib(name, message):
    return hashlib.new(name.replace("-", "_"), message).digest()


def test_in_this_process(name, tmp_path):
    digests = [by_hashlib(name, message) for message in MESSAGES]
    assert list(hopsum.hash_many(MESSAGES, algorithm=name)) == digests
    for message, digest in zip(MESSAGES, digests, strict=True):
        (tmp_path / "file").write_bytes(message)
        hasher = hopsum.new(message[:50], algorithm=name)
        hasher.update(message[50:])
        assert hasher.digest() == hopsum.hash(message, algorithm=name) == digest
        assert hopsum.hash_file(tmp_path / "file", algorithm=name) == digest
    with pytest.raises(hopsum.InvalidArgumentError):
        hopsum.hash(b"", algorithm=name, length=8)


def test_through_a_daemon(name, client, tmp_path):
    digests = [by_hashlib(name, message) for message in MESSAGES]
    assert list(client.hash_many(MESSAGES, algorithm=name)) == digests
    (tmp_path / "file").write_bytes(MESSAGES[-1])
    assert client.hash(MESSAGES[-1], algorithm=name) == digests[-1]
    assert client.hash_file(tmp_path / "file", algorithm=name) == digests[-1]
    assert client.hash_path(tmp_path / "file", algorithm=name) == digests[-1]


def test_a_list_is_checked_with_no_word_of_its_function(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_bytes(b"abc")
    (tmp_path / "sums").write_text(f"{by_hashlib(name, b'abc').hex()}  file\n")
    report = hopsum.check("sums")
    assert report and report.functions == [name] and report.weakly_proved == (name in ("md5", "sha1"))
    assert not hopsum.check("sums", algorithm="kt128")

    (tmp_path / "data").mkdir()
    (tmp_path / "file").rename("data/file")
    (tmp_path / "bagit.txt").write_text("BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n")
    (tmp_path / f"manifest-{name}.txt").write_text(f"{by_hashlib(name, b'abc').hex()}  data/file\n")
    assert hopsum.check(".")
