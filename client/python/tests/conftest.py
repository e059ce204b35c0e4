import os
import tempfile
from pathlib import Path

import pytest
import trustme

import hopsum


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    with hopsum.local(roots=[tmp_path_factory.getbasetemp()]) as client:
        yield client


@pytest.fixture
def short_path():
    """A folder whose name leaves room for a socket's."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def secrets(tmp_path):
    """A folder with a token, an authority, certificates from it for a server and a client, and another authority."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other-ca.pem")
    for name in "server", "client", "elsewhere":
        issued = authority.issue_cert(*(["elsewhere.invalid"] if name == "elsewhere" else ["localhost", "127.0.0.1"]))
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        issued.private_key_pem.write_to_path(tmp_path / f"{name}.key")
    (tmp_path / "token").write_text("open-sesame\n")
    return tmp_path


@pytest.fixture(scope="session", autouse=True)
def no_other_servers():
    """The tests talk only to servers of their own, so nothing is for the machine's proxy or its daemon."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name.startswith(("HOPSUM_SERVER", "HOPSUM_TOKEN", "HOPSUM_TLS")):
                patch.delenv(name)
        yield
