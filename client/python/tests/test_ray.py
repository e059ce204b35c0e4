"""The Ray extra, on a real cluster of two nodes on loopback."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest.mock
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
import ray.cluster_utils
import ray.data
import same_everywhere
import stores
from mock_store import MockStore

import hopsum
import hopsum.ray
from support import (
    KIB,
    MIB,
    contents,
    daemons_with,
    examples,
    expected_of_file,
    hopsumd,
    noise,
    parent_of,
    program,
    wait_until,
    write_json_shards,
)

NODE = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "include_dashboard": False}


def add_node(cluster, **options):
    """Ray gives its own processes fixed times to start, which a first import on a slow machine can pass."""
    try:
        return cluster.add_node(**NODE, **options)
    except Exception as error:
        warnings.warn(f"a Ray node did not start, and is tried once more: {error}", stacklevel=2)
        return cluster.add_node(**NODE, **options)


@pytest.fixture(scope="module")
def store():
    """The nodes inherit its environment."""
    with MockStore() as mock, unittest.mock.patch.dict(os.environ, stores.environment(mock.url), clear=True):
        yield mock


@pytest.fixture(scope="module")
def nodes(store):
    """Ray's own cluster, which this process has joined."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        patch.setenv("TMPDIR", folder)  # also for what killed daemons leave behind
        patch.delenv("RAY_TMPDIR", raising=False)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # On any system, this keeps Ray on loopback instead of looking for the machine's outward address.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        # Even with the dashboard and usage reporting off, this process would ask the clouds' metadata services where
        # it is, and report that reporting is off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)

        cluster = ray.cluster_utils.Cluster(enable_token_auth=False)
        try:
            add_node(cluster, no_monitor=True)
            with pytest.MonkeyPatch.context() as on_this_node:
                on_this_node.setenv("CUDA_VISIBLE_DEVICES", "7")
                add_node(cluster, num_gpus=1)
            ray.init(address=cluster.address, log_to_driver=False)
            ray.data.DataContext.get_current().enable_progress_bars = False
            patch.setenv("RAY_ADDRESS", cluster.address)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("storage")


@pytest.fixture(scope="module")
def cluster(nodes, root):
    with hopsum.ray.start(roots=[root, "s3://b/data/"]) as cluster:
        yield cluster
    assert not daemons_with(f"--root={root}")


@pytest.fixture
def folder(root):
    return Path(tempfile.mkdtemp(dir=root))


@pytest.fixture(scope="module")
def large(root):
    (root / "large").write_bytes(noise(5 * MIB + 123))
    return root / "large"


def environment_of(process):
    return Path(f"/proc/{process}/environ").read_bytes().split(b"\0")


def test_each_node_has_one_daemon_that_sees_its_gpus(cluster, root, large):
    def both_have_worked():
        assert cluster.hash_file(large, task_bytes=256 * KIB) == expected_of_file(large)
        return len(daemons_with(f"--root={root}")) > 1

    wait_until(both_have_worked)
    sees_gpu = [b"CUDA_VISIBLE_DEVICES=7" in environment_of(daemon) for daemon in daemons_with(f"--root={root}")]
    assert sorted(sees_gpu) == [False, True]


@pytest.mark.parametrize("size", [0, 1, 8191, 8192, 8193, 16384, 16385, 40960, 41000])
def test_small_files_fold_to_the_standard_digest(cluster, folder, size):
    (folder / "file").write_bytes(noise(size))
    assert cluster.hash_file(folder / "file", task_bytes=20_000) == expected_of_file(folder / "file")


def test_a_large_sparse_file_with_another_function(cluster, folder, monkeypatch):
    monkeypatch.chdir(folder)
    with open("image", "wb") as file:
        for offset in 0, 70 * MIB, 400 * MIB:
            file.seek(offset)
            file.write(noise(MIB + 1, offset))
    reports = []
    function = {"algorithm": "kt256", "length": 100, "customization": "mine"}
    digest = cluster.hash_file("image", task_bytes=200 * MIB, progress=lambda *seen: reports.append(seen), **function)
    assert digest == expected_of_file("image", "-a", "kt256", "-l", "100", "--custom", "mine")
    assert sum(digest.usage.values()) == digest.size == 401 * MIB + 1 and "supplied" not in digest.usage
    assert len(reports) > 2 and reports == sorted(reports) and reports[-1] == (digest.size, digest.size)


def test_a_file_that_changes_in_mid_job_has_no_digest(cluster, folder):
    (path := folder / "file").write_bytes(noise(MIB))
    with pytest.raises(hopsum.FileChangedError, match=str(path)):
        cluster.hash_file(path, task_bytes=32 * KIB, progress=lambda *_: os.truncate(path, 2 * MIB))


def test_errors_are_the_clients(cluster, folder):
    with pytest.raises(hopsum.NotFoundError, match="absent"):
        cluster.hash_file(folder / "absent")
    with pytest.raises(hopsum.PermissionDeniedError, match="roots"):
        cluster.hash_file(__file__)
    with pytest.raises(hopsum.InvalidArgumentError, match="no leaves"):
        cluster.hash_file(folder / "absent", algorithm="turboshake128")
    with pytest.raises(hopsum.InvalidArgumentError, match="task_bytes"):
        cluster.hash_file(folder / "absent", task_bytes=1)
    with pytest.raises(hopsum.DaemonStartError, match="absent"):
        hopsum.ray.start(roots=[folder / "absent"])


def workers_in_leaf_tasks():
    """Among this process's descendants. Ray puts a worker's task in its title."""
    import psutil  # Ray's own copy, which importing Ray makes available

    found = []
    for process in psutil.Process().children(recursive=True):
        try:
            if "".join(process.cmdline()).startswith("ray::hash_leaves"):
                found.append(process.pid)
        except psutil.Error:
            continue
    return found


def test_a_job_survives_a_killed_worker(cluster, root, large):
    killed = []

    def kill_a_busy_worker(done, total):
        if killed:
            return
        # With the daemons frozen, the next task cannot finish before its worker is killed.
        daemons = daemons_with(f"--root={root}")
        for daemon in daemons:
            os.kill(daemon, signal.SIGSTOP)
        try:
            killed.extend(workers_in_leaf_tasks())
            for worker in killed:
                os.kill(worker, signal.SIGKILL)
        finally:
            for daemon in daemons:
                os.kill(daemon, signal.SIGCONT)

    assert cluster.hash_file(large, task_bytes=64 * KIB, progress=kill_a_busy_worker) == expected_of_file(large)
    assert killed


@pytest.mark.parametrize("generations", [0, 2], ids=["daemons", "their actors"])
def test_a_job_survives_killed(cluster, root, large, generations):
    killed = []

    def kill_once(done, total):
        if killed:
            return
        killed.extend(daemons_with(f"--root={root}"))
        for process in killed:
            for _ in range(generations):
                process = parent_of(process)
            os.kill(process, signal.SIGKILL)

    assert cluster.hash_file(large, task_bytes=128 * KIB, progress=kill_once) == expected_of_file(large)
    wait_until(lambda: killed and not set(killed) & set(daemons_with(f"--root={root}")))


def test_a_job_uses_a_node_that_joins_and_survives_its_loss(nodes, cluster, root, large):
    def both_have_daemons():
        cluster.hash_file(large, task_bytes=MIB)
        return len(daemons_with(f"--root={root}")) == 2

    wait_until(both_have_daemons)
    newcomers = [add_node(nodes)]

    def remove_it_once_it_works(done, total):
        if newcomers and done < total and len(daemons_with(f"--root={root}")) == 3:
            nodes.remove_node(newcomers.pop(), allow_graceful=False)

    def it_has_gone():
        digest = cluster.hash_file(large, task_bytes=128 * KIB, progress=remove_it_once_it_works)
        assert digest == expected_of_file(large)
        return not newcomers

    wait_until(it_has_gone)
    wait_until(lambda: len(daemons_with(f"--root={root}")) == 2)


def test_daemons_that_already_run(nodes, large, secrets):
    with hopsumd("--listen=127.0.0.1:0", "--root", large.parent, "--token-file", secrets / "token") as daemon:
        with hopsum.ray.connect(daemon.address, token_file=secrets / "token") as cluster:
            assert cluster.hash_file(large, task_bytes=MIB) == expected_of_file(large)
        with pytest.raises(hopsum.AuthenticationError):
            hopsum.ray.connect(daemon.address)
        assert daemon.poll() is None


@pytest.fixture
def tree(folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = [
        b"a/b",
        b"a.b",
        b"a0",
        b"a-/x",
        b"a/c/d",
        b"B",
        b".hidden",
        b"new\nline",
        b"back\\slash",
        b"c\rr",
        b"\xff\xfe",
    ]
    for seed, name in enumerate([*names, "é".encode(), b"with space"]):
        path = Path("data", os.fsdecode(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(noise(seed * 5000, seed))
    Path("data/a/split").write_bytes(noise(MIB))
    Path("data/empty").mkdir()
    Path("data/link").symlink_to("a0")
    Path("data/folder-link").symlink_to("a")
    os.mkfifo("data/pipe")
    return folder


@pytest.mark.parametrize(
    ("name", "algorithm"), [("data", "kt128"), ("./data/", "m14"), ("data/a", "turboshake128"), ("data", "sha256")]
)
def test_a_manifest_is_the_programs(cluster, tree, name, algorithm):
    count = cluster.write_manifest(name, "manifest", task_bytes=64 * KIB, algorithm=algorithm)
    printed = program("-r", "-a", algorithm, name)
    program("-r", "-a", algorithm, name, "-o", "expected")
    assert Path("manifest").read_bytes() == Path("expected").read_bytes() == printed
    assert count == printed.count(b"\n")


def test_a_manifest_leaves_itself_out_and_passes_a_check(cluster, tree):
    listed = dict(cluster.manifest("data"))
    assert listed["data/a/split"] == expected_of_file("data/a/split")
    for _ in range(2):
        assert cluster.write_manifest("data", "data/manifest", overwrite=True) == len(listed)
    assert program("--check", "data/manifest").count(b": OK") == len(listed)
    with pytest.raises(hopsum.InvalidArgumentError, match="overwrite=True"):
        cluster.write_manifest("data", "data/manifest")
    with pytest.raises(hopsum.NotFoundError, match="nothing was hashed"):
        cluster.write_manifest("data/empty", "nothing")
    assert not Path("nothing").exists()


def test_a_manifest_treats_links_and_leftovers_as_the_program_does(cluster, tree):
    def assert_same(*flags, **options):
        cluster.write_manifest("data/a", "manifest", overwrite=True, **options)
        assert Path("manifest").read_bytes() == program("-r", *flags, "data/a")

    Path("data/a/outside").symlink_to(tree / "data/a0")
    Path("data/a/inside").symlink_to("c")
    Path("data/a/m.hopsum-journal").write_text("hopsum journal 1\n")
    Path("data/a/m.hopsum-versions").write_text("hopsum versions 1\n")
    Path("data/a/m.hopsum-part").write_text("a user's")
    assert_same()
    Path("data/a/away").symlink_to("../a-")
    with pytest.raises(hopsum.ReadError, match="follow_links"):
        assert_same()
    assert_same("-L", follow_links=True)
    assert_same("-P", follow_links=False)
    Path("data/a/c/up").symlink_to("..")
    with pytest.raises(hopsum.ReadError, match="loop"):
        list(cluster.manifest("data/a", follow_links=True))


def test_a_failed_manifest_leaves_the_old_one(cluster, tmp_path):
    (output := tmp_path / "manifest").write_text(old := f"{'0' * 64}  old\n")
    (tmp_path / "outside-the-roots").touch()
    with pytest.raises(hopsum.PermissionDeniedError, match="outside-the-roots"):
        cluster.write_manifest(tmp_path, output, overwrite=True)
    assert output.read_text() == old and len(list(tmp_path.iterdir())) == 2
    output.write_text("data")
    with pytest.raises(hopsum.ReadError, match="also an input"):
        cluster.write_manifest(tmp_path, output, overwrite=True)


def text_of(number):
    return None if number % 50 == 0 else "common" if number % 3 == 0 else "é" * (number % 701)


def test_parquet_keeps_the_lowest_of_each_value_and_all_nulls(cluster, folder):
    numbers = range(4000)
    for part in range(4):
        ids = numbers[part::4][::-1]
        pq.write_table(pa.table({"id": ids, "text": map(text_of, ids)}), folder / f"{part}.parquet")
    dataset = ray.data.read_parquet(str(folder), override_num_blocks=4)
    rows = cluster.deduplicate(dataset, "text", order_by="id", partitions=3).take_all()

    lowest = {text_of(number): number for number in reversed(numbers)}
    kept = [number for number in numbers if text_of(number) is None or lowest[text_of(number)] == number]
    assert sorted(rows, key=lambda row: row["id"]) == [{"id": number, "text": text_of(number)} for number in kept]


def test_json_lines_with_empty_and_unlike_blocks(cluster, folder):
    files = [
        [{"text": "spam"}],
        [{"text": "a"}, {"text": "b"}, {"text": "a"}, {"text": ""}],
        [{"text": None}, {"text": None}],
        [{"text": "b", "extra": 1}, {"text": "c", "extra": 2}, {"text": "", "extra": 3}],
    ]
    for index, rows in enumerate(files):
        (folder / f"{index}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    dataset = ray.data.read_json(str(folder), override_num_blocks=4).filter(lambda row: row["text"] != "spam")
    dataset.context.shuffle_input_batch_bytes = 0  # each block is shuffled by itself, as large ones are
    rows = cluster.deduplicate(dataset, "text", partitions=2).take_all()
    assert sorted((row["text"] for row in rows), key=repr) == ["", "a", "b", "c", None, None]
    assert {"text": "c", "extra": 2} in rows


def test_shards_come_out_as_on_one_machine(nodes, folder):
    write_json_shards(folder / "json")
    (folder / "parquet").mkdir()
    for shard in range(3):
        pq.write_table(pa.table({"meta.url": range(shard, 9 * shard + 2)}), folder / f"parquet/{shard}.parquet")
    for kind in "json", "parquet":
        spread = hopsum.ray.deduplicate_shards(folder / kind, folder / f"{kind}-ray", "meta.url", bad_rows="keep")
        assert spread == hopsum.deduplicate(folder / kind, folder / f"{kind}-here", "meta.url", bad_rows="keep")
        assert spread.repeats > 0
        assert contents(folder / f"{kind}-ray") == contents(folder / f"{kind}-here")
    with pytest.raises(hopsum.Error, match="line 2: it is not JSON"):
        hopsum.ray.deduplicate_shards(folder / "json", folder / "none")
    assert not (folder / "none").exists()


@pytest.mark.filterwarnings("ignore:.*it is empty")
@pytest.mark.parametrize(
    ("job", "formats"),
    [
        ("all", ("json", "parquet")),
        ("all", ("parquet", "json")),
        ("near", ("parquet", "")),
        ("exact", ("json", "json")),
    ],
)
def test_shards_are_judged_as_by_the_program(nodes, folder, monkeypatch, job, formats):
    def run_all_noting_nodes(function, calls):
        results = run_all(lambda *call: (function(*call), ray.get_runtime_context().get_node_id()), calls)
        used.update(node for _, node in results)
        return [result for result, _ in results]

    run_all, used = hopsum.ray._shards._run_all, set()
    monkeypatch.setattr(hopsum.ray._shards, "_run_all", run_all_noting_nodes)
    same_everywhere.write_corpus(folder)
    spread = same_everywhere.by(hopsum.ray.deduplicate_shards, folder, job, *formats)
    assert spread == same_everywhere.by_the_program(folder, job)
    assert len(used) > 1


@pytest.mark.parametrize("kind", ["json", "parquet"])
def test_the_nodes_read_shards_from_a_bucket(nodes, store, folder, kind):
    same_everywhere.write_corpus(folder)
    store.objects.update({f"shards/{name}": content for name, content in contents(folder).items()})
    options = {"near": 0.8, "overlap": 13, "against_columns": "question"}
    source, tests = f"s3://shards/{kind}/corpus", f"{store.url}/shards/{kind}/tests/a?token=secret"
    spread = hopsum.ray.deduplicate_shards(source, folder / "ray", "text", against=tests, **options)
    source, tests = folder / kind / "corpus", folder / kind / "tests/a"
    assert spread == hopsum.deduplicate(source, folder / "here", "text", against=tests, **options)
    assert spread.overlapping and contents(folder / "ray") == contents(folder / "here")


def test_digests_as_a_column(cluster, client):
    dataset = ray.data.from_arrow(pa.table({"text": ["a", None]}))
    assert cluster.add_digests(dataset, "text", into="kt", length=16).take_all() == [
        {"text": "a", "kt": client.hash(b"a", length=16)},
        {"text": None, "kt": None},
    ]
    with pytest.raises(Exception, match="there is no column 'txet'; there are text"):
        cluster.add_digests(dataset, "txet").take_all()


def test_the_examples_run_and_daemons_end_with_their_driver(nodes, tmp_path):
    (tmp_path / "corpus").mkdir()
    pq.write_table(pa.table({"id": [3, 1, 2], "text": ["a", "a", "b"]}), tmp_path / "corpus/0.parquet")
    (tmp_path / "disk.img").write_bytes(noise(MIB))
    left_open = 'forgotten = hopsum.ray.start(roots=["/data"])'
    script = f"{examples('ray.md')}\n{left_open}".replace('"/data', f'"{tmp_path}')
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert expected_of_file(tmp_path / "disk.img").hex() in printed
    assert (tmp_path / "corpus.k12").read_bytes() == program("-r", tmp_path / "corpus")
    assert sorted(pq.read_table(tmp_path / "unique")["id"].to_pylist()) == [1, 2]
    wait_until(lambda: not daemons_with(f"--root={tmp_path}"))


def test_the_nodes_read_a_bucket_under_their_roots(cluster, store, tmp_path):
    large = noise(2 * MIB + 5)
    store.objects.update({"b/data/large": large, "b/data/x//y": b"one", "b/data/z": b"", "b/private": b"two"})
    assert cluster.hash_file("s3://b/data/large", task_bytes=MIB) == hopsum.hash(large)
    assert cluster.write_manifest("s3://b/data", tmp_path / "ours", task_bytes=256 * KIB) == 3
    hopsum.write_manifest("s3://b/data", tmp_path / "expected")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "expected").read_bytes()
    with pytest.raises(hopsum.PermissionDeniedError):
        cluster.hash_file("s3://b/private")
    with pytest.raises(hopsum.NotFoundError):
        list(cluster.manifest("s3://b/data/none/"))
    with pytest.raises(hopsum.InvalidArgumentError, match="no web address"):
        cluster.hash_file(f"{store.url}/b/data/z")
    with pytest.raises(hopsum.InvalidArgumentError, match="local file"):
        cluster.write_manifest("s3://b/data", "s3://b/data/sums")
