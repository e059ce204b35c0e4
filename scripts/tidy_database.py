"""Turns GCC's compilation database into one for clang-tidy, and prints the units that hold the sources it is fed.

usage: tidy_database.py BUILD_FOLDER OUTPUT_FOLDER CLANG [FLAG...]

Both lists end each name with a NUL.
"""

import json
import re
import shlex
import sys
from pathlib import Path


def main() -> None:
    build, output, compiler = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    entries = {}
    unit_of: dict[Path, Path] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit, words = Path(entry["file"]), shlex.split(entry.pop("command"))
        entries[unit] = {**entry, "arguments": [*compiler, *words[1 : words.index("-o")], "-c", str(unit)]}
        if unit.parent.name == "Unity":
            unit_of |= {Path(source).resolve(): unit for source in re.findall(r'#include "(.*)"', unit.read_text())}
    output.mkdir(exist_ok=True)
    (output / "compile_commands.json").write_text(json.dumps(list(entries.values())))

    sources = [Path(name).resolve() for name in sys.stdin.read().split("\0") if name]
    for unit in dict.fromkeys(unit_of.get(source, source) for source in sources):
        print(unit, end="\0")


if __name__ == "__main__":
    main()
