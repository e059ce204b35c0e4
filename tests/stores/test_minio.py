"""Each job gives on a real store what it gives on the folder that was uploaded."""

import contextlib
import json
import shutil
import struct

import pytest
from conftest import Shell


def safetensors(**tensors):
    header, size = {}, 0
    for name, data in tensors.items():
        header[name] = {"dtype": "U8", "shape": [len(data)], "data_offsets": [size, size + len(data)]}
        size += len(data)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + b"".join(tensors.values())


@pytest.fixture(scope="module")
def both(tmp_path_factory, minio_endpoint, large):
    shell = Shell(tmp_path_factory.mktemp("both"), minio_endpoint)
    shards = {"w": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
    for name, content in {
        "large": large,
        "copy/large": large,
        "empty": b"",
        "copy.txt": b"small",
        "odd/a b+c%20&=é*~": b"odd",
        "rows/1.jsonl": b"".join(b'{"n":%d}\n' % (number % 70_000) for number in range(200_000)),
        "rows/2.jsonl": b'{"n":5}\n{"n":-1}\n',
        f"model/{shards['w']}": safetensors(w=large),
        f"model/{shards['b']}": safetensors(b=b"bias"),
        "model/old/x.safetensors": safetensors(x=b"x"),
        "model/model.safetensors.index.json": json.dumps({"weight_map": shards}).encode(),
    }.items():
        shell.write(f"data/{name}", content)
    if shutil.which("qemu-img"):
        shell.write("raw", large[: 1 << 20].hex().encode())
        shell(
            "qemu-img convert -c -f raw -O qcow2 raw data/base.qcow2; "
            "qemu-img create -f qcow2 -b base.qcow2 -F qcow2 data/top.qcow2"
        )
    shell("rclone copy --s3-upload-cutoff 5M data store:bucket/data")
    return shell


JOBS = [
    "hopsum {}/large {}/empty",
    "hopsum -r {} -a md5,sha256",
    "hopsum --tree {}",
    "hopsum --range 1M:5000001 {}/large",
    "hopsum --tensors {}/model",
    "hopsum --tensors {}/model/model.safetensors.index.json",
    pytest.param(
        "hopsum --image qcow2 {}/top.qcow2",
        marks=pytest.mark.skipif(not shutil.which("qemu-img"), reason="no qemu-img"),
    ),
    "hopsum-dedup find {}",
    "hopsum-dedup find --records {}/rows --json",
    "hopsum-dedup estimate {}/copy",
]


@pytest.mark.parametrize("job", JOBS)
def test_a_job_says_the_same_of_a_bucket(both, job):
    out, err = both.run(job.replace("{}", "s3://bucket/data"), 0)
    local_out, local_err = both.run(job.replace("{}", "data"), 0)
    assert out.replace("s3://bucket/", "") == local_out != ""
    assert ("old/x.safetensors" in err) == ("old/x.safetensors" in local_err)


def test_manifests_check_either_copy_and_find_a_flipped_bit(both, large):
    both("hopsum -r s3://bucket/data/ -o of-bucket; hopsum -r data -o of-folder; cp -r data flipped")
    both(
        "hopsum -c of-bucket --allow-url s3://bucket/data/; hopsum -c of-bucket --audit data; "
        "hopsum -c of-folder --audit s3://bucket/data"
    )
    both.write("flipped/large", large[:7_000_000] + bytes([large[7_000_000] ^ 1]) + large[7_000_001:])
    both("rclone copy flipped store:bucket/flipped; hopsum s3://bucket/data/large --write-map map")
    for command in (
        "of-bucket --audit flipped",
        "of-bucket --audit s3://bucket/flipped/",
        "of-folder --audit s3://bucket/flipped/",
    ):
        assert both.fails(f"hopsum -c {command}", "large").splitlines() == ["changed: large"]
    assert both.fails("hopsum s3://bucket/flipped/large --check-map map", "6995968") == both.fails(
        "hopsum flipped/large --check-map map", "6995968"
    ).replace("flipped", "s3://bucket/flipped")


def test_tensors_and_rows_are_checked_and_copied(both):
    both("hopsum --tensors s3://bucket/data/model -o tensors; hopsum --tensors -c tensors --allow-url s3://bucket")
    both("hopsum --tensors -c tensors --audit data/model; hopsum --tensors -c tensors --audit s3://bucket/data/model")
    both(
        "hopsum-dedup find --records s3://bucket/data/rows --output-dir far; "
        "hopsum-dedup find --records data/rows --output-dir near"
    )
    both("diff -r far near")


def test_a_signed_address_needs_no_credentials(both):
    url = both("rclone link store:bucket/data/large").strip()
    assert both(f"hopsum '{url}'") == both("hopsum data/large").replace("data/large", url.split("?")[0])


def test_what_is_wrong_is_named(both):
    both.fails("AWS_SECRET_ACCESS_KEY=wrong hopsum s3://bucket/data/large", "SignatureDoesNotMatch")
    both.fails("hopsum --no-sign-request s3://bucket/data/large", "AccessDenied")
    both.fails("hopsum -r s3://absent/", "NoSuchBucket")
    both.fails("hopsum s3://bucket/absent", "NoSuchKey")


@contextlib.contextmanager
def daemon(shell, name, roots):
    with shell.start(f"exec hopsumd --listen unix:{shell.folder}/{name} {roots}") as process:
        try:
            assert any("listening" in line for line in process.stderr)
            yield f"--server unix:{shell.folder}/{name}"
        finally:
            process.terminate()


def test_the_daemon_reads_a_bucket_with_its_own_credentials(both):
    with daemon(both, "one", "--root s3://bucket/data/") as one, daemon(both, "two", "--root s3://bucket") as two:
        for job in [job for job in JOBS if isinstance(job, str) and "--tensors" not in job]:
            job = job.replace("{}", "s3://bucket/data")
            assert both(f"AWS_SECRET_ACCESS_KEY=wrong {job} --on-server {one}") == both(job)
        for job in "hopsum s3://bucket/data/large", "hopsum -r s3://bucket/data/":
            assert both(f"AWS_SECRET_ACCESS_KEY=wrong {job} --on-server {one} {two}") == both(job)
            assert both(f"{job} {one}") == both(job)


def test_a_root_with_a_slash_does_not_hold_the_object_of_its_name(shell, mock):
    mock.objects |= {"b/p": b"beside", "b/p/f": b"data"}
    with daemon(shell, "one", "--root s3://b/p/") as one:
        shell.fails(f"hopsum --on-server {one} s3://b/p", "s3://b/p")
        assert shell(f"hopsum --on-server {one} -r s3://b/p") == shell("hopsum -r s3://b/p/")
        shell.fails(f"hopsum --on-server {one} -r s3://b/p/none/", "no files under this prefix")
    assert "/b/p" not in [request.path for request in mock.requests]


def test_the_daemon_reads_nothing_outside_its_roots(shell, mock):
    mock.objects |= dict.fromkeys(["b/p/f", "b/p2/f", "b/f", "b/p/../f", "c/p/f"], b"data")
    with daemon(shell, "one", "--root s3://b/p") as one, daemon(shell, "none", "--root .") as none:
        for name in (
            "s3://b/p2/f",
            "s3://b/p/../f",
            "s3://b/p/%2e%2e/f",
            "s3://c/p/f",
            "-r s3://b/",
            f"{mock.url}/b/p/f",
        ):
            shell.fails(f"hopsum --on-server {one} {name}", "roots")
        shell.fails(f"hopsum --on-server {none} s3://b/p/f", "roots")
        assert mock.requests == []
        shell(f"hopsum --on-server {one} s3://b/p/f")
    assert "web" in shell.run(f"hopsumd --root {mock.url}/b/", 2)[1]
