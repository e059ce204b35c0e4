"""Walks, tree digests and chaining values, all of which the daemon reads for itself."""

import os
import shutil
import subprocess
from contextlib import nullcontext

import pytest

import hopsum
from support import MIB, expected, hopsumd, noise, program


@pytest.fixture
def folder(tmp_path):
    for name in "a/b", "a.b", "a0", "a/c/d.tmp", os.fsdecode(b"\xff"), "z/y":
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(name))
    (tmp_path / "data/empty").mkdir()
    (tmp_path / "data/link").symlink_to("a0")
    os.mkfifo(tmp_path / "data/pipe")
    return tmp_path / "data"


def manifest(entries, folder):
    return os.fsencode("".join(f"{each.digest.hex()}  {folder}/{each.path}\n" for each in entries if each.digest))


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"algorithm": "m14", "length": 20}, ["-a", "m14", "-l", "20"]),
        ({"exclude": "*.tmp"}, ["--exclude", "*.tmp"]),
        ({"include": ["a/", b"z/*"], "exclude": ["c"]}, ["--include", "a/", "--include", "z/*", "--exclude", "c"]),
        ({"follow_links": True}, ["-L"]),
        ({"follow_links": False}, ["-P"]),
    ],
)
def test_a_walk_and_a_tree_digest_are_the_programs(client, folder, options, flags):
    assert manifest(client.walk(folder, **options), folder) == program("-r", *flags, folder)
    assert client.hash_tree(folder, **options).hex().encode() == program("--tree", *flags, folder).split()[0]


def test_a_listing_says_what_each_entry_is(client, folder):
    assert list(client.walk(folder, digests=False, exclude=["a/", "a.b", "y"])) == [
        hopsum.Entry("", "folder"),
        hopsum.Entry("a", "filtered"),
        hopsum.Entry("a.b", "filtered"),
        hopsum.Entry("a0", "file", 2),
        hopsum.Entry("empty/", "folder"),
        hopsum.Entry("link", "link", target="a0"),
        hopsum.Entry("pipe", "special"),
        hopsum.Entry("z/", "folder"),
        hopsum.Entry("z/y", "filtered"),
        hopsum.Entry(os.fsdecode(b"\xff"), "file", 1),
    ]


@pytest.mark.parametrize("options", [{}, {"exclude": "a/"}, {"follow_links": True}])
def test_a_walk_goes_on_after_any_entry(client, folder, options):
    entries = list(client.walk(folder, **options))
    for place, entry in enumerate(entries, 1):
        assert list(client.walk(folder, after=entry.path, **options)) == entries[place:]


def test_what_cannot_be_read_is_raised_in_its_turn(client, folder):
    (folder / "b").symlink_to("nowhere")
    entries = []
    with pytest.raises(hopsum.Error, match=f"{folder}/b: "):
        entries.extend(client.walk(folder, follow_links=True))
    assert entries[-1].path == "a0"
    entries = client.walk(folder, follow_links=True, return_exceptions=True)
    assert [(entry.path, entry.kind) for entry in entries if entry.error] == [("b", "unreadable")]
    with pytest.raises(hopsum.Error, match=f"{folder}/b: "):
        client.hash_tree(folder, follow_links=True)


def test_what_is_no_folder_of_the_daemons_is_refused(client, folder):
    for ask in client.hash_tree, lambda path: list(client.walk(path)), lambda path: list(client.map_path(path)):
        with pytest.raises(hopsum.NotFoundError, match="absent"):
            ask(folder / "absent")
        with pytest.raises(hopsum.PermissionDeniedError, match="roots"):
            ask(os.path.dirname(__file__))
    with pytest.raises(hopsum.NotFoundError, match="nothing was hashed"):
        client.hash_tree(folder / "empty")
    with pytest.raises(TypeError, match="no option 'exlude'"):
        client.walk(folder, exlude="a")
    with pytest.raises(hopsum.InvalidArgumentError, match="no effect"):
        client.walk(folder, digests=False, algorithm="m14")


@pytest.mark.parametrize("size", [0, 8192, 16383, 16384, 20 * MIB + 5])
def test_a_files_leaves_are_its_chaining_values_with_runs_of_zeros(client, tmp_path, size):
    data = (noise(MIB) + bytes(18 * MIB) + noise(2 * MIB))[:size]
    (path := tmp_path / "file").write_bytes(data)
    leaves, position, zeros = client.map_path(path, customization="mine"), 8192, 0
    with pytest.raises(hopsum.Error, match="no digest until"):
        _ = leaves.digest
    for offset, run_size, values in leaves:
        assert offset == position
        position += run_size
        zeros += 0 if values else run_size
        each = [data[start : start + 8192] for start in range(offset, position, 8192)]
        assert (values or b"") == b"".join(hopsum.hash_many(filter(any, each), algorithm="turboshake128", domain=0x0B))
    assert position == max(8192, size - size % 8192) and zeros == (18 * MIB if size > MIB else 0)
    assert leaves.digest == expected(data, "--custom", "mine")


@pytest.mark.parametrize("seen", ["root", "copy"])
def test_several_daemons_must_see_the_same_storage(short_path, seen):
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("cannot mount")
    (root := short_path / "root").mkdir()
    (root / "a").write_bytes(b"abc")
    shutil.copytree(root, short_path / "copy")
    mounted = ["unshare", "-rm", "sh", "-c", f'mount --bind {short_path / seen} {root} && exec "$@"', "sh"]
    with (
        hopsumd(f"--listen=unix:{short_path}/1", "--root", root) as first,
        hopsumd(f"--listen=unix:{short_path}/2", "--root", root, launcher=mounted) as second,
        hopsum.connect([first.address, second.address]) as both,
    ):
        for ask in (
            lambda: both.hash_path(root / "a"),
            lambda: both.hash_paths([root / "a"] * 100, return_exceptions=True),
            lambda: list(both.walk(root, return_exceptions=True)),
            lambda: both.hash_tree(root),
            lambda: list(both.map_path(root / "a")),
        ):
            with nullcontext() if seen == "root" else pytest.raises(hopsum.UnavailableError, match="same storage"):
                ask()
