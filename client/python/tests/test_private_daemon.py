"""hopsum.local() and hopsum.Daemon."""

import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hopsum
from support import daemons_with, expected, parent_of, wait_until


def folder_of(address):
    return Path(address.removeprefix("unix:")).parent


def is_gone(address):
    return not daemons_with(f"--listen={address}") and not folder_of(address).exists()


def test_options_reach_the_daemon_and_closing_removes_it(monkeypatch):
    monkeypatch.setenv("HOPSUMD_TOKEN_FILE", "meant for another daemon")
    with hopsum.local(backend="cpu", threads=3, memory="128M") as client:
        info = client.info()
        assert (info.backend, info.threads, info.limits.memory_bytes) == ("cpu", 3, 128 << 20)
        assert folder_of(client.address).stat().st_mode & 0o777 == 0o700
        assert not is_gone(client.address)
    assert is_gone(client.address)
    client.close()
    with pytest.raises(hopsum.Error, match="closed"):
        client.hash(b"")


def test_it_lasts_as_long_as_anything_uses_it():
    with ThreadPoolExecutor(1) as thread:
        client = thread.submit(hopsum.local).result()
    address, hasher = client.address, client.new(b"abc")
    del client
    assert hasher.digest() == expected(b"abc")
    del hasher
    assert is_gone(address)


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)", "os.killpg(0, signal.SIGKILL)"])
def test_it_dies_with_its_parent(ending):
    script = f"import hopsum, os, signal; client = hopsum.local(); print(client.address, flush=True); {ending}"
    address = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, start_new_session=True)
    assert address.stdout.startswith("unix:")
    wait_until(lambda: is_gone(address.stdout.strip()))


def test_it_dies_with_its_guard():
    with hopsum.Daemon() as daemon:
        (process,) = daemons_with(f"--listen={daemon.address}")
        os.kill(parent_of(process), signal.SIGKILL)
        wait_until(lambda: not daemons_with(f"--listen={daemon.address}") and not daemon.is_running())
    assert is_gone(daemon.address)


def test_it_survives_ctrl_c_and_a_forked_child():
    script = """if True:
        import hopsum, os, signal, time
        client = hopsum.local()
        try:
            os.killpg(0, signal.SIGINT)
            time.sleep(60)
        except KeyboardInterrupt:
            pass
        if os.fork() == 0:
            try:
                client.hash(b"")
            except hopsum.Error as error:
                print(error, flush=True)
            client.close()
            os._exit(0)
        os.wait()
        print(client.hash(b"").hex())
    """
    output = subprocess.check_output([sys.executable, "-c", script], text=True, start_new_session=True)
    assert "does not survive a fork" in output and output.endswith(expected(b"").hex() + "\n")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"executable": "no-such-hopsumd"}, "PATH"),
        ({"executable": "false"}, "said nothing"),
        ({"roots": ["no-such-root"]}, "no-such-root: No such file"),
        ({"memory": "1K"}, "--memory: .*at least"),
    ],
)
def test_a_failed_start_says_why_and_leaves_nothing(short_path, monkeypatch, options, words):
    monkeypatch.setattr(tempfile, "tempdir", str(short_path))
    with pytest.raises(hopsum.DaemonStartError, match=words):
        hopsum.local(**options)
    assert not list(short_path.iterdir())


def test_a_long_temporary_folder_does_no_harm(tmp_path, monkeypatch):
    (folder := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with hopsum.local() as client:
        assert client.hash(b"") == expected(b"")
