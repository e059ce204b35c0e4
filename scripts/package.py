"""Writes the relocatable archive into dist/: an install, with the toolchain's libraries and their licences."""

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
COMPILED_IN = {"cli11", "nlohmann_json", "indicators", "cuda-cccl_linux-64"}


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


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("--tests", action="store_true", help="add the test programs and hopsum-check-gpu")
    parser.add_argument("--into", type=Path, default=ROOT / "dist", help="another folder to write to")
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
        run("tar", "--create", "--gzip", "--owner=0", "--group=0", "--file", archive, "--directory", folder, name)
    print(archive)


if __name__ == "__main__":
    main()
