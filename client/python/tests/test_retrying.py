"""The retry policy, against daemons that die and a go-between that fails on cue."""

import asyncio
import itertools
import pickle
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pyarrow as pa
import pytest

import hopsum
from hopsum import _retry
from support import MIB, expected, hopsumd, noise


class GoBetween(grpc.GenericRpcHandler):
    """Passes calls on. The first `failures` of each kind end with `code`, after at most `responses` responses."""

    def __init__(self, channel, failures, responses, code, message):
        self.channel, self.failures, self.responses, self.code = channel, failures, responses, code
        self.message, self.calls = message, []

    def service(self, details):
        def serve(requests, context):
            name = details.method.split("/")[-1]
            self.calls.append(name)
            fails = name != "GetInfo" and self.calls.count(name) <= self.failures
            answers = self.channel.stream_stream(details.method)(requests)
            try:
                yield from itertools.islice(answers, self.responses if fails else None)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())
            answers.cancel()
            if fails:
                context.abort(self.code, self.message)

        return grpc.stream_stream_rpc_method_handler(serve)


@pytest.fixture
def flaky(client, short_path):
    @contextmanager
    def connect(failures, responses=0, code=grpc.StatusCode.UNAVAILABLE, message="on cue", **options):
        with grpc.insecure_channel(client.address) as channel:
            handler = GoBetween(channel, failures, responses, code, message)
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
    "hash_paths": lambda client, folder: client.hash_paths(sorted(folder.iterdir())[:20]),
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


@pytest.mark.parametrize("message", ["Stream removed (Received RST_STREAM with error code 11)", "Buffers full"])
def test_a_call_that_grpc_sheds_is_tried_again(client, flaky, message):
    with flaky(2, code=grpc.StatusCode.RESOURCE_EXHAUSTED, message=message) as full:
        assert full.hash(b"abc") == client.hash(b"abc")
        assert full.calls.count("Hash") == 3


GREETERS = {
    "python": lambda address: hopsum.connect(address).hash(b"abc").hex(),
    "program": lambda address: subprocess.check_output(
        ["hopsum", "--no-names", "--server", address], input="abc", text=True
    ).strip(),
}


@pytest.mark.parametrize("greeter", GREETERS)
def test_a_daemon_that_hangs_up_at_first_as_in_a_flood_is_waited_for(client, short_path, greeter):
    path = short_path / "flooded"
    with socket.socket(socket.AF_UNIX) as flooded, ThreadPoolExecutor() as pool:
        flooded.bind(str(path))
        flooded.listen()
        flooded.settimeout(20)
        digest = pool.submit(GREETERS[greeter], f"unix:{path}")
        flooded.accept()[0].close()
        with flooded.accept()[0]:
            (short_path / "real").symlink_to(client.address.removeprefix("unix:"))
            (short_path / "real").replace(path)
        assert digest.result() == expected(b"abc").hex()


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


def test_a_call_that_a_stopping_daemon_cancels_is_tried_again(flaky):
    with flaky(2, code=grpc.StatusCode.CANCELLED) as client:
        assert client.hash(b"abc") == expected(b"abc")
