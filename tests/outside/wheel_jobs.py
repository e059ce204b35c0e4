"""Runs an installed wheel's jobs in one process with the libraries that they could clash with.

usage: wheel_jobs.py before|after MODULE...

The modules, and the system's copies of the libraries that the wheel bundles, are loaded before or after the jobs.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import hopsum

BUNDLED = "stdc++", "z", "sqlite3", "gomp", "ssl", "crypto"


def load_neighbours(modules: list[str]) -> None:
    for name in modules:
        import_module(name)
    known = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    for name in BUNDLED:
        if found := re.search(rf"lib{re.escape(name)}\.so\.\d+ \(libc6,x86-64.*=> (.*)", known):
            ctypes.CDLL(found[1], os.RTLD_GLOBAL)


def run_jobs() -> None:
    Path("data").mkdir()
    for name in "a", "b":
        Path("data", name).write_bytes(b"same" * 1_000_000)
    Path("sums").write_text(f"{hashlib.sha256(b'same' * 1_000_000).hexdigest()}  data/a\n")
    Path("data/a").write_text("spoilt")
    Path("copy").mkdir()
    Path("copy/a").write_bytes(b"same" * 1_000_000)
    assert hopsum.repair(manifest="sums", sources="copy", sync=True, save=False).repaired == ["data/a"]
    assert hopsum.check("sums", algorithm="sha256")
    subprocess.run([PROGRAMS / "hopsum-dedup", "index", "--index", "index", "data"], check=True, capture_output=True)
    assert len(hopsum.find_duplicates([], index="index")) == 1
    with hopsum.Daemon(roots=["data"]) as daemon:
        for route in {}, {"server": daemon.address}, {"server": daemon.address, "on_server": True}:
            hopsum.write_manifest("data", "list", overwrite=True, **route)
            assert Path("list").read_bytes() == subprocess.check_output([PROGRAMS / "hopsum", "-r", "data"])
            assert hopsum.check("list", **route) and hopsum.audit("list", "data", **route)
            assert [group.paths for group in hopsum.find_duplicates("data", **route)] == [["data/a", "data/b"]]
            (error,) = hopsum.hash_files(["data/absent"], return_exceptions=True, **route)
            assert isinstance(error, hopsum.NotFoundError)
    try:
        hopsum.check("list", server=daemon.address, patience=0)
        sys.exit("a daemon that has stopped answered")
    except hopsum.UnavailableError as error:  # which is thrown in one C++ library and caught in another
        assert daemon.address in str(error)


PROGRAMS = Path(hopsum.__file__).resolve().with_name("_programs") / "bin"
order, *modules = sys.argv[1:]
for step in {"before": ("neighbours", "jobs"), "after": ("jobs", "neighbours", "jobs")}[order]:
    if step == "neighbours":
        load_neighbours(modules)
        continue
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        run_jobs()
        os.chdir("/")

# A neighbour that asks for a library by its usual name must not get the wheel's.
for path in re.findall(r"/\S*/_programs/lib/(\S+)", Path("/proc/self/maps").read_text()):
    assert path.startswith(("libhopsum", "libgcc_s")), path
if "grpc" in modules:
    with hopsum.local() as client:
        assert client.hash(b"abc") == hopsum.hash(b"abc")
if "pyarrow" in modules:
    assert hopsum.hash_column(sys.modules["pyarrow"].array(["abc"]))[0].as_py() == hopsum.hash(b"abc")
if "torch" in modules:
    assert sys.modules["torch"].ones(300, 300).matmul(sys.modules["torch"].ones(300, 300)).sum() == 300**3
