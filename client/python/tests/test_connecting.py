"""Addresses, tokens, TLS, and daemons that fail."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import hopsum
from hopsum._endpoint import Endpoint
from hopsum.v1 import hash_pb2, hash_pb2_grpc
from support import MIB, expected, hopsumd, noise


def test_local_is_the_daemons_default_and_must_be_private(short_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(short_path))
    with pytest.raises(hopsum.UnavailableError, match="start hopsumd"):
        hopsum.connect()
    with hopsumd(), hopsum.connect() as client:
        assert client.hash(b"abc") == expected(b"abc")
        folder = short_path / "hopsum"
        folder.chmod(0o750)
        with pytest.raises(hopsum.PermissionDeniedError, match="mode 700"):
            client.hash(b"abc")
        folder.chmod(0o700)
        with monkeypatch.context() as patch, pytest.raises(hopsum.PermissionDeniedError):
            patch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
            hopsum.connect()
        folder.symlink_to(folder.rename(short_path / "elsewhere"))
        with pytest.raises(hopsum.PermissionDeniedError):
            hopsum.connect()


def test_local_falls_back_to_tmp(monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", "relative")
    assert Endpoint("local").target == f"unix:/tmp/hopsum-{os.geteuid()}/hopsumd.sock"


# An Endpoint only checks, and opens nothing.
@pytest.mark.parametrize(
    "address", ["", "host", ":80", "host:http", "host:65536", "unix:", "unix:a?b", "unix:" + "a" * 108]
)
def test_what_is_no_address_is_refused(address):
    with pytest.raises(hopsum.InvalidArgumentError, match="the address"):
        Endpoint(address)


@pytest.mark.parametrize("host", ["192.0.2.1", "0.0.0.0", "127.0.0.1.invalid", "localhost.invalid", "[2001:db8::1]"])
def test_a_token_leaves_the_machine_only_over_tls(host):
    with pytest.raises(hopsum.InvalidArgumentError, match="in the clear"):
        Endpoint(f"{host}:7000", token="secret")
    assert Endpoint(f"{host}:7000", token="secret", tls=True).credentials


@pytest.mark.parametrize(
    "text", [b"", b"\n\n", b"two secrets", b"secret\xc3\xa9", "secret".encode("utf-16"), b"secret" * 700]
)
def test_a_wrong_token_file_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "file").write_bytes(text)
    with pytest.raises(hopsum.InvalidArgumentError) as caught:
        Endpoint("127.0.0.1:7000", token_file=tmp_path / "file")
    path, reason = str(caught.value).split(": ", 1)
    assert path == str(tmp_path / "file") and "secret" not in reason


def test_tokens(secrets):
    (secrets / "windows").write_bytes(b"\xef\xbb\xbf\r\nopen-sesame\r\n\r\n")
    with hopsumd("--listen=127.0.0.1:0", "--token-file", secrets / "token") as daemon:
        for options in {"token": "open-sesame"}, {"token_file": secrets / "windows"}:
            with hopsum.connect(daemon.address, **options) as client:
                assert client.hash(b"abc") == expected(b"abc")
        with pytest.raises(hopsum.AuthenticationError, match="needs a token"):
            hopsum.connect(daemon.address)
        with pytest.raises(hopsum.AuthenticationError, match="wrong"):
            hopsum.connect(daemon.address, token="open-barley")


def test_a_token_does_not_go_through_a_proxy(secrets):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        place = f"127.0.0.1:{proxy.getsockname()[1]}"
        proxies = {name: f"http://{place}" for name in ("grpc_proxy", "https_proxy", "http_proxy")}
        proxies |= {"GRPC_ADDRESS_HTTP_PROXY": place, "GRPC_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES": "127.0.0.0/8"}
        with hopsumd("--listen=127.0.0.1:0", "--token-file", secrets / "token") as daemon:
            script = f"import hopsum; hopsum.connect({daemon.address!r}, token='open-sesame', timeout=30).close()"
            subprocess.run([sys.executable, "-c", script], env=os.environ | proxies, check=True)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_tls_checks_both_sides(secrets, monkeypatch):
    monkeypatch.chdir(secrets)
    mine = {"tls_cert": "client.pem", "tls_key": "client.key"}
    with hopsumd(
        "--listen=127.0.0.1:0", "--tls-cert=server.pem", "--tls-key=server.key", "--tls-client-ca=ca.pem"
    ) as daemon:
        with hopsum.connect(daemon.address, tls_ca="ca.pem", **mine) as client:
            assert client.hash(bytes(3 * MIB)) == expected(bytes(3 * MIB))
        with pytest.raises(hopsum.InvalidArgumentError, match="go together"):
            hopsum.connect(daemon.address, tls_cert="client.pem")
        with pytest.raises(hopsum.InvalidArgumentError, match="not a PEM file"):
            hopsum.connect(daemon.address, tls_ca="token")


@pytest.mark.parametrize(
    ("daemon_has", "client_has", "cause"),
    [
        ("nothing", {"tls_ca": "ca.pem"}, "this client uses TLS, and the daemon does not"),
        ("tls", {}, "it uses TLS, and this client does not"),
        ("tls", {"tls_ca": "other-ca.pem"}, "certificate is not trusted: unable to get local issuer"),
        ("another name", {"tls_ca": "ca.pem"}, "certificate is not trusted: IP address mismatch"),
        ("client ca", {}, "it uses TLS, and this client does not"),
        ("client ca", {"tls_ca": "ca.pem"}, "needs a client certificate"),
        ("client ca", {"tls_ca": "ca.pem", "tls_cert": "client.pem", "tls_key": "client.key"}, "not trust the client"),
    ],
)
def test_both_clients_name_a_tls_mismatch_without_waiting(secrets, monkeypatch, daemon_has, client_has, cause):
    monkeypatch.chdir(secrets)
    tls = ["--tls-cert=server.pem", "--tls-key=server.key"]
    settings = {
        "nothing": [],
        "tls": tls,
        "another name": ["--tls-cert=elsewhere.pem", "--tls-key=elsewhere.key"],
        "client ca": [*tls, "--tls-client-ca=other-ca.pem"],
    }
    with hopsumd("--listen=127.0.0.1:0", "--insecure", *settings[daemon_has]) as daemon:
        with pytest.raises(hopsum.UnavailableError, match=cause):
            hopsum.connect(daemon.address, patience=1000, **client_has)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in client_has.items()]
        command = ["hopsum", "token", "--patience=1000", "--server", daemon.address, *flags]
        assert cause in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_environment_gives_the_defaults(secrets, short_path, monkeypatch):
    monkeypatch.chdir(secrets)
    tls = ["--tls-cert=server.pem", "--tls-key=server.key", "--tls-client-ca=ca.pem"]
    with hopsumd("--listen=127.0.0.1:0", "--token-file=token", *tls) as daemon:
        monkeypatch.setenv("HOPSUM_SERVER", f"unix:{short_path}/absent , {daemon.address},")
        files = {"TOKEN_FILE": "token", "TLS_CA": "ca.pem", "TLS_CERT": "client.pem", "TLS_KEY": "client.key"}
        for name, file in files.items():
            monkeypatch.setenv(f"HOPSUM_{name}", file)
        with hopsum.connect() as client, hopsum.local() as private:
            assert client.hash(b"abc") == private.hash(b"abc") == hopsum.hash(b"abc")
        with pytest.raises(hopsum.AuthenticationError, match="wrong"):
            hopsum.connect(token="open-barley")
        with pytest.raises(hopsum.UnavailableError, match="not trusted"):
            hopsum.connect(daemon.address, tls_ca="other-ca.pem")


def test_a_timeout_frees_a_client_from_a_stuck_daemon(short_path):
    with hopsumd("--listen", f"unix:{short_path}/socket") as daemon:
        daemon.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(hopsum.DeadlineError):
                hopsum.connect(daemon.address, timeout=0.1)
        finally:
            daemon.send_signal(signal.SIGCONT)


class Forgetful(hash_pb2_grpc.HashServiceServicer):
    def GetInfo(self, request, context):
        return hash_pb2.GetInfoResponse()

    def Hash(self, requests, context):
        list(requests)
        return hash_pb2.HashResponse(digest=b"short")

    def HashBatch(self, requests, context):
        return (hash_pb2.HashBatchResponse() for request in requests if request.HasField("packed"))

    def DescribeFiles(self, request, context):
        return iter(())


def test_answers_that_fall_short_are_not_passed_on(short_path):
    server = grpc.server(ThreadPoolExecutor(2))
    hash_pb2_grpc.add_HashServiceServicer_to_server(Forgetful(), server)
    server.add_insecure_port(address := f"unix:{short_path}/socket")
    server.start()
    try:
        with hopsum.connect(address) as client:
            for ask in lambda: client.hash(b""), lambda: list(client.hash_many([b""])), lambda: client.hash_path("/a"):
                with pytest.raises(hopsum.Error, match="broke the protocol"):
                    ask()
    finally:
        server.stop(None).wait()


def test_a_timeout_is_reported_as_one_if_grpc_notices_it_first(short_path, monkeypatch):
    def pieces():
        yield noise(MIB)
        time.sleep(1.5)
        yield noise(MIB)

    with (
        hopsumd(f"--listen=unix:{short_path}/socket") as daemon,
        hopsum.connect(daemon.address, timeout=1) as client,
    ):
        timer = threading.Timer
        monkeypatch.setattr(threading, "Timer", lambda seconds, expire: timer(seconds + 0.2, expire))
        with pytest.raises(hopsum.DeadlineError):
            client.hash_stream(pieces())


@pytest.mark.parametrize("method", ["hash", "hash_stream", "find_duplicates"])
def test_a_timeout_holds_while_a_frozen_daemons_socket_is_full(short_path, method):
    data = noise(MIB) * 64 if method == "hash" else [noise(MIB)] * 64

    async def in_asyncio(daemon):
        async with hopsum.aio.connect(daemon.address, timeout=1) as client:
            daemon.send_signal(signal.SIGSTOP)
            await getattr(client, method)(data)

    def blocking(daemon):
        with hopsum.connect(daemon.address, timeout=1) as client:
            daemon.send_signal(signal.SIGSTOP)
            getattr(client, method)(data)

    for attempt in blocking, lambda daemon: asyncio.run(in_asyncio(daemon)):
        with hopsumd(f"--listen=unix:{short_path}/socket") as daemon, ThreadPoolExecutor() as pool:
            try:
                assert isinstance(pool.submit(attempt, daemon).exception(timeout=15), hopsum.DeadlineError)
            finally:
                daemon.kill()
