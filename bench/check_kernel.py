"""Reads the CUDA kernels' disassembly, and fails on a spill or on too many instructions a round.

usage: ./dev exec python bench/check_kernel.py [PROGRAM]
"""

import re
import subprocess
import sys
from pathlib import Path

MOST_PER_ROUND = 185


def dump(program: str, *options: str) -> str:
    return subprocess.run(["cuobjdump", *options, program], check=True, capture_output=True, text=True).stdout


def main(program: str) -> int:
    usage = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:\d+ LOCAL:(\d+)", dump(program, "-res-usage"))
    spills = {name for name, _, stack, local in usage if int(stack) or int(local)}
    registers = dict(re.findall(r"Function (\S+):\s+REG:(\d+)", dump(program, "-res-usage", "-arch", "sm_90")))
    checked, failed = 0, bool(spills)
    print("sm_90 kernel            rate rounds registers  LOP3   SHF  a round")
    for code in dump(program, "-sass", "-arch", "sm_90").split("Function : ")[1:]:
        name = code.split()[0]
        shape = re.search(r"(leaf|sponge)_kernelILi(\d+)ELi(\d+)E", name)
        if not shape:
            continue
        kind, rate, rounds = shape[1], 8 * int(shape[2]), int(shape[3])
        logic, shifts = len(re.findall(r"\bLOP3\b", code)), len(re.findall(r"\bSHF\b", code))
        # The whole kernel counts, absorbing included: it holds one copy of the permutation.
        per_round = (logic + shifts) / rounds
        loads = re.search(r"(Narrow|Wide|Unaligned)Loads", name)
        aligned = loads is not None and loads[1] != "Unaligned"
        label = f"{loads[1].lower()} loads" if loads else kind
        if loads and "SplitLaneILi64E" not in name:
            label += ", multiplier"
        print(f"{label:<23} {rate:>4} {rounds:>6} {registers[name]:>9} {logic:>5} {shifts:>5} {per_round:>8.1f}")
        checked += aligned
        failed |= aligned and per_round > MOST_PER_ROUND
    print(f"spills, on any architecture: {', '.join(sorted(spills)) or 'none'}")
    return 1 if failed or checked != 9 else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else str(Path(__file__).parents[1] / "build/bin/hopsum")))
