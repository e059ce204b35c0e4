"""Comparisons with a bucket. A stored value is trusted in place of the data, so most of these try to fool that."""

import base64
import hashlib
import os
import random
import re
import zlib
from unittest.mock import patch

import boto3
import pytest
from boto3.s3.transfer import TransferConfig
from mock_store import Reply, error

MIB = 1 << 20
KMS = {"x-amz-server-side-encryption": "aws:kms"}
HASHES = {
    "crc32": lambda data: zlib.crc32(data).to_bytes(4, "big"),
    **{name: lambda data, name=name: hashlib.new(name, data).digest() for name in ("md5", "sha1", "sha256", "sha512")},
}
DATA = random.Random(2).randbytes(3000)


def flipped(data, index=-1):
    changed = bytearray(data)
    changed[index] ^= 1
    return bytes(changed)


def with_same_crc32(data):
    """Adding a multiple of the polynomial leaves a CRC as it is."""
    return (int.from_bytes(data, "little") ^ 0x1DB710641).to_bytes(len(data), "little")


def compare(shell, arguments, *findings):
    """Gives how many objects were judged by the store, and how many were read."""
    out, err = shell.run(f"hopsum --compare {arguments}", 1 if findings else 0)
    assert out.splitlines() == list(findings), err
    counts = re.search(r"(\d+) objects? judged by a stored checksum, (\d+) read", err)
    return (int(counts[1]), int(counts[2])) if counts else (0, 0)


class Uploads:
    """Gives the mock's objects the checksums and the parts of real uploads. A header that is None is left out."""

    def __init__(self, mock):
        self.mock, self.headers, self.parts = mock, {}, {}
        mock.answer = self.answer

    def put(self, name, content, function=None, parts=(), headers=None):
        def value(function, encode):
            ends = [sum(parts[: count + 1]) for count in range(len(parts))]
            of_parts = b"".join(HASHES[function](content[a:b]) for a, b in zip([0, *ends], ends, strict=False))
            return encode(HASHES[function](of_parts if parts else content)).decode() + f"-{len(parts)}" * bool(parts)

        own = {"ETag": f'"{value("md5", base64.b16encode).lower()}"'}
        if function:
            own[f"x-amz-checksum-{function}"] = value(function, base64.b64encode)
        self.mock.objects[name], self.parts[name], self.headers[name] = content, parts, own | (headers or {})
        self.mock._tags[content] = self.headers[name]["ETag"]

    def answer(self, request):
        reply, name = self.mock.honest(request), request.path[1:]
        for header, value in self.headers.get(name, {}).items():
            if value is not None and ("checksum" not in header or request.headers["x-amz-checksum-mode"] == "ENABLED"):
                reply.headers[header] = value
        if "partNumber" in request.query and reply.status == 200:
            parts = self.parts[name]
            headers = {"ETag": reply.headers["ETag"], "x-amz-mp-parts-count": str(len(parts))}
            return Reply(206, headers, bytes(parts[int(request.query["partNumber"]) - 1]))
        return reply

    def downloads(self):
        """The objects that have been read since the last call."""
        names = {each.path[1:] for each in self.mock.requests if each.method == "GET" and not each.is_listing}
        self.mock.requests.clear()
        return names


@pytest.fixture
def uploads(mock):
    return Uploads(mock)


LAYOUTS = {
    "whole": (),
    "one": (3000,),
    "even": (1024, 1024, 952),
    "uneven": (500, 2000, 1, 499, 0),
    "long": (2000, 10, 990),
}


@pytest.mark.parametrize("function", [*HASHES, None])
def test_each_stored_value_passes_its_content_and_finds_a_flipped_bit(shell, uploads, function):
    contents = {name: flipped(DATA, index) for index, name in enumerate(LAYOUTS)} | {"empty": b""}
    for name, content in contents.items():
        shell.write(f"d/{name}", content)
        uploads.put(f"b/d/{name}", content, function, LAYOUTS.get(name, ()), KMS if function else {})
    assert compare(shell, "d s3://b/d/") == compare(shell, "s3://b/d d/ --num-threads 1") == (6, 0)
    assert not uploads.downloads()
    for index in 0, 1500, -1:
        for name in LAYOUTS:
            shell.write(f"d/{name}", flipped(contents[name], index))
        counts = compare(shell, "d s3://b/d/", *(f"changed: {name}" for name in sorted(LAYOUTS)))
        # An ETag that differs may be no MD5 at all.
        assert (counts, len(uploads.downloads())) == (((6, 0), 0) if function else ((1, 5), 5))


def test_even_parts_cost_one_more_request(shell, uploads, mock):
    shell.write("d/a", DATA)
    uploads.put("b/d/a", DATA, "sha256", (30,) * 100)
    assert compare(shell, "d s3://b/d/") == (1, 0)
    assert [each.query.get("partNumber") for each in mock.requests if not each.is_listing] == [None, "1"]


def test_totals_say_what_a_stored_checksum_proves_and_download_reads_all(shell, uploads, mock):
    shell.write("d/a", DATA)
    uploads.put("b/d/a", DATA, "crc32")
    tag = mock.tag_of(DATA)
    mock.objects["b/d/a"] = rotten = flipped(DATA)
    mock._tags[rotten] = tag
    err = shell.run("hopsum --compare d s3://b/d/", 0)[1]
    assert "proves the upload, and not what the store holds today" in err and "1 file was proved only by a CRC" in err
    shell("echo key >key; hopsum -a md5 -r d -o sums")
    for options in "--download", "-a sha256", "-a kt128", "--key-file key":
        assert compare(shell, f"d s3://b/d/ {options}", "changed: a") == (0, 1)
    assert compare(shell, "sums s3://b/d/ --download", "changed: a") == (0, 1)
    shell.fails("hopsum -c sums --audit s3://b/d/", "changed: a")


UNUSABLE = {
    "kms": KMS,
    "two layers of kms": {"x-amz-server-side-encryption": "aws:kms:dsse"},
    "own key": {"x-amz-server-side-encryption-customer-algorithm": "AES256"},
    "another etag": {"ETag": f'"{"ab" * 16}"'},
    "short etag": {"ETag": '"5e0be100-bb8"'},
    "endless parts": {"ETag": f'"{"ab" * 16}-99999999999"'},
    "short checksum": KMS | {"x-amz-checksum-sha256": "AAAAAA=="},
    "no base64": KMS | {"x-amz-checksum-crc32": "?"},
    "unknown checksum": KMS | {"x-amz-checksum-xxhash64": "AAAAAAAAAAA="},
    "whole or by parts": {"ETag": f'"{"ab" * 16}-2"', "x-amz-checksum-crc32": "AAAAAA=="},
    "metadata": KMS | {"x-amz-meta-md5chksum": base64.b64encode(HASHES["md5"](DATA)).decode()},
}


def test_an_object_is_read_if_its_stored_values_cannot_decide(shell, uploads):
    contents = {name: flipped(DATA, index) for index, name in enumerate(UNUSABLE)}
    for name, headers in UNUSABLE.items():
        shell.write(f"same/{name}", contents[name])
        shell.write(f"other/{name}", DATA)
        uploads.put(f"b/d/{name}", contents[name], headers=headers)
    assert compare(shell, "same s3://b/d/") == (0, len(UNUSABLE))
    assert compare(shell, "other s3://b/d/", *(f"changed: {name}" for name in sorted(UNUSABLE))) == (0, len(UNUSABLE))


@pytest.mark.parametrize("fault", ["ignores", "refuses", "wrong sum", "replaced", "no head"])
def test_an_object_is_read_if_the_store_does_not_give_its_parts(shell, uploads, mock, fault):
    def answer(request):
        reply, part = uploads.answer(request), request.query.get("partNumber")
        if request.method == "HEAD" and fault == "no head":
            return error(403, "AccessDenied")
        return {
            "ignores": Reply(200, {"ETag": reply.headers.get("ETag")}, DATA),
            "refuses": error(416, "InvalidPartNumber"),
            "wrong sum": Reply(206, reply.headers, bytes(7)),
            "replaced": Reply(206, reply.headers | {"ETag": '"other"'}, bytes(1000)),
        }[fault] if part else reply  # fmt: skip

    shell.write("d/a", DATA)
    uploads.put("b/d/a", DATA, "sha256", LAYOUTS["uneven"])
    mock.answer = answer
    assert compare(shell, "d s3://b/d/") == (0, 1)


def test_a_checksum_by_parts_needs_no_count_if_the_store_says_what_it_is(shell, uploads):
    shell.write("d/a", DATA)
    uploads.put("b/d/a", DATA, "sha1", LAYOUTS["even"], KMS | {"x-amz-checksum-type": "COMPOSITE"})
    uploads.headers["b/d/a"]["x-amz-checksum-sha1"] = uploads.headers["b/d/a"]["x-amz-checksum-sha1"].removesuffix("-3")
    assert compare(shell, "d s3://b/d/") == (1, 0)


def test_an_archived_object_is_judged_by_its_checksum_but_cannot_be_read(shell, uploads, mock):
    shell.write("d/a", DATA)
    uploads.put("b/d/a", DATA, "crc32")
    mock.answer = lambda request: (
        uploads.answer(request) if request.is_listing or request.method == "HEAD" else error(403, "InvalidObjectState")
    )
    assert compare(shell, "d s3://b/d/") == (1, 0)
    shell.fails("hopsum --compare d s3://b/d/ --download", "1 unreadable")


def test_a_checksum_outranks_an_etag_that_agrees(shell, uploads, mock):
    shell.write("d/a", DATA)
    uploads.put("b/d/a", flipped(DATA), "sha256", headers={"ETag": mock.tag_of(DATA)})
    assert compare(shell, "d s3://b/d/", "changed: a") == (1, 0)


def upload_many(shell, uploads, function):
    for index in range(100):
        shell.write(f"d/{index:02}", flipped(DATA, index))
        uploads.put(f"b/d/{index:02}", flipped(DATA, index), function)


def heads(mock):
    return [each.path[5:] for each in mock.requests if each.method == "HEAD"]


def test_small_files_are_proved_by_the_listing_but_never_failed_by_it(shell, uploads, mock):
    upload_many(shell, uploads, "crc32")
    assert compare(shell, "d s3://b/d/") == (100, 0)
    unasked = sorted({f"{index:02}" for index in range(100)} - set(heads(mock)))
    assert len(unasked) == 36
    changed, replaced, encrypted, opaque, in_parts = unasked[:5]
    shell.write(f"d/{changed}", DATA)
    uploads.put(f"b/d/{replaced}", flipped(DATA))
    uploads.put(f"b/d/{encrypted}", flipped(DATA, int(encrypted)), "crc32", headers=KMS | {"ETag": f'"{"1" * 32}"'})
    uploads.put(f"b/d/{opaque}", flipped(DATA, int(opaque)), headers={"ETag": f'"{"2" * 32}"'})
    uploads.put(f"b/d/{in_parts}", flipped(DATA, int(in_parts)), parts=(2000, 1000))
    assert compare(shell, "d s3://b/d/", f"changed: {changed}", f"changed: {replaced}") == (98, 2)
    assert uploads.downloads() == {f"b/d/{replaced}", f"b/d/{opaque}"}
    assert compare(shell, "d s3://b/d/ -a sha256", f"changed: {changed}", f"changed: {replaced}") == (0, 100)


def test_the_listing_is_not_used_where_the_store_has_a_better_proof(shell, uploads, mock):
    upload_many(shell, uploads, "sha256")
    assert "proved only" not in shell.run("hopsum --compare d s3://b/d/", 0)[1]
    assert len(heads(mock)) == 100


@pytest.mark.parametrize("key", ["./a/b", "a//b", "a/b ", "x/../a/b"])
def test_a_key_that_is_spelt_otherwise_is_another_file(shell, uploads, key):
    shell.write("d/a/b", DATA)
    uploads.put(f"b/d/{key}", DATA)
    assert compare(shell, "d s3://b/d/", f"moved: a/b -> {key}") == (1, 0)


def test_another_size_is_a_change_whatever_the_store_says(shell, uploads, mock):
    shell.write("d/a", DATA)
    uploads.put("b/d/a", DATA, "sha256")
    mock.objects["b/d/a"] = DATA + b"more"
    assert compare(shell, "d s3://b/d/", "changed: a") == (0, 0)
    # It grows between the listing and the next request.
    mock.answer = lambda request: (
        mock.objects.update({"b/d/a": DATA if request.is_listing else DATA + b"more"}) or uploads.answer(request)
    )
    shell.fails("hopsum --compare d s3://b/d/", "1 unreadable")


def test_moved_files_are_paired_by_a_hash_and_never_by_a_crc(shell, uploads):
    forged = with_same_crc32(DATA)
    assert forged != DATA and zlib.crc32(forged) == zlib.crc32(DATA)
    shell.write("d/old", DATA)
    moved, apart = ["moved: old -> new"], ["missing: old", "new: new"]
    for content, function, parts, headers, findings, counts in [
        (DATA, "sha256", LAYOUTS["uneven"], KMS, moved, (1, 0)),
        (DATA, "crc32", LAYOUTS["even"], {}, moved, (1, 0)),
        (DATA, "crc32", (), KMS, moved, (0, 1)),
        (forged, "crc32", (), KMS, apart, (0, 1)),
        (forged, "crc32", (), {}, apart, (0, 1)),
        (flipped(DATA), "crc32", (), {}, apart, (1, 0)),
        (DATA[1:], None, (), KMS, apart, (0, 0)),
    ]:
        uploads.put("b/d/new", content, function, parts, headers)
        assert compare(shell, "d s3://b/d/", *findings) == counts
        assert len(uploads.downloads()) == counts[1]


def test_equal_files_that_moved_are_each_paired_however_they_were_uploaded(shell, uploads):
    for name, content in {"a": DATA, "b": DATA, "c": DATA, "gone": flipped(DATA), "z": flipped(DATA, 0)}.items():
        shell.write(f"d/old/{name}", content)
    for name, function in {"a": "sha256", "b": "sha1", "c": None}.items():
        uploads.put(f"b/d/new/{name}", DATA, function, headers=KMS)
    uploads.put("b/d/new/z", flipped(DATA, 0))
    moves = [f"moved: old/{name} -> new/{name}" for name in "abcz"]
    assert compare(shell, "d s3://b/d/", "missing: old/gone", *moves) == (3, 1)


def test_a_manifest_is_judged_by_the_store_only_in_its_own_function(shell, uploads):
    contents = {name: flipped(DATA, index) for index, name in enumerate(["whole", "parts", "plain"])}
    for name, content in contents.items():
        shell.write(f"d/{name}", content)
        uploads.put(f"b/d/{name}", content, None if name == "plain" else "sha256", LAYOUTS["even"] * (name == "parts"))
    shell("cd d; for name in sha256 md5 kt128 md5,sha256; do hopsum -r -a $name -o ../list-${#name}; done")
    for arguments, downloads in [
        ("list-6 s3://b/d/", {"parts", "plain"}),
        ("s3://b/d/ list-3", {"parts"}),
        ("list-5 s3://b/d/", set(contents)),
        ("list-10 s3://b/d/", {"parts", "plain"}),
    ]:
        assert compare(shell, arguments) == (3 - len(downloads), len(downloads))
        assert uploads.downloads() == {f"b/d/{name}" for name in downloads}
    uploads.put("b/d/extra", DATA)
    uploads.put("b/d/whole", flipped(DATA), "sha256")
    assert compare(shell, "list-6 s3://b/d/ -a sha256", "changed: whole", "new: extra") == (1, 2)
    assert compare(shell, "list-3 s3://b/d/", "changed: whole", "new: extra") == (1, 2)
    uploads.put("b/d/renamed", uploads.mock.objects.pop("b/d/plain"))
    assert compare(shell, "s3://b/d/ list-3", "changed: whole", "missing: extra", "moved: renamed -> plain") == (1, 3)


def test_two_buckets_are_compared_by_a_value_that_both_have(shell, uploads):
    zeros, opaque = {"ETag": f'"{"0" * 32}-1"'}, KMS | {"ETag": f'"{"ab" * 16}"'}
    for first, second, findings, counts in [
        ((DATA, "crc32"), (DATA, "crc32"), [], (2, 0)),
        ((DATA, "crc32"), (DATA, "sha1"), [], (2, 0)),
        ((DATA, "sha1", (1000, 2000)), (DATA, "sha1", (1000, 2000)), [], (2, 0)),
        ((DATA, "crc32"), (flipped(DATA), "crc32"), ["changed: a"], (2, 0)),
        ((DATA,), (flipped(DATA),), ["changed: a"], (0, 2)),
        ((DATA, None, (), zeros), (flipped(DATA), None, (), zeros), ["changed: a"], (0, 2)),
        ((DATA, None, (), opaque), (flipped(DATA), None, (), opaque), ["changed: a"], (0, 2)),
    ]:
        uploads.put("b/one/a", *first)
        uploads.put("c/two/a", *second)
        assert compare(shell, "s3://b/one/ s3://c/two/", *findings) == counts
        assert len(uploads.downloads()) == counts[1]
    del uploads.mock.objects["c/two/a"]
    uploads.put("b/one/a", DATA, "crc32")
    uploads.put("c/two/z", DATA, "crc32")
    assert compare(shell, "s3://b/one/ s3://c/two/", "moved: a -> z") == (2, 0)
    uploads.put("c/two/z", with_same_crc32(DATA), "crc32")
    assert compare(shell, "s3://b/one/ s3://c/two/", "missing: a", "new: z") == (0, 2)


def test_a_listing_that_fails_or_is_empty_passes_nothing(shell, uploads, mock):
    for name in "ab":
        shell.write(f"d/{name}", DATA)
        uploads.put(f"b/d/{name}", DATA)
    shell.fails("hopsum --compare d s3://b/other/", "missing: a")
    shell.fails("hopsum --compare s3://b/none/ s3://b/other/", "s3://b/other/")
    mock.page_size = 1
    mock.answer = lambda request: error(403, "No") if "continuation-token" in request.query else uploads.answer(request)
    assert not shell.fails("hopsum --compare d s3://b/d/", "1 unreadable")


def test_a_key_leads_through_a_link_but_not_out_of_the_folder(shell, uploads):
    shell.write("d/real/a", DATA)
    shell.write("secret", DATA)
    shell("ln -s real d/link")
    for key in "real/a", "link/a":
        uploads.put(f"b/d/{key}", DATA)
    assert compare(shell, "d s3://b/d/") == (2, 0)
    uploads.put("b/d/link/../../secret", DATA)
    assert shell.fails("hopsum --compare d s3://b/d/", "no file can have this key") == "new: link/../../secret\n"


@pytest.fixture
def client(minio):
    with patch.dict(os.environ, minio.variables, clear=True):
        yield boto3.Session().client("s3")


@pytest.mark.parametrize("uploader", ["boto3", "rclone"])
def test_a_real_upload_compares_equal_unread_and_a_flipped_bit_is_found(minio, client, uploader):
    def upload(name):
        if uploader == "rclone":
            return minio(f"rclone copy -I --s3-upload-cutoff 6M d/{name} store:{bucket}/d")
        return client.upload_file(str(minio.folder / "d" / name), bucket, f"d/{name}", Config=transfer)

    bucket = f"compare-{uploader}"
    transfer = TransferConfig(6 * MIB, multipart_chunksize=5 * MIB, preferred_transfer_client="classic")
    client.create_bucket(Bucket=bucket)
    contents = {"empty": b"", "multipart": random.Random(3).randbytes(11 * MIB), "single": DATA}
    for name, content in contents.items():
        minio.write(f"d/{name}", content)
        upload(name)
    assert client.head_object(Bucket=bucket, Key="d/multipart")["ETag"].endswith('-3"')
    both, changes = f"d/ s3://{bucket}/d/", ["changed: multipart", "changed: single"]
    assert compare(minio, both) == (3, 0)
    minio(f"hopsum -r s3://{bucket}/d/ -o sums; hopsum --compare sums d; hopsum -c sums --audit d")
    for name in "multipart", "single":
        minio.write(f"d/{name}", flipped(contents[name], len(contents[name]) // 2))
    assert compare(minio, both, *changes) == ((3, 0) if uploader == "boto3" else (1, 2))
    for name in "multipart", "single":
        upload(name)
        minio.write(f"d/{name}", contents[name])
    compare(minio, both, *changes)


def test_each_checksum_of_a_real_store_is_computed_whole_and_by_uneven_parts(minio, client):
    data = random.Random(4).randbytes(11 * MIB + 1)
    client.create_bucket(Bucket="compare-kinds")
    kinds = [("CRC64NVME", "FULL_OBJECT"), ("CRC32C", "FULL_OBJECT"), ("CRC32C", "COMPOSITE"), ("SHA1", "COMPOSITE")]
    names = []
    for function, kind in kinds:
        names.append(f"{function}-{kind}")
        where = {"Bucket": "compare-kinds", "Key": names[-1]}
        where["UploadId"] = client.create_multipart_upload(**where, ChecksumAlgorithm=function, ChecksumType=kind)[
            "UploadId"
        ]
        parts = []
        for number, part in enumerate([data[: 5 * MIB], data[5 * MIB : -1], data[-1:]], 1):
            reply = client.upload_part(**where, PartNumber=number, Body=part, ChecksumAlgorithm=function)
            parts.append({"PartNumber": number} | {name: reply[name] for name in ("ETag", f"Checksum{function}")})
        client.complete_multipart_upload(**where, MultipartUpload={"Parts": parts}, ChecksumType=kind)
        minio.write(f"same/{names[-1]}", data)
        minio.write(f"other/{names[-1]}", flipped(data))
    assert compare(minio, "same s3://compare-kinds") == (4, 0)
    assert compare(minio, "other s3://compare-kinds", *(f"changed: {name}" for name in sorted(names))) == (4, 0)


def test_a_whole_crc_is_joined_from_stretches(shell, uploads):
    data = bytes(65 * MIB) + DATA
    shell.write("d/a", data)
    uploads.put("b/d/a", data, "crc32", headers=KMS)
    assert compare(shell, "d s3://b/d/") == (1, 0)
