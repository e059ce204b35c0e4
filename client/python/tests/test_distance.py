"""Both clients, through a link with a long round trip. These count bytes and connections, and time nothing."""

import json
import subprocess
from contextlib import closing, contextmanager

import pytest
from long_link import LongLink

import hopsum
from support import KIB, MIB, expected, expected_of_file, hopsumd, noise, program

# So long that even a busy machine sends far more in it than a narrow window would allow.
ROUND_TRIP = 0.2
DATA = noise(48 * MIB + 5)


@contextmanager
def distant_daemon(*arguments):
    """Gives the link to it, with its `daemon`."""
    with (
        hopsumd("--listen", "127.0.0.1:0", "--insecure", *arguments) as daemon,
        closing(LongLink(daemon.address, ROUND_TRIP)) as link,
    ):
        link.daemon = daemon
        yield link


@pytest.fixture
def link():
    with distant_daemon() as link:
        yield link


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("distance") / "file"
    path.write_bytes(DATA)
    return path


def busy_connections(link):
    return sum(upload.total_bytes > MIB // 2 for upload in link.uploads)


def most_in_flight(link):
    return sum(upload.most_in_flight for upload in link.uploads)


def sent_digest(link, *arguments, **options):
    return bytes.fromhex(program("--server", link.address, "--no-names", *arguments, **options).decode())


@pytest.mark.parametrize(("memory", "is_wide"), [("1G", True), ("256M", False)])
def test_the_window_of_a_stream_follows_the_link_if_memory_allows(memory, is_wide):
    data = DATA if is_wide else DATA[: 8 * MIB]
    with distant_daemon("--memory", memory) as link, hopsum.connect(link.address) as client:
        # It has no leaves, so this is one plain call, as any stock client makes.
        assert client.hash(data, algorithm="turboshake128") == expected(data, "-a", "turboshake128")
        assert busy_connections(link) == 1
        assert most_in_flight(link) > 5 * MIB if is_wide else most_in_flight(link) < 3 * MIB


def test_the_program_stripes_files_and_pipes(file):
    for arguments, piped in ([file], None), ([], DATA):
        with distant_daemon() as link:
            assert sent_digest(link, *arguments, input=piped) == expected(DATA)
            assert busy_connections(link) > 2


def test_the_program_opens_no_more_connections_than_it_needs(link, file):
    assert sent_digest(link, input=DATA[: 100 * KIB]) == expected(DATA[: 100 * KIB])
    assert len(link.uploads) == 1
    assert sent_digest(link, "--streams", "1", file) == expected(DATA)
    assert len(link.uploads) == 2


@pytest.mark.parametrize(
    ("count", "size", "algorithm"),
    [(4000, 4 * KIB, "kt128"), (30, 600 * KIB, "kt256"), (30, 600 * KIB, "turboshake128")],
)
def test_the_program_sends_many_files_ahead_of_their_digests(link, tmp_path, count, size, algorithm):
    for index in range(count):
        (tmp_path / str(index)).write_bytes(DATA[index : index + size])
    arguments = ["-a", algorithm, "-r", tmp_path]
    assert program("--server", link.address, *arguments) == program(*arguments)
    assert most_in_flight(link) > 5 * MIB


def test_python_stripes_a_long_message_and_tells_who_hashed_it(link, file):
    with hopsum.connect(link.address) as client:
        assert client.hash(DATA[: 8 * MIB]) == expected(DATA[: 8 * MIB])
        assert len(link.uploads) == 1
        digest = client.hash_file(file, algorithm="kt256", customization="c")
    assert digest == expected(DATA, "-a", "kt256", "--custom", "c")
    assert digest.size == sum(digest.usage.values()) == len(DATA)
    assert "supplied" not in digest.usage
    assert busy_connections(link) > 2


@pytest.mark.parametrize("sizes", [[MIB - 1], [1, 300 * KIB, 8191, 3 * MIB + 1], [70_001]])
def test_python_stripes_chunks_that_end_within_leaves(link, sizes):
    data = DATA[: 20 * MIB + 3]

    def chunks():
        buffer, position = bytearray(max(sizes)), 0
        while position < len(data):
            for size in sizes:
                chunk = data[position : position + size]
                buffer[: len(chunk)] = chunk
                yield memoryview(buffer)[: len(chunk)]  # which the next overwrites
                position += size

    with hopsum.connect(link.address) as client:
        assert client.hash_stream(chunks()) == expected(data)
    assert busy_connections(link) > 2


def test_python_stripes_around_holes(link, tmp_path):
    with open(tmp_path / "sparse", "wb") as sparse:
        for run in range(12):
            sparse.seek(run * (3 * MIB + 4096))
            sparse.write(DATA[run : run + MIB + 1])
    with hopsum.connect(link.address) as client:
        assert client.hash_file(tmp_path / "sparse") == expected_of_file(tmp_path / "sparse")


def test_python_sends_batches_and_updates_ahead_of_their_answers(link):
    items = [DATA[start : start + 30_000] for start in range(0, len(DATA), 30_000)]
    items.insert(500, DATA[: 3 * MIB])
    with hopsum.connect(link.address) as client:
        assert list(client.hash_many(items)) == [hopsum.hash(item) for item in items]
        assert most_in_flight(link) > 8 * MIB
        hasher = client.new(DATA)
        hasher.update(DATA)
        assert hasher.digest() == expected(DATA * 2)


def test_a_long_pipe_outlives_its_daemon():
    with distant_daemon() as link:
        command = ["hopsum", "--server", link.address, "--json"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as piping:
            piping.stdin.write(DATA * 2)
            link.daemon.kill()
            link.daemon.wait()
            with hopsumd("--listen", link.daemon.address, "--insecure"):
                printed = piping.communicate(DATA)[0]
    assert json.loads(printed)["digest"] == expected(DATA * 3).hex()


def test_a_long_stream_from_python_outlives_one_of_its_daemons():
    with distant_daemon() as doomed, distant_daemon() as survivor:

        def chunks():
            yield DATA
            doomed.daemon.kill()
            yield DATA

        with hopsum.connect([doomed.address, survivor.address]) as client:
            assert client.hash_stream(chunks()) == expected(DATA * 2)
