"""Files that the client reads, and files that the daemon reads."""

import os
import socket
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

import hopsum
from hopsum import _files, _paths, _requests
from support import MIB, expected, expected_of_file, hopsumd, noise, wait_until


@pytest.fixture(scope="module")
def streaming(tmp_path_factory):
    """A client whose daemon cannot be passed a descriptor."""
    (token := tmp_path_factory.mktemp("secrets") / "token").write_text("open-sesame")
    with (
        hopsumd("--listen=127.0.0.1:0", "--token-file", token) as daemon,
        hopsum.connect(daemon.address, token_file=token) as client,
    ):
        yield client


def write_sparse(path, size, offsets):
    with open(path, "wb") as file:
        for offset in offsets:
            file.seek(offset)
            file.write(noise(MIB + 5, offset))
        file.truncate(size)
    return path


def holes_are_trusted(path):
    with open(path, "rb") as file:
        return _files._reports_holes_truly(file.fileno())


@pytest.mark.parametrize("offsets", [[], [0], [5 * MIB + 3, 20 * MIB], [39 * MIB]])
def test_holes_are_skipped(client, streaming, tmp_path, offsets):
    path = write_sparse(tmp_path / "sparse", 40 * MIB + 5, offsets)
    passed, sent = client.hash_file(path), streaming.hash_file(path)
    assert passed == sent == expected(path.read_bytes())
    if not holes_are_trusted(path):
        pytest.skip("this file system's holes are read")
    assert min(passed.usage["zeros"], sent.usage["zeros"]) > 36 * MIB


def test_holes_are_read_on_other_file_systems(streaming, tmp_path, monkeypatch):
    path = write_sparse(tmp_path / "sparse", 8 * MIB, [MIB])
    assert not holes_are_trusted("/proc/version")
    monkeypatch.setattr(_files, "_TRUE_ABOUT_HOLES", set())
    monkeypatch.delattr(os, "SEEK_DATA")
    assert streaming.hash_file(path) == expected(path.read_bytes())


def overwrite(path):
    before = path.stat()
    # Until the clock has ticked. The modified time is put back, as `rsync -t` does.
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        with open(path, "r+b") as file:
            file.write(b"changed")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("size", [3 * MIB + 5, 30 * MIB], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "change", [overwrite, lambda path: os.truncate(path, 10), lambda path: os.truncate(path, path.stat().st_size + MIB)]
)
def test_a_file_that_changes_has_no_digest(streaming, tmp_path, monkeypatch, size, change):
    path = write_sparse(tmp_path / "file", size, [0, MIB, 2 * MIB])
    frame = _requests.data_request
    monkeypatch.setattr(_requests, "data_request", lambda data: change(path) or frame(data))
    with pytest.raises(hopsum.FileChangedError, match=str(path)):
        streaming.hash_file(path)


def test_a_unix_socket_gets_the_descriptor_and_no_bytes(short_path, secrets, monkeypatch):
    (path := secrets / "outside any root").write_bytes(noise(3 * MIB))
    (short_path / "link").symlink_to("socket")
    with (
        hopsumd(f"--listen=unix:{short_path}/socket", "--token-file", secrets / "token") as daemon,
        hopsum.connect(f"unix:{short_path}/link", token="open-sesame") as client,
    ):
        with monkeypatch.context() as patch:
            patch.delattr(_requests, "data_request")
            for name in "kt128", "turboshake256":
                assert client.hash_file(path, algorithm=name) == expected_of_file(path, "-a", name)
        wait_until(lambda: path not in [held.resolve() for held in Path(f"/proc/{daemon.pid}/fd").iterdir()])
        (short_path / f"socket{client.info().descriptor_socket_suffix}").unlink()
        assert client.hash_file(path) == expected_of_file(path)


def test_a_daemon_with_no_room_for_descriptors_gets_the_bytes(tmp_path):
    (path := tmp_path / "file").write_bytes(noise(MIB))
    with hopsum.local(memory="128M") as client, ExitStack() as held:
        info = client.info()
        for _ in range(info.limits.descriptors):
            channel = held.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            channel.connect(client.address.removeprefix("unix:") + info.descriptor_socket_suffix)
        client._fleet.patience = 0
        assert client.hash_file(path) == expected_of_file(path)


def test_files_with_no_true_size_are_read_to_their_end(client, tmp_path):
    assert client.hash_file("/proc/version") == expected(Path("/proc/version").read_bytes())
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[data := noise(3 * MIB)], daemon=True).start()
    assert client.hash_file(pipe) == expected(data)


def test_local_errors_are_pythons_own(client, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        client.hash_file(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        client.hash_file(tmp_path)


def test_paths_come_back_in_order_across_requests(client, tmp_path, monkeypatch):
    monkeypatch.setattr(_paths, "_MAX_PATHS", 4)
    contents = {tmp_path / os.fsdecode(b"\xff %d" % index): noise((10 - index) * 300_000) for index in range(10)}
    for path, data in contents.items():
        path.write_bytes(data)
    assert client.hash_paths(iter(contents)) == [expected(data) for data in contents.values()]
    assert client.hash_paths([]) == []


def test_each_path_has_its_own_error(client, tmp_path):
    (tmp_path / "good").write_bytes(b"good")
    paths = [tmp_path / "absent", tmp_path / "good", __file__, "relative"]
    absent, good, outside, relative = client.hash_paths(paths, return_exceptions=True)
    assert good == expected(b"good")
    assert isinstance(absent, hopsum.NotFoundError) and str(paths[0]) in str(absent)
    assert isinstance(outside, hopsum.PermissionDeniedError) and "roots" in str(outside)
    assert isinstance(relative, hopsum.InvalidArgumentError) and "absolute" in str(relative)
    with pytest.raises(FileNotFoundError):
        client.hash_paths(paths[:2])
    with pytest.raises(TypeError, match="iterable of paths"):
        client.hash_paths(str(paths[1]))


def test_progress_rises_to_the_size(client, tmp_path):
    path, seen = write_sparse(tmp_path / "large", 600 * MIB, [0]), []
    assert client.hash_path(path, progress=lambda *report: seen.append(report)) == expected_of_file(path)
    assert len(seen) > 1 and seen == sorted(seen) and seen[-1] == (600 * MIB, 600 * MIB)
