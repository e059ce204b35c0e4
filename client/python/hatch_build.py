"""Adds what is not in src/ whenever the package is built: the gRPC stubs from proto/, and the native modules.

hopsum._native is compiled if there is a C++ compiler, and hopsum._jobs if its libraries are there too. HOPSUM_PREBUILT
instead names a folder whose files go into the package as they are, and HOPSUM_WHEEL_TAG says what those run on.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CONTRACT = "hopsum/v1/hash.proto"
NATIVE_SOURCES = (
    "CMakeLists.txt",
    "host",
    "cuda",
    "client/c",
    "client/common",
    "client/include",
    *(f"client/python/{name}" for name in ("CMakeLists.txt", "exports.map", "native", "jobs")),
)
# Older compilers lack these parts of C++20.
PROBE = b"#include <ranges>\n#include <bit>\n#include <span>\n#include <Python.h>\nauto x = std::bit_cast<int>(1.f);\n"
LAUNCHER = '#!python\nfrom hopsum._launch import launch\n\nlaunch("{}")\n'


def generate_stubs(protos: Path, into: Path) -> None:
    outputs = [f"--{kind}_out={into}" for kind in ("python", "pyi", "grpc_python")]
    if protoc.main(["protoc", f"--proto_path={protos}", *outputs, CONTRACT]) != 0:
        raise RuntimeError(f"protoc could not compile {protos / CONTRACT}")
    (into / "hopsum/v1/__init__.py").touch()


def can_compile() -> bool:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    command = [*compiler, "-std=c++20", "-fsyntax-only", "-I", sysconfig.get_path("include"), "-x", "c++", "-"]
    return bool(shutil.which(compiler[0])) and subprocess.run(command, input=PROBE, capture_output=True).returncode == 0


def compile_module(top: Path, build: Path) -> Path:
    """Gives the folder that holds it."""
    settings = {
        "HOPSUM_PROGRAMS": "OFF",
        "HOPSUM_PYTHON": "ON",
        "HOPSUM_CUDA": os.environ.get("HOPSUM_CUDA", "OFF"),
        "Python3_EXECUTABLE": sys.executable,
        "CMAKE_CXX_FLAGS_RELEASE": "-O2 -DNDEBUG",
    }
    if (headers := find_spec("nlohmann_json")) and headers.origin:
        settings["HOPSUM_JSON_INCLUDE"] = str(Path(headers.origin).with_name("include"))
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.run(["cmake", "-S", top, "-B", build, "-G", "Ninja", *definitions], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "hopsum_python"], check=True)
    return build / "python/here"


def compile_jobs(build: Path) -> str | None:
    """Adds hopsum._jobs to a build of the native module. If that fails, it gives what is lacking."""
    steps = (
        ["cmake", "-DHOPSUM_PYTHON_JOBS=ON", str(build)],
        ["cmake", "--build", str(build), "--target", "hopsum_python"],
    )
    if all(subprocess.run(step).returncode == 0 for step in steps):
        return None
    lacking = build / "lacking.txt"
    return lacking.read_text() if lacking.exists() else "its jobs, which did not compile (pip install -v shows why)"


class PackageHook(BuildHookInterface):  # type: ignore[type-arg]
    _scratch: str | None = None

    def dependencies(self) -> list[str]:
        if self.target_name == "sdist" or os.environ.get("HOPSUM_PREBUILT") or not can_compile():
            return []
        return ["cmake>=3.25", "ninja>=1.11", "nanobind==2.12.*", "nlohmann-json==3.12.0"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # A source distribution carries its own copies of what a checkout keeps two folders up.
        top = root / "top" if (root / "top").is_dir() else root.parent.parent
        if not (top / "proto" / CONTRACT).is_file():
            raise RuntimeError(f"proto/{CONTRACT} is missing: build from a whole checkout or a source distribution")

        included = build_data["force_include"]
        if self.target_name == "sdist":
            included.update(
                {str(top / name): f"top/{name}" for name in (f"proto/{CONTRACT}", "LICENSE", *NATIVE_SOURCES)}
            )
            return
        self._scratch = tempfile.mkdtemp()
        scratch = Path(self._scratch)
        native = self._native_files(top, scratch)
        if version == "editable":
            generate_stubs(top / "proto", root / "src")
            if native:
                shutil.copytree(native, root / "src/hopsum", dirs_exist_ok=True)
            return
        generate_stubs(top / "proto", scratch)
        included[f"{scratch}/hopsum/v1"] = "hopsum/v1"
        included[str(top / "LICENSE")] = "hopsum/LICENSE"
        if not native:
            return
        included[str(native)] = "hopsum"
        tag = os.environ.get("HOPSUM_WHEEL_TAG")
        build_data.update({"tag": tag} if tag else {"infer_tag": True}, pure_python=False)
        for program in native.glob("_programs/bin/*"):
            (launcher := scratch / f"launch-{program.name}").write_text(LAUNCHER.format(program.name))
            launcher.chmod(0o755)
            build_data["shared_scripts"][str(launcher)] = program.name

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch)

    def _native_files(self, top: Path, scratch: Path) -> Path | None:
        if prebuilt := os.environ.get("HOPSUM_PREBUILT"):
            return Path(prebuilt)
        if not can_compile():
            self.app.display_warning("found no C++20 compiler with Python's headers, so hopsum will be only a client")
            return None
        modules = compile_module(top, scratch / "build")
        if lacking := compile_jobs(scratch / "build"):
            self.app.display_warning(f"hopsum is built without {lacking}, so it cannot write or check manifests")
            (modules / "_jobs_lack.txt").write_text(lacking)
        return modules
