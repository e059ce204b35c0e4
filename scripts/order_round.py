"""Searches for faster orders of the AVX-512 round's steps on this processor, and writes them into the source.

It goes on from the orders in use, so each run can add to the last. Run it on an idle machine, with ./dev exec.
"""

import argparse
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ORDERS = ROOT / "host/core/include/core/avx512/orders.h"
ARRAYS = {8: "kOrderForEight", 1: "kOrderForOne"}


def search(states: int, seconds: float, seed: int) -> list[str]:
    command = [str(ROOT / "build/bin/hopsum-order-round"), str(states), str(seconds), str(seed)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="for each order")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    subprocess.run([ROOT / "dev", "build", "hopsum-order-round"], check=True)
    for states, array in ARRAYS.items():
        print(array, flush=True)
        steps = ", ".join(search(states, arguments.seconds, arguments.seed))
        ORDERS.write_text(re.sub(rf"(?<={array}\[\] = \{{)[^}}]*", steps, ORDERS.read_text()))
        subprocess.run(["clang-format", "-i", ORDERS], check=True)


if __name__ == "__main__":
    main()
