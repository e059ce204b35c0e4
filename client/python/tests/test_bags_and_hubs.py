"""`hopsum -c FOLDER`, on folders that bagit-python and huggingface_hub have made."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest


def check(folder):
    done = subprocess.run(["hopsum", "-c", folder], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def bagit(*arguments):
    return subprocess.run([sys.executable, "-m", "bagit", *arguments], capture_output=True).returncode


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (":", 0),
        ("mv data/caf\u00e9 data/cafe\u0301", 0),
        ("printf 9 >data/100%25", 1),
        ("rm data/in/a*", 1),
        ("touch data/extra", 1),
        ("echo 'Contact-Name: B' >>bag-info.txt", 1),
        ("rm manifest-md5.txt", 1),
    ],
)
def test_a_bag_gets_the_verdict_of_bagit_python(tmp_path, change, status):
    (tmp_path / "in").mkdir()
    for number, name in enumerate(["in/a b", "caf\u00e9", "100%25", "100%", "two\nlines"]):
        (tmp_path / name).write_text(str(number))
    assert bagit("--md5", "--sha1", "--sha256", "--sha512", "--sha3_256", tmp_path) == 0
    subprocess.run(change, shell=True, cwd=tmp_path, check=True)
    assert bagit("--validate", tmp_path) == status
    assert check(tmp_path)[0] == status


COMMIT = "c0" * 20
FILES = {
    "README.md": b"never downloaded",
    "empty": b"",
    "unet/model.safetensors.index.json": b'{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}',
    "unet/1.safetensors": b"first" * 9000,
    "unet/2.safetensors": b"second",
}


def tree_entry(name):
    content = FILES[name]
    entry = {"type": "file", "path": name, "size": len(content)}
    if not name.endswith(".safetensors"):
        return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()}
    lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
    return entry | {"oid": "0" * 40, "lfs": lfs}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, etag = unquote(urlsplit(self.path).path), ""
        if "/resolve/" in path:
            name = path.split(f"/{COMMIT}/")[1]
            entry = tree_entry(name)
            body, etag = FILES[name], entry.get("lfs", entry)["oid"]
        else:
            answer = [*map(tree_entry, FILES)] if "/tree/" in path else {"id": "a/b", "sha": COMMIT}
            body = json.dumps(answer).encode()
        self.send_response(200)
        for header, value in {"Content-Length": str(len(body)), "ETag": f'"{etag}"', "X-Repo-Commit": COMMIT}.items():
            self.send_header(header, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET  # noqa: N815


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(("kind", "has_links"), [("model", True), ("dataset", False)])
def test_a_cache_that_huggingface_hub_made_is_checked(tmp_path, hub, kind, has_links):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    environment |= {"HF_ENDPOINT": hub, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    environment["HF_HUB_DISABLE_SYMLINKS"] = "0" if has_links else "1"
    call = f"snapshot_download('a/b', repo_type='{kind}', ignore_patterns='*.md')"
    script = f"from huggingface_hub import snapshot_download; print({call})"
    snapshot = Path(subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip())
    shard = snapshot / "unet/2.safetensors"
    assert shard.is_symlink() == has_links

    for folder in tmp_path / "hub", snapshot.parents[1], snapshot:
        status, said = check(folder)
        assert (status, said.count(": OK\n")) == (0, 4), said
        assert "never downloaded: 1" in said

    shard.write_bytes(b"SECOND")
    status, said = check(tmp_path)
    assert status == 1
    assert f"{shard}: FAILED" in said

    shard.unlink()
    status, said = check(tmp_path)
    assert status == 1
    assert "model.safetensors.index.json names it" in said
