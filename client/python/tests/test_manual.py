"""The examples of docs/python.md, which assert what they show. test_ray.py runs those of docs/ray.md."""

import subprocess
import sys

from support import examples, hopsumd


def test_the_examples_run(secrets, short_path, monkeypatch):
    monkeypatch.chdir(secrets)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(short_path))
    tls = ["--tls-cert=server.pem", "--tls-key=server.key", "--token-file=token"]
    with hopsumd(), hopsumd("--listen=127.0.0.1:0", *tls) as remote:
        script = examples("python.md")
        assert script.count('"localhost:7443"') == 1
        subprocess.run([sys.executable, "-c", script.replace("localhost:7443", remote.address)], check=True)
