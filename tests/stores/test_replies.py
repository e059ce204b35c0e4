"""Never a digest of mixed or missing bytes, whatever a server does."""

import gzip
import hashlib
import signal
import threading

import pytest
from mock_store import Reply, error


@pytest.fixture
def url(mock, large):
    mock.objects["b/f"] = large
    return f"{mock.url}/b/f"


def line(content, name):
    return f"{hashlib.sha256(content).hexdigest()}  {name}\n"


def change_replies(mock, change, when=lambda request: True):
    def answer(request):
        reply = mock.honest(request)
        return (change(reply) if when(request) else None) or reply

    mock.answer = answer


def is_later(request):
    return request.number > 0


def ignore_ranges(mock, headers=None, **settings):
    mock.answer = lambda request: Reply(200, dict(headers or {}), mock.objects["b/f"], **settings)


def test_ranges_come_side_by_side_and_each_is_tied_to_the_first(shell, mock, url, large):
    together = threading.Barrier(3, timeout=30)
    change_replies(mock, lambda reply: together.wait() and None, is_later)
    assert shell("hopsum --no-names s3://b/f").strip() == shell.digest(large)
    assert [request.headers["If-Match"] for request in mock.requests] == [None] + [mock.tag_of(large)] * 3
    assert sum(len(request.range) for request in mock.requests) == len(large)
    assert {request.method for request in mock.requests} == {"GET"}


@pytest.mark.parametrize("size", [0, 1, 8192, (512 << 10) - 1, 512 << 10, (512 << 10) + 1])
def test_sizes_around_the_first_request(shell, mock, large, size):
    mock.objects["b/f"] = content = large[:size]
    assert shell("hopsum -a sha256 s3://b/f s3://b/f") == line(content, "s3://b/f") * 2
    assert len(mock.requests) == (2 if 0 < size <= 512 << 10 else 4)
    ignore_ranges(mock)
    assert shell(f"hopsum -a sha256 {mock.url}/b/f") == line(content, f"{mock.url}/b/f")


def test_a_small_range_fetches_little_more(shell, mock, url, large):
    assert shell(f"hopsum --no-names --range 5000000:100 {url}").strip() == shell.digest(large[5000000:5000100])
    assert sum(len(request.range) for request in mock.requests) == 8192 + 100


@pytest.mark.parametrize("how", ["honestly", "ignoring If-Match", "by going", "only in size"])
def test_an_object_that_changes_gets_no_digest(shell, mock, url, large, how):
    def answer(request):
        if request.number > 0:
            mock.objects["b/f"] = large + b"x" if how == "only in size" else large[::-1]
            if how != "honestly":
                del request.headers["If-Match"]
        reply = error(404, "NoSuchKey") if how == "by going" and request.number > 0 else mock.honest(request)
        if how == "only in size":
            reply.headers["ETag"] = '"same"'
        return reply

    mock.answer = answer
    assert shell.fails("hopsum s3://b/f", "changed while it was read") == ""


def shifted(reply):
    first, last = map(int, reply.headers["Content-Range"].split()[1].split("/")[0].split("-"))
    reply.headers["Content-Range"] = reply.headers["Content-Range"].replace(f"{first}-{last}", f"{first + 1}-{last}")
    reply.body = reply.body[1:]


WRONG_REPLIES = {
    "another range than was asked for": shifted,
    "Content-Range is missing": lambda reply: reply.headers.pop("Content-Range") and None,
    "malformed": lambda reply: reply.headers.update({"Content-Range": "bytes 9-1/5"}),
    "does not fit": lambda reply: setattr(reply, "body", reply.body[:-1]),
    "longer than it says": lambda reply: Reply(206, reply.headers, reply.body + b"x", "chunks"),
    "status is that of a whole file": lambda reply: setattr(reply, "status", 200),
    "answers 204": lambda reply: Reply(204),
    "transfer coding": lambda reply: Reply(206, {**reply.headers, "Transfer-Encoding": "gzip, chunked"}, b"", "chunks"),
}


@pytest.mark.parametrize("first_wrong", [0, 1])
@pytest.mark.parametrize("words", WRONG_REPLIES)
def test_a_wrong_reply_gives_no_digest(shell, mock, url, words, first_wrong):
    change_replies(mock, WRONG_REPLIES[words], lambda request: request.number >= first_wrong)
    assert shell.fails(f"hopsum {url}", words) == ""


def test_a_server_may_send_less_of_a_range(shell, mock, url, large):
    def answer(request):
        request.headers.replace_header("Range", f"bytes={request.start}-{request.range[:400_000][-1]}")
        return mock.honest(request)

    mock.answer = answer
    assert shell(f"hopsum -a sha256 {url}") == line(large, url)


def test_a_server_that_stops_sending_ranges_gives_no_digest(shell, mock, url, large):
    change_replies(mock, lambda reply: Reply(200, {"ETag": mock.tag_of(large)}, large), is_later)
    assert shell.fails(f"hopsum --patience 0 {url}", "no longer sends ranges") == ""


def test_a_content_encoding_is_not_undone(shell, mock, url, large):
    mock.objects["b/packed"] = packed = gzip.compress(b"text" * 1000)
    change_replies(mock, lambda reply: reply.headers.update({"Content-Encoding": "gzip"}))
    assert shell("hopsum -a sha256 s3://b/packed") == line(packed, "s3://b/packed")
    assert mock.requests[0].headers["Accept-Encoding"] == "identity"
    change_replies(mock, lambda reply: reply.headers.update({"Content-Encoding": "gzip"}), lambda each: each.start > 0)
    assert shell.fails(f"hopsum {url}", "Content-Encoding has changed") == ""


@pytest.mark.parametrize("tag", [None, 'W/"weak"'])
def test_without_a_strong_validator_it_is_one_stream(shell, mock, url, large, tag):
    change_replies(mock, lambda reply: reply.headers.update(ETag=tag) if tag else reply.headers.pop("ETag") and None)
    assert shell(f"hopsum -a sha256 {url}") == line(large, url)
    assert [request.range for request in mock.requests[1:]] == [None]
    shell.fails(f"hopsum --range 1M:1M {url}", "only be read from start to end")


@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_a_server_that_ignores_ranges_is_one_stream(shell, mock, url, large, framing):
    ignore_ranges(mock, {"ETag": '"strong"'}, framing=framing)
    assert shell(f"hopsum --no-names {url}").strip() == shell.digest(large)
    assert len(mock.requests) == 2


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503])
def test_throttling_and_errors_are_retried(shell, mock, url, large, status):
    change_replies(mock, lambda reply: error(status, "SlowDown"), lambda request: request.number in (0, 1, 3, 4, 6))
    assert shell("hopsum -a sha256 s3://b/f") == line(large, "s3://b/f")


def test_retries_back_off_and_end_with_the_patience(shell, mock, url):
    mock.objects["b/good"] = b"good"
    change_replies(mock, lambda reply: error(500, "InternalError"), lambda request: request.path == "/b/f")
    out = shell.fails("hopsum -a sha256 --patience 0.3 s3://b/f s3://b/good", "500 (InternalError)")
    assert out == line(b"good", "s3://b/good")
    assert 3 <= len(mock.requests) <= 9


def test_a_lasting_error_is_not_retried(shell, mock):
    mock.answer = lambda request: error(403, "AccessDenied")
    shell.fails(f"hopsum {mock.url}/f", "403 (AccessDenied)")
    assert len(mock.requests) == 1


@pytest.mark.parametrize("framing", ["length", "chunks", "close"])
def test_a_cut_range_goes_on_from_the_last_byte(shell, mock, url, large, framing):
    change_replies(mock, lambda reply: Reply(206, reply.headers, reply.body, framing, 1_000_000), is_later)
    change = mock.answer
    mock.answer = lambda request: change(request) if len(request.range) > 1_000_000 else mock.honest(request)
    assert shell("hopsum -a sha256 s3://b/f") == line(large, "s3://b/f")
    assert {(4 << 20) + 1_000_000 * count for count in range(5)} <= {request.start for request in mock.requests}


def test_a_stalled_connection_is_given_up(shell, mock, url, large):
    change_replies(
        mock, lambda r: Reply(206, r.headers, r.body, cut_after=9, stalls=True), lambda each: each.number == 2
    )
    assert shell(f"hopsum -a sha256 --patience 1 {url}") == line(large, url)


@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_a_cut_stream_starts_again(shell, mock, url, large, framing):
    second = large
    mock.answer = lambda r: Reply(
        200, {}, second if r.number % 3 == 2 else large, framing, [None, 3 << 20, None][r.number % 3]
    )
    assert shell(f"hopsum -a sha256 {url}") == line(large, url)
    assert [request.range for request in mock.requests[1:]] == [None, None]
    second = b"x" + large[1:]
    assert shell.fails(f"hopsum {url}", "changed while it was read") == ""


@pytest.mark.parametrize("size", [100, 2 << 20])
@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_a_body_that_is_always_cut_gives_no_digest(shell, mock, url, large, framing, size):
    mock.objects["b/f"] = large[:size]
    ignore_ranges(mock, framing=framing, cut_after=size - 1)
    assert shell.fails(f"hopsum --patience 0.05 {url}", "cut short") == ""


def test_a_body_that_ends_with_its_connection_can_only_be_checked(shell, mock, url, large):
    ignore_ranges(mock, framing="close")
    assert shell.fails(f"hopsum {url}", "only by closing the connection") == ""
    shell.write("list", line(large, url).encode())
    checks = [f"hopsum {url} --expect {shell.digest(large)}", f"hopsum -c list --allow-url {mock.url}"]
    assert [shell(check) for check in checks] == [f"{url}: OK\n"] * 2
    ignore_ranges(mock, framing="close", cut_after=1 << 20)
    for check in checks:
        shell.fails(check, "FAILED")
    # Half of a list would pass too.
    mock.objects["b/f"] = line(b"", "empty").encode()
    shell.fails(f"hopsum -c {url}", "only by closing the connection")


def test_an_archived_object_is_unreadable(shell, mock):
    mock.answer = lambda request: mock.honest(request) if request.is_listing else error(403, "InvalidObjectState")
    shell.write("list", line(b"", "s3://b/cold").encode())
    shell.fails("hopsum -c list --ignore-missing --allow-url s3://b", "it is archived")


def test_a_failing_server_is_not_taken_for_damage(shell, mock, url):
    shell(f"hopsum {url} --write-map map")
    change_replies(mock, lambda reply: error(500, "InternalError"), lambda request: request.start > 5 << 20)
    assert shell.fails(f"hopsum {url} --check-map map --patience 0", "InternalError") == ""


def test_an_interrupt_ends_a_wait(shell, mock):
    has_asked = threading.Event()
    mock.answer = lambda request: has_asked.set() or Reply(200, {}, b"never", cut_after=0, stalls=True)
    with shell.start("exec hopsum --patience 1000 s3://b/f") as process:
        has_asked.wait()
        process.send_signal(signal.SIGTERM)
        assert process.communicate()[0] == ""


def test_a_file_with_no_validator_is_never_trusted(shell, mock, url):
    ignore_ranges(mock)
    for content in b"first", b"later":
        mock.objects["b/f"] = content
        shell(f"hopsum -a sha256 -r {url} -o list --update")
        assert (shell.folder / "list").read_text() == line(content, url)


@pytest.mark.parametrize("rows", [2, 100_000])
def test_a_corpus_with_no_validator_must_be_the_same_when_it_is_copied(shell, mock, url, rows):
    mock.objects["b/f"] = b'{"a":"first"}\n' * rows
    ignore_ranges(mock)
    shell(f"hopsum-dedup find --records {url} --output kept")
    assert (shell.folder / "kept").read_bytes() == b'{"a":"first"}\n'
    last = len(mock.requests) * 2 - (1 if rows == 2 else 2)
    mock.answer = lambda request: Reply(
        200, {}, (b'{"a":"later"}\n' if request.number >= last else b'{"a":"first"}\n') * rows
    )
    shell.fails(f"hopsum-dedup find --records {url} --output mixed", "changed while it was read")
    assert not (shell.folder / "mixed").exists()
