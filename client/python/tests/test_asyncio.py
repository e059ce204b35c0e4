import asyncio
import itertools
import signal
import threading

import pyarrow as pa
import pytest

import hopsum
from support import MIB, expected, hopsumd, noise, wait_until


@pytest.fixture
def run(client):
    """Runs a coroutine function that takes an asyncio client."""

    async def main(test):
        async with hopsum.aio.connect(client.address) as connected:
            await test(connected)

    return lambda test: asyncio.run(main(test))


async def slowly(items):
    for item in items:
        await asyncio.sleep(0)
        yield item


def test_every_method_agrees_with_the_blocking_client(run, client, tmp_path):
    data, path = noise(9 * MIB + 1), tmp_path / "file"
    path.write_bytes(data)
    digest = expected(data, "-a", "kt256")
    items = [b"a", data, "a", *(str(number) for number in range(5000))]
    digests = list(client.hash_many(items))

    @run
    async def _(aio):
        assert await aio.info() == client.info()
        assert await aio.hash(data, algorithm="kt256") == await aio.hash_file(path, algorithm="kt256") == digest
        assert await aio.hash_paths(slowly([path]), algorithm="kt256") == [digest]
        reports = []
        await aio.hash_path(path, progress=lambda *report: reports.append((*report, threading.current_thread())))
        assert reports == [(len(data), len(data), threading.current_thread())]
        for form in list, slowly:
            assert await aio.hash_stream(form([data[:5], data[5:]]), algorithm="kt256") == digest
            assert [each async for each in aio.hash_many(form(items))] == digests
            assert await aio.find_duplicates(form(items)) == await aio.group_digests(form(digests)) == [[0, 2]]
        assert [entry async for entry in aio.walk(tmp_path, length=20)] == list(client.walk(tmp_path, length=20))
        assert await aio.hash_tree(tmp_path, exclude="*.tmp") == client.hash_tree(tmp_path)
        leaves = aio.map_path(path, algorithm="kt256")
        assert sum([run.size async for run in leaves]) == 9 * MIB - 8192 and leaves.digest == digest
        column = pa.array(["a", None, "a"])
        assert (await aio.hash_column(column)).to_pylist() == [digests[0], None, digests[0]]
        assert await aio.find_duplicates(column) == [[0, 2]]

        hasher = aio.new(algorithm="kt256")
        await hasher.update(data)
        twin = hasher.copy()
        await hasher.update(b"more")
        assert await twin.hexdigest() == digest.hex()
        assert await hasher.digest() == expected(data + b"more", "-a", "kt256")


def test_local_may_be_awaited():
    async def main():
        client = await hopsum.aio.local(threads=1)
        assert await client.hash(b"abc") == expected(b"abc")
        await client.close()
        with pytest.raises(hopsum.Error, match="closed"):
            await client.hash(b"abc")
        with pytest.raises(hopsum.UnavailableError):
            await hopsum.aio.connect(client.address)

    asyncio.run(main())


def test_many_streams_may_wait_on_each_other_and_on_the_client(run, client):
    @run
    async def _(aio):
        all_started = asyncio.Barrier(40)

        async def chunks(number):
            await all_started.wait()
            yield await aio.hash(bytes(number))

        digests = await asyncio.gather(*(aio.hash_stream(chunks(number)) for number in range(40)))
        assert digests == [client.hash(client.hash(bytes(number))) for number in range(40)]


def test_a_source_may_reuse_its_buffer(run, client):
    def items():
        buffer = memoryview(bytearray(3 * MIB))
        for index, size in enumerate([10, 10, MIB, 3 * MIB, 3 * MIB, 10]):
            buffer[0] = index
            yield buffer[:size]

    @run
    async def _(aio):
        assert [digest async for digest in aio.hash_many(slowly(items()))] == list(client.hash_many(items()))
        assert await aio.hash_stream(slowly(items())) == client.hash_stream(items())


def test_a_source_that_raises_has_no_digest(run):
    async def chunks():
        yield bytes(2 * MIB)
        raise LookupError("the source broke")

    @run
    async def _(aio):
        with pytest.raises(LookupError, match="the source broke"):
            await aio.hash_stream(chunks())
        with pytest.raises(LookupError, match="the source broke"):
            [digest async for digest in aio.hash_many(chunks())]


def test_cancelling_reaches_the_source_and_frees_the_threads(run):
    before = set(threading.enumerate())

    @run
    async def _(aio):
        waiting, cancelled = asyncio.Event(), asyncio.Event()

        async def chunks():
            yield bytes(MIB)
            try:
                waiting.set()
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        task = asyncio.create_task(aio.hash_stream(chunks()))
        await waiting.wait()
        task.cancel()
        await cancelled.wait()
        assert task.cancelled()

        endless = aio.hash_many(itertools.repeat(bytes(100_000)))
        assert await anext(endless) == await aio.hash(bytes(100_000))
        await endless.aclose()

    wait_until(lambda: set(threading.enumerate()) <= before)


def test_cancelling_leaves_a_stuck_daemon_and_spoils_a_hasher(short_path):
    async def main(daemon):
        async with hopsum.aio.connect(daemon.address) as client:
            hasher = client.new()
            daemon.send_signal(signal.SIGSTOP)
            try:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(hasher.update(bytes(32 * MIB)), 0.2)
            finally:
                daemon.send_signal(signal.SIGCONT)
            with pytest.raises(hopsum.Error, match="earlier update"):
                await hasher.digest()
            assert await client.hash(b"") == expected(b"")

    with hopsumd("--listen", f"unix:{short_path}/socket") as daemon:
        asyncio.run(main(daemon))
