"""Scrubs and rates, on a bucket."""

import random
import time


def test_short_scrubs_cover_a_bucket_and_find_rot(shell, mock, large):
    for name in "abcd":
        mock.objects[f"bucket/data/{name}"] = name.encode() * 1000
    mock.objects["bucket/data/large"] = large
    shell("hopsum -r s3://bucket/data/ -o m")
    scrub = "hopsum -c m --allow-url s3://bucket/data/ --scrub --share 40 --rate 9M 2>&1"
    assert "large: paused after" in shell(scrub)
    assert "large: resuming after" in shell(scrub)
    mock.objects["bucket/data/a"] = b"rot"
    out = shell.fails(scrub, "data/a: FAILED")
    assert "data/large: OK" in out and "1 failed; 0 never checked" in out


def test_a_manifest_in_a_bucket_needs_a_place_for_its_record(shell, mock):
    mock.objects["bucket/a"] = b"a"
    mock.objects["bucket/m"] = f"{shell.digest(b'a')}  a\n".encode()
    assert "--scrub-state" in shell.run("hopsum -c s3://bucket/m --scrub", 2)[1]
    assert shell("hopsum -c s3://bucket/m --scrub --scrub-state state").startswith("s3://bucket/a: OK\nfull scrub")


def test_under_a_rate_nothing_is_fetched_before_its_turn(shell, mock):
    """A slow machine only makes the reads later."""
    rate, head = 8 << 20, 8 << 10
    for number, size in enumerate([400_000] * 10 + [2_000_000]):
        mock.objects[f"bucket/{number}"] = random.Random(number).randbytes(size)
    unlimited = shell("hopsum -r s3://bucket/")
    fetched = []

    def answer(request):
        reply = mock.honest(request)
        if not request.is_listing:
            fetched.append((time.monotonic(), len(reply.body)))
        return reply

    mock.answer = answer
    start, total = time.monotonic(), 0
    assert shell(f"hopsum -r s3://bucket/ --rate {rate}") == unlimited
    for moment, size in sorted(fetched):
        total += size
        assert total <= rate * (moment - start) + head * len(mock.objects)
    assert total == 6_000_000
