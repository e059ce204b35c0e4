import pytest
from mock_store import Reply, error, page_of

FILES = {"a.txt": b"1", "a/b": b"2", "a/c/d": b"", "a0": b"3", "new\nline": b"4", "sp ace+%41&<é?#": b"5", "z/1": b"6"}


@pytest.fixture(autouse=True)
def two_copies(shell, mock):
    for name, content in FILES.items():
        shell.write(f"p/{name}", content)
        mock.objects[f"b/p/{name}"] = content
    mock.objects |= {"b/p/": b"", "b/p/a/": b"", "b/p/empty/": b"", "b/p2/outside": b"7", "b/p.txt": b"8"}
    mock.page_size = 2


def listings(mock):
    return [request for request in mock.requests if request.is_listing]


@pytest.mark.parametrize("options", ["-r", "--tree", "-r --exclude a", "-r --include '*.txt' --include c/"])
@pytest.mark.parametrize("folder", ["p", "p/"])
def test_a_prefix_gives_what_its_folder_does(shell, folder, options):
    assert shell(f"hopsum {options} s3://b/{folder}").replace("s3://b/", "") == shell(f"hopsum {options} {folder}")


def test_each_page_takes_one_request_and_each_small_object_another(shell, mock):
    shell("hopsum -r --progress s3://b/p/")
    assert len(listings(mock)) == 5
    assert len(mock.requests) == 5 + len(FILES)


def test_an_excluded_folder_is_not_listed_to_its_end(shell, mock):
    expected = shell("hopsum -r s3://b/p/")
    mock.objects |= {f"b/p/big/{number}": b"x" for number in range(100)}
    mock.requests.clear()
    assert shell("hopsum -r s3://b/p/ --exclude s3://b/p/big") == expected
    assert len(listings(mock)) <= 6


def test_a_page_may_be_empty(shell, mock):
    expected = shell("hopsum -r s3://b/p")

    def answer(request):
        token = request.query.get("continuation-token", "&")
        if request.is_listing and token.startswith("&"):
            return page_of("", "!" + token[1:])
        return mock.honest(request)

    mock.answer = answer
    assert shell("hopsum -r s3://b/p") == expected


ENTRY = "<Contents><Key>{}</Key><Size>1</Size></Contents>"
WRONG_PAGES = {
    "answers 403": lambda reply: error(403, "AccessDenied"),
    "cut short": lambda reply: Reply(200, {}, reply.body[:-30], "close"),
    "no listing": lambda reply: Reply(200, {}, b"<html>Sign in</html>"),
    "nor says how to go on": lambda reply: Reply(200, {}, reply.body.replace(b"NextCont", b"OtherCont")),
    "out of order": lambda reply: page_of(ENTRY.format("p/a.txt"), None),
    "outside the prefix": lambda reply: page_of(ENTRY.format("q"), None),
    "no size": lambda reply: page_of("<Contents><Key>p/x</Key></Contents>", None),
    "does not advance": lambda reply: page_of("", "again"),
}


@pytest.mark.parametrize("words", WRONG_PAGES)
def test_a_listing_that_fails_midway_never_passes_for_a_whole_one(shell, mock, words):
    shell("hopsum -r s3://b/p/ -o list --update; cp list before")
    honest = mock.honest
    mock.answer = lambda r: WRONG_PAGES[words](honest(r)) if "continuation-token" in r.query else honest(r)
    assert shell.fails("hopsum --patience 0 --tree s3://b/p/", words) == ""
    assert "MISSING" not in shell.fails("hopsum --patience 0 -c list --audit s3://b/p/", words).upper()
    shell.fails("hopsum --patience 0 -r s3://b/p/ -o list --update", words)
    shell("cmp list before")


def test_an_object_that_is_not_the_listed_one_gets_no_digest(shell, mock):
    def answer(request):
        if request.path == "/b/p/z/1":
            mock.objects["b/p/z/1"] = b"9"
        return mock.honest(request)

    mock.answer = answer
    assert "z/1" not in shell.fails("hopsum -r s3://b/p/", "z/1: the file changed")


@pytest.mark.parametrize("command", ["hopsum -r {}", "hopsum --tree {}", "hopsum-dedup find --lines {} --output out"])
@pytest.mark.parametrize("prefix", ["s3://b/none/", "s3://b/none", "s3://b/p/empty/"])
def test_a_prefix_with_no_objects_is_an_error(shell, command, prefix):
    assert "  s3:" not in shell.fails(command.format(prefix), "no")
    assert not (shell.folder / "out").exists()


@pytest.mark.parametrize("command", ["-r", "--tree", "-o list --update -r", "--compare p"])
def test_an_empty_prefix_is_not_taken_for_a_drive(shell, command):
    shell.fails(f"hopsum {command} s3://b/p/empty/", "no files under this prefix")


@pytest.mark.parametrize("prefix", ["s3://b", "s3://b/p", "s3://b/p/", "s3://b/p/z/"])
def test_a_prefix_needs_recursion(shell, prefix):
    shell.fails(f"hopsum {prefix}", "give -r")


@pytest.mark.parametrize("key", ["a/../a0", "a//b", "/a0", "./a0", "a/c/"])
def test_an_unsafe_key_is_hashed_but_never_becomes_a_local_name(shell, mock, key):
    mock.objects[f"b/p/{key}"] = b"odd\n"
    shell("hopsum -r s3://b/p/ -o list")
    assert shell.digest(b"odd\n") + f"  s3://b/p/{key}\n" in (shell.folder / "list").read_text()
    shell(
        "hopsum -c list --allow-url s3://b/p/; hopsum -c list --audit s3://b/p/; "
        "hopsum-dedup find --lines s3://b/p/ --include '*'"
    )
    for command in (
        "hopsum --tree s3://b/p/",
        "hopsum -c list --audit p",
        "hopsum-dedup find --lines s3://b/p/ --include '*' --output-dir out",
    ):
        shell.fails(command, "no file can have this key")
    assert not (shell.folder / "out").exists()


def test_an_update_reads_only_what_has_another_entity_tag(shell, mock):
    update = "hopsum -r s3://b/p/ -o list --update"
    shell(update)
    # In the same second, and with the same size.
    mock.objects |= {"b/p/a0": b"9", "b/p/added": b"10"}
    del mock.objects["b/p/z/1"]
    mock.requests.clear()
    shell(update)
    # An empty file is always read.
    assert {request.path for request in mock.requests if not request.is_listing} == {
        "/b/p/a0",
        "/b/p/added",
        "/b/p/a/c/d",
    }
    assert (shell.folder / "list").read_text() == shell("hopsum -r s3://b/p/")


def test_duplicates_are_found_though_the_listing_has_other_times(shell, mock, large):
    mock.objects |= {"b/d/1": large, "b/d/2": large, "b/d/3": large[:-1] + b"!"}
    assert shell("hopsum-dedup find s3://b/d/").startswith(
        "9.0 MiB wasted: 2 files of 9.0 MiB\n  s3://b/d/1\n  s3://b/d/2\n"
    )
