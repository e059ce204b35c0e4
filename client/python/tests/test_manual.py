"""The examples of the Python pages, which assert what they show. test_ray.py runs those of docs/ray.md."""

import subprocess
import sys

import pytest

from support import examples, hopsumd


@pytest.mark.parametrize("page", ["python.md", "python-jobs.md", "scrub.md", "weights.md"])
def test_the_examples_that_need_no_running_daemon_run(page, tmp_path):
    subprocess.run([sys.executable, "-c", examples(page)], cwd=tmp_path, check=True)


def test_the_clients_examples_run(secrets, short_path, monkeypatch):
    monkeypatch.chdir(secrets)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(short_path))
    tls = ["--tls-cert=server.pem", "--tls-key=server.key", "--token-file=token"]
    with hopsumd(), hopsumd("--listen=127.0.0.1:0", *tls) as remote:
        script = examples("python-client.md")
        assert script.count('"localhost:7443"') == 1
        subprocess.run([sys.executable, "-c", script.replace("localhost:7443", remote.address)], check=True)
