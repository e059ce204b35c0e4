"""Times the deduplication of a corpus, each figure against a peer or a limit in the same run.

usage: ./dev exec python bench/corpus.py [--duckdb PYTHON] [--scratch FOLDER] [WORKLOAD...]
It needs about 8 GB in the scratch folder, which should be a tmpfs, and 6 GB in the temporary folder.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from workloads import output, peak_mib

SHARDS = 16
CORES = len(os.sched_getaffinity(0))
QUERY = """
import duckdb, sys
rows = f"read_json('{sys.argv[1]}/*.jsonl', format='newline_delimited')"
firsts = f"select min(id) from {rows} group by md5_number(text)"
duckdb.sql(f"set threads={sys.argv[3]}")
duckdb.sql(f"copy (select * from {rows} where id in ({firsts})) to '{sys.argv[2]}' (format json)")
"""


@dataclass
class Setting:
    scratch: Path
    size: int
    lines: int
    runs: int
    duckdb: str


def texts() -> Iterator[str]:
    """About 1.4 KB of words each, in paragraphs, which zstd shrinks as it does prose. A tenth are repeats."""
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlucmfwypgé", k=chance.randint(2, 9))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    sentences = [" ".join(chance.choices(words, cum_weights=weights, k=14)) + "." for _ in range(400_000)]
    earlier: list[str] = []
    while True:
        if earlier and chance.random() < 0.1:
            yield chance.choice(earlier)
            continue
        yield (text := "\n".join(" ".join(chance.choices(sentences, k=3)) for _ in range(chance.randint(2, 7))))
        if chance.random() < 0.1:
            earlier.append(text)


def corpus(setting: Setting) -> Path:
    folder = setting.scratch / "plain"
    if not folder.exists():
        folder.mkdir()
        rows = enumerate(texts())
        for shard in range(SHARDS):
            with (folder / f"{shard:02}.jsonl").open("wb") as file:
                while file.tell() < setting.size // SHARDS:
                    number, text = next(rows)
                    row = {"id": number, "text": text, "meta": {"url": f"page/{number}", "score": number % 97 / 97}}
                    file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")
    return folder


def least_seconds(setting: Setting, *commands: str) -> list[float]:
    """Runs the commands in turns, and gives each one's best time. Command n writes into the empty folder out/n."""
    best = [float("inf")] * len(commands)
    for _ in range(setting.runs):
        for index, command in enumerate(commands):
            out = setting.scratch / "out" / str(index)
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir(parents=True)
            start = time.perf_counter()
            subprocess.run(command, shell=True, check=True, cwd=out, stdout=subprocess.DEVNULL)
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def ids(*paths: Path) -> list[int]:
    found = []
    for path in paths:
        with path.open("rb") as file:
            found += [int(line[6 : line.index(b",")]) for line in file]
    return found


def by_field(setting: Setting) -> None:
    if subprocess.run([setting.duckdb, "-c", "import duckdb"], capture_output=True, check=False).returncode != 0:
        print("by a field: not measured, no DuckDB")
        return
    plain, out = corpus(setting), setting.scratch / "out"
    (setting.scratch / "query.py").write_text(QUERY)
    ours = f"hopsum-dedup find --records --field text {plain}"
    one, shards, theirs = least_seconds(
        setting,
        f"{ours} -o all.jsonl",
        f"{ours} --output-dir .",
        f"{setting.duckdb} {setting.scratch}/query.py {plain} all.jsonl {CORES}",
    )
    if not ids(out / "0/all.jsonl") == ids(*sorted(out.glob("1/*"))) == sorted(ids(out / "2/all.jsonl")):
        raise SystemExit("hopsum-dedup and DuckDB keep different records")
    for what, seconds in ("one file", one), ("shards", shards):
        print(f"by a field into {what}, against DuckDB: {theirs / seconds:.2f}x ({seconds:.2f} s, {theirs:.2f} s)")


def zstd_shards(setting: Setting) -> None:
    plain, packed = corpus(setting), setting.scratch / "zstd"
    packed.mkdir(exist_ok=True)
    output(f"zstd -qf -T0 {plain}/* --output-dir-flat {packed}")
    ours, limit = least_seconds(
        setting,
        f"hopsum-dedup find --records --field text {packed} --output-dir .",
        f"ls {packed} | xargs -P {CORES} -I % sh -c 'zstd -dc {packed}/% | zstd -q --single-thread -o %'",
    )
    print(f"zstd shards, against zstd -d | zstd: {limit / ours:.2f}x ({ours:.2f} s, {limit:.2f} s)")


def many_lines(setting: Setting) -> None:
    counts, commands = (setting.lines // 10, setting.lines), []
    for count in counts:
        path = setting.scratch / f"{count}.txt"
        output(f"(seq {count * 9 // 10}; seq 1 9 {count * 9 // 10}) >{path}")
        commands.append(f"hopsum-dedup find --lines --memory 512M {path}")
    few, many = least_seconds(setting, *(f"{command} -o kept" for command in commands))
    output(f"seq {setting.lines * 9 // 10} | cmp - {setting.scratch}/out/1/kept")
    peak = peak_mib(f"{commands[1]} -o {setting.scratch}/out/1/again")
    print(f"{counts[1]} lines in 512M: {many / few:.1f}x the time of {counts[0]} ({many:.1f} s), {peak:.0f} MiB")


WORKLOADS = {"field": by_field, "zstd": zstd_shards, "lines": many_lines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--duckdb", default=sys.executable, help="a Python that has DuckDB")
    parser.add_argument("--scratch", default="/dev/shm", help="where the data goes")
    parser.add_argument("--size", type=int, default=2 * 10**9, help="of the corpus, in bytes")
    parser.add_argument("--lines", type=int, default=10**8)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    os.environ["PATH"] = f"{Path(__file__).resolve().parents[1]}/build/bin:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        setting = Setting(Path(scratch), arguments.size, arguments.lines, arguments.runs, arguments.duckdb)
        for name in arguments.workloads or WORKLOADS:
            WORKLOADS[name](setting)
            shutil.rmtree(setting.scratch / "out", ignore_errors=True)


if __name__ == "__main__":
    main()
