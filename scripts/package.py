"""Writes the relocatable archive into dist/: an install, with the toolchain's libraries and their licences.

Beside it go the wheels, which hold the Python package, its native modules and the same programs.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLCHAIN = Path(sys.prefix).resolve()

# These leave code in the programs without being loaded as libraries.
COMPILED_IN = {"cli11", "nlohmann_json", "indicators", "cuda-cccl_linux-64", "nanobind", "zstd-static"}
# A process must have only one unwinder, and the CUDA runtime's licence is for an unmodified copy.
SHARED_WITH_PROCESS = ("libgcc_s", "libcudart")
WHEEL_PYTHONS = {"cp311": "cp311-cp311", "abi3": "cp312-abi3"}
# What hopsum-check-gpu runs where it finds PyTorch.
PYTHON_GPU_CHECKS = ("client/python/tests/test_gpu.py", "client/python/tests/gpu_memory.py", "bench/python_native.py")


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def elf_files(stage: Path) -> list[Path]:
    files = [path for folder in ("bin", "lib") for path in (stage / folder).iterdir()]
    return [path for path in files if path.is_file() and not path.is_symlink() and path.read_bytes()[:4] == b"\x7fELF"]


def bundle_libraries(stage: Path) -> set[Path]:
    """Copies in all that the programs load from the toolchain. The system supplies only glibc and the GPU's driver."""
    loaded = re.findall(r"(\S+) => (/\S.*?) \(0x", "".join(run("ldd", path) for path in elf_files(stage)))
    bundled = {name: Path(path).resolve() for name, path in loaded if Path(path).resolve().is_relative_to(TOOLCHAIN)}
    for name, path in bundled.items():
        shutil.copy(path, stage / "lib" / name)
    strip = os.environ["CXX"].removesuffix("g++") + "strip"
    for path in elf_files(stage):
        if path.name.startswith("libcudart"):  # its licence is for an unmodified copy
            continue
        run(strip, "--strip-unneeded", path)
        run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", path)
    return set(bundled.values())


def bundle_licences(stage: Path, libraries: set[Path]) -> None:
    folder = stage / "share/doc/hopsum/licenses"
    files = {str(path.relative_to(TOOLCHAIN)) for path in libraries}
    lines = []
    for record_path in sorted((TOOLCHAIN / "conda-meta").glob("*.json")):
        record = json.loads(record_path.read_text())
        if record["name"] not in COMPILED_IN and files.isdisjoint(record["files"]):
            continue
        lines.append(f"{record['name']} {record['version']}: {record.get('license')}\n")
        texts = Path(record["extracted_package_dir"], "info/licenses")
        if texts.is_dir():
            shutil.copytree(texts, folder / record["name"])
    # GCC's libraries keep theirs in the toolchain itself.
    shutil.copytree(TOOLCHAIN / "share/licenses", folder / "gcc", dirs_exist_ok=True)
    (folder / "INDEX").write_text("".join(lines))


def copy_module(name: str, abi: str, into: Path) -> Path:
    (module,) = (ROOT / "build/python" / abi).glob(f"{name}.*.so")
    run("patchelf", "--remove-rpath", shutil.copy(module, into))
    return into / module.name


def symbols_of(files: list[Path], which: str) -> list[tuple[str, str, str]]:
    """The name, version and type of each dynamic symbol."""
    return re.findall(r"^([^@\s]+)@*(\S*) (\w) ", run("nm", "--dynamic", "--portability", which, *files), re.MULTILINE)


def make_libraries_private(programs: Path, modules: list[Path]) -> None:
    """Renames the bundled libraries and their symbols, since Python loads them beside other packages' copies.

    With its usual name, a library would be taken for an older copy that is already loaded, or the reverse. With their
    usual names, its symbols would still be mixed with those of a copy that was loaded globally, as PyTorch does.
    """
    files = [path for path in elf_files(programs) if not path.name.startswith(SHARED_WITH_PROCESS)]
    libraries = [path for path in files if path.parent.name == "lib"]
    files += modules
    from_system = {
        name for name, version, _ in symbols_of(files, "--undefined-only") if version.startswith(("GLIBC_", "GCC_"))
    }
    # Type A is a version's name. Ours that start with hopsum_ are found by name.
    defined = {name for name, _, kind in symbols_of(libraries, "--defined-only") if kind != "A"}
    symbols = [name for name in sorted(defined - from_system) if not name.startswith("hopsum_")]
    names = {path.name: f"libhopsum_{path.name[3:]}" for path in libraries if not path.name.startswith("libhopsum")}
    with tempfile.NamedTemporaryFile("w") as renames:
        renames.writelines(f"{name} {name}.hopsum\n" for name in symbols)
        renames.flush()
        for path in files:
            run("patchelf", "--rename-dynamic-symbols", renames.name, path)
            run("patchelf", *(word for pair in names.items() for word in ("--replace-needed", *pair)), path)
            if path.name in names:
                run("patchelf", "--set-soname", names[path.name], path.rename(path.with_name(names[path.name])))


def write_wheels(stage: Path, abis: list[str], into: Path) -> list[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        package, programs = Path(scratch, "package"), Path(scratch, "package/_programs")
        shutil.copytree(stage / "bin", programs / "bin", ignore=shutil.ignore_patterns("*-tests", "*-check-gpu"))
        shutil.copytree(
            stage / "lib", programs / "lib", ignore=shutil.ignore_patterns("*.a", "cmake", "libhopsum.so*", "*-jobs.so")
        )
        shutil.copytree(stage / "share/doc/hopsum/licenses", programs / "licenses")
        jobs = [copy_module("_jobs", abi, Path(scratch)) for abi in abis]
        make_libraries_private(programs, jobs)
        wheels = []
        for abi, module in zip(abis, jobs, strict=True):
            run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/_programs/lib", module)
            modules = [copy_module("_native", abi, package), module.rename(package / module.name)]
            wheels.append(write_wheel(package, abi, into))
            for path in modules:
                path.unlink()
    return wheels


def write_wheel(package: Path, abi: str, into: Path) -> Path:
    tag = f"{WHEEL_PYTHONS[abi]}-manylinux_2_28_{os.uname().machine}"
    settings = [f"HOPSUM_PREBUILT={package}", f"HOPSUM_WHEEL_TAG={tag}"]
    build = ["python", "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check", "--outdir", str(into)]
    run(ROOT / "scripts/python-env", "env", *settings, *build, ROOT / "client/python")
    return max(into.glob(f"hopsum-*-{tag}.whl"), key=os.path.getmtime)


def add_python_gpu_checks(stage: Path, abis: list[str]) -> None:
    """The package as an install would leave it, less its programs and jobs. Python picks the module that fits it."""
    folder = stage / "share/hopsum/python"
    shutil.copytree(ROOT / "client/python/src/hopsum", folder / "hopsum", ignore=shutil.ignore_patterns("__pycache__"))
    for abi in abis:
        copy_module("_native", abi, folder / "hopsum")
    for name in PYTHON_GPU_CHECKS:
        shutil.copy(ROOT / name, folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("--tests", action="store_true", help="add the test programs and hopsum-check-gpu")
    parser.add_argument("--into", type=Path, default=ROOT / "dist", help="another folder to write to")
    parser.add_argument("--stable-abi", action="store_true", help=argparse.SUPPRESS)  # ./dev has built that module
    arguments = parser.parse_args()
    version = run(ROOT / "build/bin/hopsum", "--version").split()[1]
    name = f"hopsum-{version}-linux-{os.uname().machine}"
    archive = arguments.into / f"{name}.tar.gz"
    archive.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        stage = Path(folder, name)
        run("cmake", "--install", ROOT / "build", "--prefix", stage)
        if arguments.tests:
            run("cmake", "--install", ROOT / "build", "--prefix", stage, "--component", "tests")
        bundle_licences(stage, bundle_libraries(stage))
        abis = ["cp311", "abi3"] if arguments.stable_abi else ["cp311"]
        wheels = write_wheels(stage, abis, arguments.into)
        if arguments.tests:
            add_python_gpu_checks(stage, abis)
        run("tar", "--create", "--gzip", "--owner=0", "--group=0", "--file", archive, "--directory", folder, name)
    print(archive, *wheels, sep="\n")


if __name__ == "__main__":
    main()
