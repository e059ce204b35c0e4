"""Turns GCC's compilation database into one for clang-tidy, with the headers precompiled again by Clang.

usage: tidy_database.py BUILD_FOLDER OUTPUT_FOLDER CLANG [FLAG...]
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main() -> None:
    build, output, clang, flags = Path(sys.argv[1]), Path(sys.argv[2]).resolve(), sys.argv[3], sys.argv[4:]
    sources, precompiling = {}, []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry.pop("command"))
        words = [clang, *flags, *words[1 : words.index("-o")]]
        if "-Winvalid-pch" in words:
            precompiled = str(output / Path(words[-1]).parent.with_suffix(".pch").name)
            if "c++-header" in words:
                precompiling.append([*words, "-fpch-instantiate-templates", "-o", precompiled, entry["file"]])
                continue
            words[-2:] = "-include-pch", precompiled
        sources[entry["file"]] = {**entry, "arguments": [*words, "-c", entry["file"]]}
    output.mkdir(exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(subprocess.check_call, precompiling))
    (output / "compile_commands.json").write_text(json.dumps(list(sources.values())))


if __name__ == "__main__":
    main()
