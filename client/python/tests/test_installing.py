"""Each way to install the package. They use this environment's build tools, so that they need no network."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import hopsum
from support import ROOT, expected

CHECK = """
import hopsum, hopsum.v1.hash_pb2_grpc, importlib.metadata, sys
assert not {"numpy", "pyarrow", "ray"} & set(sys.modules), "the extras must stay optional"
try:
    hopsum.hash(b"")
    sys.exit("there was no compiler for that")
except hopsum.UnavailableError as error:
    assert "compiler" in str(error)
with hopsum.local() as client:
    assert importlib.metadata.version("hopsum") == client.info().version
    print(hopsum.v1.__file__, client.hash(b"abc").hex())
"""


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree's files that a build needs, as a repository of their own."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in "client", "cuda", "host", "proto":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*_cache"))
    for name in "CMakeLists.txt", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@invalid", "-c", "commit.gpgsign=false"]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "Add the package"]:
        subprocess.run([*git, *step], check=True)
    yield folder
    assert subprocess.check_output([*git, "status", "--porcelain", "--ignored"], text=True) == "", "a build left litter"


@pytest.fixture(scope="module")
def without_compiler(tmp_path_factory):
    programs = tmp_path_factory.mktemp("bin")
    for name in "git", "hopsumd":
        (programs / name).symlink_to(shutil.which(name))

    def python(*arguments, **variables):
        environment = os.environ | {"PATH": str(programs), "CC": "false", "CXX": "false"} | variables
        return subprocess.check_output([sys.executable, "-B", *arguments], env=environment, text=True)

    return lambda *arguments, **variables: python(*arguments, PYTHONDONTWRITEBYTECODE="1", **variables)


@pytest.fixture(scope="module")
def dist(checkout, without_compiler, tmp_path_factory):
    """Holds a source distribution, and the wheel that was built from it."""
    folder = tmp_path_factory.mktemp("dist")
    without_compiler(
        "-m", "build", "--no-isolation", "--skip-dependency-check", "--outdir", folder, checkout / "client/python"
    )
    return folder


@pytest.mark.parametrize("way", ["checkout", "git", "wheel", "sdist"])
def test_pip_installs_a_working_package(way, checkout, dist, without_compiler, tmp_path):
    source = {
        "checkout": checkout / "client/python",
        "git": f"git+file://{checkout}#subdirectory=client/python",
        "wheel": next(dist.glob("*-py3-none-any.whl")),
        "sdist": next(dist.glob("*.tar.gz")),
    }[way]
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--check-build-dependencies", "--no-cache-dir"]
    without_compiler("-m", "pip", "install", *offline, "--target", tmp_path, source)
    stubs, digest = without_compiler("-c", CHECK, PYTHONPATH=str(tmp_path)).split()
    assert stubs.startswith(str(tmp_path)) and digest == expected(b"abc").hex()


CLIENT_ONLY = """
import hopsum, hopsum.ray, pytest
cluster = hopsum.ray.Cluster(None)
for call in hopsum.deduplicate, hopsum.ray.deduplicate_shards, cluster.write_manifest, lambda *_: cluster.manifest("a"):
    with pytest.raises(hopsum.UnavailableError, match="compiler"):
        call("a", "b")
"""

COMPILER_ONLY = """
import hopsum, pathlib, pyarrow, pyarrow.parquet, pytest
for name, values in ("0.parquet", [1, 2, 1, None, 3, 3]), ("test", [3, None]), ("empty", [None]):
    pyarrow.parquet.write_table(pyarrow.table({"a": values}), name)
with pytest.warns(UserWarning, match="test: some of its rows"):
    counts = hopsum.deduplicate("0.parquet", "out", "a", against="test")
assert (counts, counts.known) == (hopsum.Deduplicated(1, 6, 3, 1, 0), 2)
assert pyarrow.parquet.read_table("out")["a"].to_pylist() == [1, 2, None]
for column, more, words in ("b", {}, "field b"), ("a", {"against": "empty"}, "empty: "), ("a", {"near": 0.8}, "wheel"):
    with pytest.raises(hopsum.Error, match=words):
        hopsum.deduplicate("0.parquet", "none", column, **more)
pathlib.Path("0.jsonl").write_text("{}")
with pytest.raises(hopsum.UnavailableError, match="install it from a wheel"):
    hopsum.deduplicate("0.jsonl", "none")
"""


@pytest.mark.parametrize(
    ("lacking", "script"), [("*.so", CLIENT_ONLY), ("_jobs.*.so", COMPILER_ONLY)], ids=["client", "compiler"]
)
def test_a_partial_install_does_what_it_can_and_names_what_it_lacks(lacking, script, tmp_path):
    shutil.copytree(Path(hopsum.__file__).parent, tmp_path / "hopsum", ignore=shutil.ignore_patterns(lacking))
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def outside_headers(build):
    """Those of the toolchain's libraries that the sources of the planned modules include, directly or not."""
    inputs = subprocess.check_output(["ninja", "-C", build, "-t", "inputs", "hopsum_python"], text=True).split()
    pending = [Path(name) for name in inputs if "/top/host/" in name and name.endswith(".cpp")]
    assert pending
    own = {str(path).partition("/include/")[2] or path.name: path for path in (ROOT / "host").rglob("*.h")}
    names = set()
    while pending:
        new = set(re.findall(r'^#include ["<](.*?)[">]', pending.pop().read_text(), re.MULTILINE)) - names
        names |= new
        pending += [own[name] for name in new if name in own]
    return {name for name in names if Path(sys.base_prefix, "include", name).is_file()}


def test_the_oldest_grpc_and_protobuf_work_too():
    """The other tests run on the newest. This repeats a few that make every kind of call."""
    environment = os.environ | {"PYTHONPATH": f"{sys.prefix}/oldest"}
    versions = "import grpc, google.protobuf as pb, hopsum.v1.hash_pb2_grpc; print(grpc.__version__, pb.__version__)"
    assert subprocess.check_output([sys.executable, "-c", versions], env=environment, text=True) == "1.70.0 5.29.1\n"
    chosen = "(comes_out_whole and 1) or (in_python and (RESOURCE or not rule)) or marks_its_own or tls_checks"
    files = [ROOT / f"client/python/tests/test_{name}.py" for name in ("retrying", "connecting")]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *files, "-k", chosen], env=environment, check=True)


def test_the_wheel_has_types_and_the_licence(dist):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        assert {"hopsum/py.typed", "hopsum/_native.pyi", "hopsum/v1/hash_pb2.pyi", "hopsum/LICENSE"} <= set(
            wheel.namelist()
        )


def test_a_source_distribution_has_all_that_the_native_modules_need(dist, tmp_path):
    """It stops short of compiling, which the main build has done with the same rules."""
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path, filter="data")
    settings = [
        "-DHOPSUM_PROGRAMS=OFF",
        "-DHOPSUM_CUDA=OFF",
        "-DHOPSUM_PYTHON=ON",
        "-DPython3_FIND_VIRTUALENV=STANDARD",
    ]
    subprocess.run(
        ["cmake", "-S", next(tmp_path.glob("*/top")), "-B", tmp_path / "build", "-GNinja", *settings], check=True
    )
    assert outside_headers(tmp_path / "build") == {"nlohmann/json.hpp"}
    plan = ["ninja", "-C", tmp_path / "build", "-n", "hopsum_python"]
    assert b"_jobs." not in subprocess.check_output(plan)

    with_jobs = ["cmake", tmp_path / "build", "-DHOPSUM_PYTHON_JOBS=ON"]
    assert subprocess.run([*with_jobs, "-DCMAKE_DISABLE_FIND_PACKAGE_simdjson=ON"]).returncode != 0
    assert (tmp_path / "build/lacking.txt").read_text() == "simdjson"
    subprocess.run([*with_jobs, "-DCMAKE_DISABLE_FIND_PACKAGE_simdjson=OFF"], check=True)
    assert b"_jobs." in subprocess.check_output(plan)
