"""These tests run the real programs against a MinIO, or a mock, that they start on this machine."""

import os
import random
import ssl
import subprocess
from pathlib import Path

import pytest
import stores
import trustme
from mock_store import MockStore

PROGRAMS = os.environ.get("HOPSUM_PROGRAMS", Path(__file__).resolve().parents[2] / "build/bin")


class Shell:
    """Runs commands in a scratch folder, against one store. `variables` may be changed."""

    def __init__(self, folder, endpoint):
        self.folder = folder
        self.variables = stores.environment(endpoint)
        self.variables["PATH"] = f"{PROGRAMS}:{os.environ['PATH']}"

    def start(self, command):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = ["bash", "-e", "-o", "pipefail", "-c", command]
        return subprocess.Popen(words, cwd=self.folder, env=self.variables, text=True, umask=0o22, **pipes)

    def run(self, command, status):
        with self.start(command) as process:
            out, err = process.communicate()
        assert process.returncode == status and "Sanitizer" not in err, f"{command}\n{out}{err}"
        return out, err

    def __call__(self, command):
        """Its output. It must succeed."""
        return self.run(command, 0)[0]

    def fails(self, command, words):
        """It must say these words. Gives its output."""
        out, err = self.run(command, 1)
        assert words in out + err
        return out

    def write(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)

    def digest(self, content, options=""):
        """As hopsum gives it for a local file."""
        self.write("reference", content)
        return self(f"hopsum --no-names {options} reference").strip()


@pytest.fixture(scope="session")
def large():
    """It takes several ranges."""
    return random.Random(1).randbytes((9 << 20) + 5)


@pytest.fixture
def mock():
    with MockStore() as server:
        yield server


@pytest.fixture
def other():
    with MockStore() as server:
        yield server


@pytest.fixture
def shell(tmp_path, mock):
    return Shell(tmp_path, mock.url)


@pytest.fixture
def serve_securely(tmp_path):
    """Makes mocks with certificates from the authority in ca.pem."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def serve(name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(context)
        return MockStore(context)

    return serve


@pytest.fixture
def secure(serve_securely):
    with serve_securely("127.0.0.1") as server:
        yield server


@pytest.fixture(scope="session")
def minio_endpoint():
    with stores.minio() as endpoint:
        yield endpoint


@pytest.fixture
def minio(tmp_path, minio_endpoint):
    return Shell(tmp_path, minio_endpoint)
