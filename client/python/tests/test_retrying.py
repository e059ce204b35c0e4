"""The retry policy, against daemons that die and a go-between that fails on cue."""

import asyncio
import itertools
import pickle
import socket
import socketserver
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pyarrow as pa
import pytest

import hopsum
from hopsum import _retry
from hopsum.v1 import hash_pb2, hash_pb2_grpc
from support import MIB, expected, hopsumd, noise


class GoBetween(grpc.GenericRpcHandler):
    """Passes calls on. The first `failures` of each kind end with `code`, after at most `responses` responses.

    If `as_daemon`, that status has the Failure that a daemon adds. Otherwise it looks like one of gRPC's own.
    """

    def __init__(self, channel, failures, responses, code, as_daemon):
        self.channel, self.failures, self.responses, self.code = channel, failures, responses, code
        self.as_daemon, self.calls = as_daemon, []

    def service(self, details):
        def serve(requests, context):
            name = details.method.split("/")[-1]
            self.calls.append(name)
            fails = name != "GetInfo" and self.calls.count(name) <= self.failures
            answers = self.channel.stream_stream(details.method)(requests)
            try:
                yield from itertools.islice(answers, self.responses if fails else None)
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())
            answers.cancel()
            if fails:
                if self.as_daemon:
                    failure = hash_pb2.Failure(code=self.code.value[0])
                    context.set_trailing_metadata([("hopsum-failure-bin", failure.SerializeToString())])
                context.abort(self.code, "on cue")

        return grpc.stream_stream_rpc_method_handler(serve)


@pytest.fixture
def flaky(client, short_path):
    @contextmanager
    def connect(failures, responses=0, code=grpc.StatusCode.UNAVAILABLE, as_daemon=True, **options):
        with grpc.insecure_channel(client.address) as channel:
            handler = GoBetween(channel, failures, responses, code, as_daemon)
            server = grpc.server(ThreadPoolExecutor(8), [handler])
            server.add_insecure_port(address := f"unix:{short_path}/between")
            server.start()
            try:
                with hopsum.connect(address, **options) as connected:
                    connected.calls = handler.calls
                    yield connected
            finally:
                server.stop(None).wait()

    return connect


ITEMS = [noise(300_000, seed % 29) for seed in range(30)] + [noise(3 * MIB)]


def leaves_and_digest(leaves):
    return b"".join(run.chaining_values or bytes(run.size // 256) for run in leaves), leaves.digest


JOBS = {
    "hash": lambda client, folder: client.hash(ITEMS[-1]),
    "hash_stream": lambda client, folder: client.hash_stream(iter(ITEMS)),
    "hash_file": lambda client, folder: client.hash_file(folder / "large"),
    "hash_paths": lambda client, folder: client.hash_paths(sorted(folder.iterdir()), length=4096),
    "hash_many": lambda client, folder: list(client.hash_many(iter(ITEMS))),
    "hash_column": lambda client, folder: client.hash_column(pa.array(ITEMS)),
    "find_duplicates": lambda client, folder: client.find_duplicates(iter(ITEMS)),
    "new": lambda client, folder: client.new(b"".join(ITEMS)).digest(),
    "walk": lambda client, folder: list(client.walk(folder, length=4096)),
    "hash_tree": lambda client, folder: client.hash_tree(folder),
    "map_path": lambda client, folder: leaves_and_digest(client.map_path(folder / "large")),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folder")
    for number in range(1000):
        (folder / str(number)).write_text(str(number))
    (folder / "large").write_bytes(b"".join(ITEMS) + bytes(MIB) + ITEMS[0])
    return folder


@pytest.mark.parametrize("responses", [0, 1, 2])
@pytest.mark.parametrize("job", JOBS)
def test_work_that_is_cut_short_comes_out_whole(client, flaky, folder, job, responses):
    with flaky(3, responses) as unsteady:
        assert JOBS[job](unsteady, folder) == JOBS[job](client, folder)
        assert len(unsteady.calls) > 2


@pytest.mark.parametrize("job", ["hash_paths", "walk"])
def test_progress_renews_the_patience(client, flaky, folder, job, monkeypatch):
    with flaky(4, responses=1, patience=1) as unsteady:
        monkeypatch.setattr(_retry, "time", type("Clock", (), {"monotonic": lambda: len(unsteady.calls)}))
        assert JOBS[job](unsteady, folder) == JOBS[job](client, folder)


@pytest.mark.parametrize("job", JOBS)
def test_what_can_never_fit_fails_at_once(flaky, folder, job):
    with flaky(1, code=grpc.StatusCode.RESOURCE_EXHAUSTED) as refusing:
        with pytest.raises(hopsum.LimitError, match="on cue"):
            JOBS[job](refusing, folder)
        assert len(refusing.calls) == len(set(refusing.calls))


def in_python(address):
    try:
        with hopsum.connect(address, patience=200) as client:
            return client.hash(b"abc").hex()
    except hopsum.Error as error:
        return str(error)


def in_the_program(address):
    command = ["hopsum", "--no-names", "--patience=200", "--server", address]
    done = subprocess.run(command, input="abc", text=True, capture_output=True)
    return (done.stdout + done.stderr).strip()


both_clients = pytest.mark.parametrize("hash_abc", [in_python, in_the_program])


@both_clients
@pytest.mark.parametrize("as_daemon", [True, False])
@pytest.mark.parametrize("code", ["UNAVAILABLE", "CANCELLED", "UNKNOWN", "INTERNAL", "RESOURCE_EXHAUSTED", "NOT_FOUND"])
def test_both_clients_follow_the_rule_of_the_proto(flaky, hash_abc, code, as_daemon):
    is_retried = code == "UNAVAILABLE" or not (as_daemon or code == "NOT_FOUND")
    with flaky(2, code=grpc.StatusCode[code], as_daemon=as_daemon) as between:
        assert hash_abc(between.address).endswith(expected(b"abc").hex() if is_retried else "on cue")
        assert between.calls.count("Hash") == (3 if is_retried else 1)


def test_the_daemon_marks_its_own_failures_and_gives_the_remedy(client, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/link").symlink_to("..")
    request = hash_pb2.HashTreeRequest(folder={"path": bytes(tmp_path / "folder")})
    with grpc.insecure_channel(client.address) as channel, pytest.raises(grpc.RpcError) as caught:
        hash_pb2_grpc.HashServiceStub(channel).HashTree(request)
    failure = hash_pb2.Failure.FromString(dict(caught.value.trailing_metadata())["hopsum-failure-bin"])
    assert (failure.code, failure.remedy) == (caught.value.code().value[0], "links")
    for ask in client.hash_tree, lambda folder: list(client.walk(folder)):
        with pytest.raises(hopsum.Error, match="follow_links=True"):
            ask(tmp_path / "folder")


def test_the_program_names_the_function_that_an_old_daemon_lacks(client, short_path):
    info = client.info()
    info.algorithms[:] = [hash_pb2.ALGORITHM_KT128]
    greet = grpc.unary_unary_rpc_method_handler(lambda *_: info.SerializeToString())
    service = grpc.method_handlers_generic_handler("hopsum.v1.HashService", {"GetInfo": greet})
    server = grpc.server(ThreadPoolExecutor(1), [service])
    server.add_insecure_port(address := f"unix:{short_path}/old")
    server.start()
    try:
        done = subprocess.run(["hopsum", "-a", "sha256", "--server", address], input="", text=True, capture_output=True)
    finally:
        server.stop(None).wait()
    assert done.returncode == 1 and f"{address} is too old for SHA256; upgrade it" in done.stderr


def test_a_request_that_grpc_would_refuse_is_not_sent(client):
    with pytest.raises(hopsum.LimitError, match="bytes in a request"):
        client.hash_path("/" * 5 * MIB)


@both_clients
def test_a_daemon_that_hangs_up_at_first_as_in_a_flood_is_waited_for(client, short_path, hash_abc):
    path = short_path / "flooded"
    with ThreadPoolExecutor() as pool:
        with socket.socket(socket.AF_UNIX) as flooded:
            flooded.bind(str(path))
            flooded.listen()
            flooded.settimeout(20)
            digest = pool.submit(hash_abc, f"unix:{path}")
            for _ in range(4):
                flooded.accept()[0].close()
            (short_path / "real").symlink_to(client.address.removeprefix("unix:"))
            (short_path / "real").replace(path)
        assert digest.result() == expected(b"abc").hex()


@both_clients
def test_a_wrong_address_is_not_waited_for(short_path, hash_abc):
    assert hash_abc(f"unix:{short_path}/absent").endswith("No such file or directory")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert hash_abc(f"127.0.0.1:{deaf.getsockname()[1]}").endswith("Connection refused")

    class Stranger(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"220 this is a mail server, which greets its clients first\r\n")
            self.request.recv(16384)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Stranger) as server, ThreadPoolExecutor() as pool:
        pool.submit(server.serve_forever, 0.01)
        said = hash_abc(f"127.0.0.1:{server.server_address[1]}")
        server.shutdown()
    assert said.endswith("not a gRPC server")


def test_pauses_grow_at_random_until_the_patience_runs_out(flaky, monkeypatch):
    pauses = []
    monkeypatch.setattr(_retry._Pause, "wait", lambda _, seconds: pauses.append(seconds))
    monkeypatch.setattr(_retry, "time", type("Clock", (), {"monotonic": lambda: sum(pauses)}))
    with flaky(1000) as busy, pytest.raises(hopsum.UnavailableError, match="patience of 20 seconds") as caught:
        busy.hash(b"")
    assert sum(pauses) == pytest.approx(20) and pauses[0] <= 0.02 and 0.5 <= max(pauses) <= 1
    assert len(set(pauses)) == len(pauses)
    assert pickle.loads(pickle.dumps(caught.value)).__notes__ == caught.value.__notes__


def test_a_source_that_fails_as_a_daemon_would_is_not_cut_short(client):
    def items():
        yield bytes(32)
        raise hopsum.UnavailableError("another daemon")

    for ask in client.hash_stream, client.group_digests, client.find_duplicates, client.hash_many:
        with pytest.raises(hopsum.UnavailableError, match="another daemon"):
            list(ask(items()))


def test_work_moves_from_a_daemon_that_dies(short_path, folder, client):
    with (
        hopsumd(f"--listen=unix:{short_path}/a", "--root", folder) as first,
        hopsumd(f"--listen=unix:{short_path}/b", "--root", folder) as second,
        hopsum.connect([first.address, second.address], patience=0) as both,
    ):
        entries = both.walk(folder, length=65536)
        taken = [next(entries)]
        first.kill()
        first.wait()
        assert [*taken, *entries] == list(client.walk(folder, length=65536))
        for job in JOBS.values():
            both._fleet._shunned_until = [0, time.monotonic() + 60]
            assert job(both, folder) == job(client, folder)


def test_work_waits_for_a_daemon_that_restarts_but_a_long_stream_cannot(short_path, folder):
    address = f"unix:{short_path}/socket"
    with hopsumd("--listen", address) as daemon, hopsum.connect(address) as client, ThreadPoolExecutor() as pool:

        def chunks():
            yield bytes(20 * MIB)
            daemon.kill()
            yield from itertools.repeat(bytes(MIB))

        with pytest.raises(hopsum.UnavailableError, match=f"(?s){address}.*only once"):
            client.hash_stream(chunks())
        daemon.wait()
        waiting = pool.submit(client.hash_file, folder / "large")
        with hopsumd("--listen", address):
            assert waiting.result() == expected((folder / "large").read_bytes())


def test_a_private_daemon_that_has_ended_is_not_waited_for():
    with hopsum.local() as client:
        client._daemon.close()
        with pytest.raises(hopsum.UnavailableError, match="private daemon has ended"):
            client.hash(b"")


def test_cancelling_a_task_ends_its_retries(flaky):
    async def main(busy):
        async with hopsum.aio.connect(busy.address, patience=1000) as client:
            task = asyncio.create_task(client.hash(b""))
            while busy.calls.count("Hash") < 3:
                await asyncio.sleep(0.01)
            pool = client._pool
            task.cancel()
            await asyncio.wait([task])
            await asyncio.to_thread(pool.shutdown)

    with flaky(1_000_000) as busy:
        asyncio.run(main(busy))
        assert busy.calls.count("Hash") < 10
