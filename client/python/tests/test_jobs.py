"""The jobs, held against the programs. Their own rules are tested in C++, so this is about the binding."""

import gc
import hashlib
import itertools
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import hopsum
from support import MIB, expected, hopsumd, noise, program, wait_until

ODD = os.fsdecode(b"caf\xe9\nb")
NAMES = ["data/a", f"data/{ODD}", "data/empty", "data/raw/large", "data/raw/x.tmp"]

ENDLESS = "/dev/zero"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/raw").mkdir(parents=True)
    for seed, (name, size) in enumerate(zip(NAMES, [5, 9000, 0, 3 * MIB, 1], strict=True)):
        Path(name).write_bytes(noise(size, seed))


def passes(*arguments):
    return subprocess.run(["hopsum", *arguments], capture_output=True, stdin=subprocess.DEVNULL).returncode == 0


def python(script, **options):
    done = subprocess.run(
        [sys.executable, "-c", f"import hopsum, os\n{script}"], timeout=60, text=True, capture_output=True, **options
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def threads():
    return len(os.listdir("/proc/self/task"))


FUNCTIONS = [
    ({}, []),
    ({"algorithm": "kt256", "length": 70, "customization": "é"}, ["-a", "kt256", "-l", "70", "--custom", "é"]),
    ({"algorithm": "turboshake128", "domain": 7}, ["-a", "turboshake128", "--domain", "07"]),
    ({"key": b"k" * 32}, ["--key-file", "key"]),
    ({"key": b"k" * 32, "algorithm": "koala"}, ["--key-file", "key", "-a", "koala"]),
]


@pytest.mark.parametrize(("options", "flags"), FUNCTIONS)
def test_every_function_gives_what_the_program_does(options, flags):
    Path("key").write_bytes(b"k" * 32)
    digests = list(hopsum.hash_files(NAMES, **options))
    assert [digest.hex() for digest in digests] == program("--no-names", *flags, *NAMES).decode().split()
    hopsum.write_manifest("data", "list", **options)
    assert Path("list").read_bytes() == program("-r", "data", *flags)
    assert hopsum.check("list", **options) and hopsum.audit("list", "data", **options)
    assert bool(hopsum.check("list")) == (not options)


def test_paths_have_any_type_and_a_dash_is_a_file():
    Path("-").write_bytes(b"dash")
    paths = ["-", b"-", Path("-"), os.fsencode(NAMES[1]), Path(NAMES[1]).absolute()]
    assert list(hopsum.hash_files(iter(paths))) == [expected(b"dash")] * 3 + [expected(noise(9000, 1))] * 2
    assert list(hopsum.hash_files([])) == []
    hopsum.write_manifest(Path("data"), "-", overwrite=True)
    assert hopsum.check(b"-").files == 5 and hopsum.audit("-", b"data") and hopsum.compare("-", Path("-"))


def test_a_line_that_names_standard_input_is_not_read():
    Path("list").write_bytes(program(input=b"abc"))
    script = "report = hopsum.check('list'); print(report.ok, report.malformed, input())"
    assert python(script, input="abc") == "False ['list: line 1: it names standard input; a file is ./-'] abc\n"


def test_a_file_that_fails_does_so_in_its_turn():
    paths = ["data/a", "absent", "data", "", "data/empty"]
    digests = hopsum.hash_files(paths)
    assert next(digests) == expected(noise(5))
    with pytest.raises(FileNotFoundError, match="absent: No such file"):
        next(digests)
    kinds = [bytes, hopsum.NotFoundError, hopsum.ReadError, hopsum.NotFoundError, bytes]
    assert list(map(type, hopsum.hash_files(paths, return_exceptions=True))) == kinds


def test_paths_may_be_endless_and_the_caller_may_change_folder():
    Path("other/data").mkdir(parents=True)
    Path("other/data/a").write_text("not this one")
    calls = []
    digests = hopsum.hash_files(itertools.repeat("data/a"), progress=lambda *now: calls.append(now))
    first = next(digests)
    os.chdir("other")
    assert set(itertools.islice(digests, 140_000)) == {first}
    assert calls[-1][0] >= 5 * 131_072 and sorted(done for done, _ in calls) == [done for done, _ in calls]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"tag": True, "exclude": "*.tmp"}, ["--tag", "--exclude", "*.tmp"]),
        ({"binary": True, "include": ["a", b"raw/"]}, ["-b", "--include", "a", "--include", "raw/"]),
        ({"zero_terminated": True, "follow_links": False}, ["-z", "-P"]),
        ({"follow_links": True}, ["-L"]),
    ],
)
@pytest.mark.parametrize("update", [False, True])
def test_a_manifest_has_the_programs_bytes(options, flags, update):
    Path("outside").write_text("outside")
    Path("data/link").symlink_to("../outside")
    totals = hopsum.write_manifest("data", "list", update, **options)
    program("-r", "data", "-o", "theirs", *flags)
    assert Path("list").read_bytes() == Path("theirs").read_bytes()
    assert [path for path, _ in totals.skipped] == ["data/link"] * ("-P" in flags)


def test_a_manifest_that_is_not_written_raises():
    with pytest.raises(hopsum.NotFoundError, match="absent"):
        hopsum.write_manifest("absent", "list")
    Path("data/away").symlink_to("/usr")
    with pytest.raises(
        hopsum.IncompleteError, match="(?s)list was not written.*data/away.*follow_links=True"
    ) as caught:
        hopsum.write_manifest("data", "list")
    assert not Path("list").exists() and pickle.loads(pickle.dumps(caught.value)).result.files == 5
    totals = hopsum.write_manifest("data", "list", follow_links=False, resume=True)
    assert (totals.files, totals.bytes) == (5, sum(map(os.path.getsize, NAMES)))
    with pytest.raises(hopsum.Error, match="list: it exists; give overwrite=True"):
        hopsum.write_manifest("data", "list", follow_links=False)


def test_an_update_says_what_it_did_and_raises_if_it_failed():
    hopsum.write_manifest("data", "list", update=True)
    Path("data/a").write_text("edited")
    Path("data/raw/x.tmp").rename("data/y")
    totals = hopsum.write_manifest("data", "list", update=True)
    assert (totals.changed, totals.new, totals.dropped) == (["data/a"], ["data/y"], ["data/raw/x.tmp"])
    assert totals.trusted + totals.unchanged == 3 and "changed: data/a" in str(totals)

    Path("data/raw").rename("away")
    Path("data/raw").mkdir()
    with pytest.raises(hopsum.IncompleteError, match="drop_absent=True") as caught:
        hopsum.write_manifest("data", "list", update=True)
    assert caught.value.result.kept == ["data/raw/large"]
    assert hopsum.write_manifest("data", "list", update=True, drop_absent=True).dropped == ["data/raw/large"]


@pytest.mark.parametrize("status", ["damaged", "unexplained"])
def test_an_update_raises_for_damage_until_it_is_accepted(status):
    os.utime("data/a", (1e9, 1e9))
    hopsum.write_manifest("data", "list", update=status == "damaged")
    good = Path("list").read_bytes()
    Path("data/a").write_bytes(b"rot!!")
    os.utime("data/a", (1e9, 1e9))
    for _ in range(2):
        with pytest.raises(hopsum.IncompleteError, match=f"(?s){status}: data/a.*accept=") as caught:
            hopsum.write_manifest("data", "list", update=True)
        assert getattr(caught.value.result, status) == ["data/a"] and Path("list").read_bytes() == good
    assert hopsum.write_manifest("data", "list", update=True, accept=[Path("data/a")]).changed == ["data/a"]
    assert hopsum.check("list")


def test_a_report_lists_each_fault_and_reads_well():
    hopsum.write_manifest("data", "list")
    assert str(hopsum.check("list")) == "OK: 5 unchanged"
    Path(NAMES[1]).write_text("edited")
    Path("data/a").unlink()
    Path("data/empty").unlink()
    Path("data/empty").mkdir()
    with open("list", "a") as file:
        file.write("nonsense\n")
    report = hopsum.check("list")
    assert not report and not report.ok
    assert (report.changed, report.missing, report.unreadable) == ([NAMES[1]], ["data/a"], ["data/empty"])
    assert str(report).splitlines() == [
        "FAILED: 2 unchanged, 1 changed, 1 missing, 1 unreadable, 1 malformed",
        r"changed: data/caf\xe9\nb",
        "missing: data/a",
        "unreadable: data/empty",
        f"malformed: {report.malformed[0]}",
        "error: data/empty: Is a directory",
    ]
    assert report.malformed[0].startswith("list: line 6: ")


@pytest.mark.parametrize("ignore_missing", [False, True])
@pytest.mark.parametrize(
    "text",
    ["", "# none\n", "{A}  data/a\n", "\ufeff{A} *data/a\r\n\r\n", "{A}  absent\n", "{A}  absent\n{A}  data/a\n"]
    + ["{A}  data/empty\n", "{A}  data/a\nbad\n", "{A:.32}  data/a\n", "MD5 (data/a) = {A}\n", "{A}  data\n"],
)
def test_ok_follows_the_program(text, ignore_missing):
    Path("list").write_text(text.format(A=expected(noise(5)).hex().upper()))
    report = hopsum.check("list", ignore_missing=ignore_missing)
    assert bool(report) is report.ok is passes("-c", "list", *["--ignore-missing"] * ignore_missing)
    assert report or len(str(report).splitlines()) > 1, "a failure names its cause"


def test_a_manifest_that_is_not_there_raises():
    hopsum.write_manifest("data", "list")
    for call in (lambda: hopsum.check("no"), lambda: hopsum.audit("no", "data"), lambda: hopsum.compare("list", "no")):
        with pytest.raises(FileNotFoundError, match="no: "):
            call()
    assert not hopsum.check(["list", "no"])


def test_an_audit_and_a_comparison_find_the_same():
    os.chdir("data")
    hopsum.write_manifest(".", "../old")
    Path("a").write_text("edited")
    Path("empty").unlink()
    Path("raw/large").rename("big")
    Path("fresh").write_text("fresh")
    hopsum.write_manifest(".", "../new")
    for report in hopsum.audit("../old", "."), hopsum.compare("../old", "../new"):
        assert not report and report.unchanged == 2 and "moved: raw/large -> big" in str(report)
        assert (report.changed, report.missing, report.new) == (["a"], ["empty"], ["fresh"])
        assert report.moved == [("raw/large", "big")]
    assert hopsum.audit("../old", ".", include="*.tmp") and hopsum.compare("../old", "../new", include="*.tmp")


def test_a_list_of_sha256_digests_is_checked_and_converted():
    Path("sums").write_text(f"{hashlib.sha256(noise(5)).hexdigest()}  data/a\n")
    assert hopsum.check("sums", convert_to="list")
    assert Path("list").read_bytes() == program("data/a")
    Path("data/a").write_text("edited")
    assert hopsum.check("sums", algorithm="sha256").changed == ["data/a"]


def test_duplicates_are_grouped():
    shutil.copytree("data", "copy")
    groups = hopsum.find_duplicates(["data", Path("copy")], exclude="*.tmp")
    assert [(group.size, sorted(group.paths)) for group in groups] == [
        (os.path.getsize(name), [name.replace("data", "copy"), name]) for name in (NAMES[3], NAMES[1], NAMES[0])
    ]
    assert groups[2].digest == expected(noise(5))
    assert hopsum.find_duplicates("data") == []
    assert [group.paths for group in hopsum.find_duplicates("data/a", against="copy")] == [["copy/a", "data/a"]]
    assert [sorted(group.paths) for group in hopsum.find_duplicates(["data", "copy"], folders=True)] == [
        ["copy", "data"]
    ]
    hopsum.find_duplicates("copy", save_digests="set")
    assert len(hopsum.find_duplicates("data", against="set")) == 4


def test_a_search_that_missed_something_raises(caplog):
    shutil.copy("data/a", "data/b")
    os.mkfifo("data/fifo")
    with pytest.raises(hopsum.IncompleteError, match="absent") as caught:
        hopsum.find_duplicates(["data", "absent"])
    assert [group.paths for group in caught.value.result] == [["data/a", "data/b"]]
    assert "1 special files" in caplog.text
    with pytest.raises(hopsum.NotFoundError):
        hopsum.find_duplicates("data/raw", against="absent")


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"algoritm": "m14"}, TypeError, "no option 'algoritm'"),
        ({"algorithm": "md4"}, ValueError, "no algorithm"),
        ({"algorithm": "koala"}, ValueError, "key="),
        ({"key": "text"}, TypeError, "bytes"),
        ({"key": b""}, ValueError, "empty"),
        ({"follow_links": "no"}, TypeError, "True, False or None"),
        ({"include": 5}, TypeError, "int"),
        ({"progress": True}, TypeError, "function"),
        ({"drop_absent": True}, ValueError, "needs update"),
        ({"on_server": True}, ValueError, "needs server="),
        ({"server": "nonsense"}, ValueError, "HOST:PORT"),
        ({"server": []}, ValueError, "at least one"),
        ({"server": "unix:none", "token": "two words"}, ValueError, "one word"),
        ({"server": "unix:none", "server_dir": "/"}, ValueError, "needs on_server"),
        ({"server": "unix:none", "patience": 0}, hopsum.UnavailableError, "unix:none"),
    ],
)
def test_a_wrong_keyword_is_named(options, kind, words):
    with pytest.raises(kind, match=words):
        hopsum.write_manifest("data", "list", **options)
    assert os.listdir() == ["data"]


def test_a_wrong_path_is_refused():
    with pytest.raises(TypeError, match="iterable of paths"):
        hopsum.hash_files("data/a")
    with pytest.raises(ValueError, match="zero byte"):
        hopsum.write_manifest("data\0/x", "list")
    with pytest.raises(TypeError):
        list(hopsum.hash_files([0]))


@pytest.mark.parametrize("on_server", [False, True])
def test_every_job_runs_through_a_daemon(on_server, secrets, tmp_path, monkeypatch):
    shutil.copy("data/a", "data/b")
    tls = ["--tls-cert=server.pem", "--tls-key=server.key", "--token-file=token"]
    with hopsumd("--listen=127.0.0.1:0", f"--root={tmp_path}", *tls) as daemon:
        route = {"server": daemon.address, "on_server": on_server, "tls_ca": "ca.pem", "token": "open-sesame"}
        assert list(hopsum.hash_files(NAMES, **route)) == list(hopsum.hash_files(NAMES))
        hopsum.write_manifest("data", "list", **route)
        assert Path("list").read_bytes() == program("-r", "data")
        assert hopsum.check("list", **route) and hopsum.audit("list", "data", **route)
        assert [group.paths for group in hopsum.find_duplicates("data", **route)] == [["data/a", "data/b"]]
        with pytest.raises(hopsum.PermissionDeniedError, match="token"):
            hopsum.check("list", **route | {"token": "wrong"})

        for name, value in {"SERVER": daemon.address, "TLS_CA": "ca.pem", "TOKEN_FILE": "token"}.items():
            monkeypatch.setenv(f"HOPSUM_{name}", value)
        with pytest.raises(hopsum.Error, match="also an input"):
            hopsum.write_manifest("data", "token", overwrite=True)
        os.chdir("data")
        monkeypatch.setenv("HOPSUM_TLS_CA", "../ca.pem")
        assert hopsum.check("../list", on_server=True, server_dir=tmp_path, token_file="../token")
    with pytest.raises(hopsum.UnavailableError):
        list(hopsum.hash_files(["a"], patience=0, token="any"))
    assert list(hopsum.hash_files(["a"], server=False)) == [hopsum.hash(noise(5))]


def test_progress_ends_at_the_total_and_may_end_the_job():
    calls = []
    totals = hopsum.write_manifest("data", "list", progress=lambda *now: calls.append(now))
    assert calls[-1] == (totals.bytes, totals.bytes)

    def give_up(done, total):
        assert threading.current_thread() is threading.main_thread() and done <= total
        if done:
            raise LookupError

    with pytest.raises(LookupError):
        hopsum.write_manifest(["data", ENDLESS], "endless", progress=give_up)
    assert not Path("endless").exists()


@pytest.mark.parametrize("path", [ENDLESS, "fifo"])
def test_ctrl_c_ends_a_job_and_then_python_exits(path):
    os.mkfifo("fifo")
    script = f"""
import signal, threading
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()  # which needs the GIL
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    hopsum.write_manifest(["data", {path!r}], "list")
except KeyboardInterrupt:
    print(os.path.exists("list"), len(list(hopsum.hash_files(["data/a"]))))
"""
    assert python(script) == "False 1\n"


@pytest.mark.parametrize("module", ["hopsum._jobs", "hopsum._native"])
def test_an_import_may_be_cut_short_as_by_ctrl_c(module):
    cut_short = f"from importlib.util import *\nmodule_from_spec(find_spec({module!r}))"
    python(f"{cut_short}\nassert hopsum.find_duplicates('data') == []")


def test_a_job_that_was_stopped_resumes():
    # Work on a file is reused only if the file is older than the run.
    wait_until(lambda: time.time() > os.stat(NAMES[-1]).st_ctime + 0.1)

    def give_up(done, total):
        if done > 64 * MIB:
            raise LookupError

    Path("last").symlink_to(ENDLESS)
    with pytest.raises(LookupError):
        hopsum.write_manifest(["data", "last"], "list", progress=give_up)
    Path("last").unlink()
    Path("last").write_text("now it ends")
    totals = hopsum.write_manifest(["data", "last"], "list", resume=True)
    assert Path("list").read_bytes() == program("-r", "data", "last")
    assert any(note.startswith("resumed") for note in totals.notes)


def test_a_generator_that_is_dropped_leaves_no_thread():
    gc.collect()
    before = threads()
    for paths in ["data/a", ENDLESS], ["data/a"] * 60_000:
        digests = hopsum.hash_files(paths)
        next(digests)
        assert threads() > before
        del digests
        wait_until(lambda: threads() <= before)


def test_python_exits_while_jobs_run():
    script = f"""
import threading
started = threading.Event()
options = dict(progress=lambda *_: started.set())
threading.Thread(target=lambda: list(hopsum.hash_files([{ENDLESS!r}], **options)), daemon=True).start()
digests = hopsum.hash_files(["data/a", {ENDLESS!r}])
next(digests), started.wait()
"""
    python(script)


def test_a_forked_child_runs_its_own_jobs_and_leaves_its_parents(short_path):
    shutil.copy("data/a", "data/b")
    script = f"""
server = "unix:{short_path}/socket"
first, = hopsum.hash_files(["data/a"], server=server)
groups = hopsum.find_duplicates("data")
digests = hopsum.hash_files(["data/a"] * 60_000)
next(digests)
if os.fork() == 0:
    assert list(hopsum.hash_files(["data/a"])) == [first] and hopsum.find_duplicates("data") == groups
    for inherited in digests, hopsum.hash_files(["data/a"], server=server):
        try:
            list(inherited)
        except hopsum.Error as error:
            print("fork" in str(error))
else:
    print(os.wait()[1], sum(digest == first for digest in digests))
"""
    with hopsumd(f"--listen=unix:{short_path}/socket"):
        assert python(script, env=os.environ | {"PYTHONWARNINGS": "ignore"}).split() == ["True", "True", "0", "59999"]


def test_configure_sets_the_threads():
    script = """
hopsum.configure(threads=int(input()))
digests = hopsum.hash_files(["data/raw/large"] * 60_000)
for _ in range(50):
    next(digests)
print(len(os.listdir("/proc/self/task")))
"""
    assert int(python(script, input="32")) > 2 + int(python(script, input="1"))


def test_an_install_that_lacks_a_library_says_so(tmp_path):
    package = tmp_path / "site/hopsum"
    shutil.copytree(Path(hopsum.__file__).parent, package, ignore=shutil.ignore_patterns("_programs"))
    script = """
try:
    hopsum.check("list", server="unix:none")
except hopsum.UnavailableError as error:
    print(error)
print([type(each).__name__ for each in hopsum.hash_files(["data/a", "absent"], return_exceptions=True)])
"""
    hashed = "['bytes', 'NotFoundError']"
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    said = python(script, env=environment)
    assert "server= needs libhopsum-client.so" in said and hashed in said
    next(package.glob("_jobs.*.so")).unlink()
    (package / "_jobs_lack.txt").write_text("fmt, simdjson")
    said = python(script, env=environment)
    assert "built without fmt, simdjson: install it from a wheel" in said and hashed in said
