"""What the tests share."""

import gzip
import json
import os
import random
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

ROOT = Path(__file__).resolve().parents[3]
KIB, MIB = 1 << 10, 1 << 20

WORDS = [None, "ab", "", None, "é", "a word too long to lie inside a view", "ab", None]
# Every layout that a column of strings or binary can have.
COLUMNS = [
    *(pa.array(WORDS, kind) for kind in (pa.string(), pa.large_string(), pa.binary(), pa.string_view())),
    pa.array(WORDS, pa.binary_view()),
    pa.array(WORDS).dictionary_encode(),
    pa.array(WORDS).dictionary_encode(null_encoding="encode"),
    pa.array(WORDS)[3:7],
    pa.array(WORDS, pa.large_binary())[4:7],
    pa.chunked_array([WORDS[:1], [], WORDS[1:5], WORDS], pa.string()),
    pa.array([b"ab", None, b"cd", b"ef"], pa.binary(2))[1:],
    pa.array(["", ""]),
    pa.nulls(3),
    # A null may lie over bytes.
    pa.Array.from_buffers(pa.string(), 2, [pa.py_buffer(b"\2"), *pa.array(["hidden", "seen"]).buffers()[1:]]),
]


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def program(*arguments, **options):
    """What the C++ program prints. It hashes in its own process, with no daemon."""
    return subprocess.run(["hopsum", *arguments], check=True, stdout=subprocess.PIPE, **options).stdout


def expected(data, *options):
    return bytes.fromhex(program("--no-names", *options, input=bytes(data)).decode())


def expected_of_file(path, *options):
    return bytes.fromhex(program("--no-names", *options, path).decode())


@contextmanager
def hopsumd(*arguments, launcher=()):
    """Gives the process, with its `address`."""
    with subprocess.Popen([*launcher, "hopsumd", "--grace=0", *arguments], stderr=subprocess.PIPE) as process:
        try:
            events = map(json.loads, process.stderr)
            event = next(event for event in events if event["event"] in ("listening", "cannot_start"))
            assert event["event"] == "listening", event
            process.address = event["address"]
            yield process
        finally:
            process.terminate()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def daemons_with(argument):
    """The ids of the running daemons that have this argument."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        if words[0].endswith(b"hopsumd") and os.fsencode(argument) in words:
            found.append(int(process.name))
    return found


def parent_of(process):
    return int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1])


def examples(page):
    """A page's Python blocks, as one program."""
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    return "\n".join(blocks)


def write_json_shards(folder):
    """Untidy shards as Python writes them, whose meta.url repeats. One lacks it, and one has a bad row."""
    chance = random.Random(2)
    urls = [*range(100), *map(str, range(100)), None, float("nan"), "\ud83d", 10**30, [1]]

    def shard():
        return "".join(
            json.dumps({"id": row, "meta": {"url": chance.choice(urls)}}) + "\n" for row in range(150)
        ).encode()

    (folder / "1").mkdir(parents=True)
    (folder / "1.jsonl.gz").write_bytes(gzip.compress(shard()))
    (folder / "1/é.jsonl").write_bytes(shard())
    (folder / "2.jsonl").write_bytes(b"{}\n{}\n")
    (folder / "3.jsonl").write_bytes(b"{}\n{oops\n" + shard())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
