"""Times the deduplication of a corpus, each figure against a peer or a limit in the same run.

usage: ./dev exec scripts/python-env python bench/corpus.py [--peers PYTHON] [--scratch FOLDER] [WORKLOAD...]
It needs about 10 GB in the scratch folder, which should be a tmpfs, and 6 GB in the temporary folder.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from workloads import output, peak_mib, use_built_programs

SHARDS = 16
CORES = len(os.sched_getaffinity(0))
# Each takes the folder of shards and the output, and then the codec if they are Parquet.
DUCKDB = f"""
import duckdb, sys
folder, out, *codec = sys.argv[1:]
rows = f"read_parquet('{{folder}}/*')" if codec else f"read_json('{{folder}}/*.jsonl', format='newline_delimited')"
form = f"parquet, compression {{codec[0]}}" if codec else "json"
firsts = f"select min(id) from {{rows}} group by md5_number(text)"
duckdb.sql("set threads={CORES}")
duckdb.sql(f"copy (select * from {{rows}} where id in ({{firsts}})) to '{{out}}' (format {{form}})")
"""
POLARS = """
import polars, sys
rows = polars.scan_parquet(f"{sys.argv[1]}/*").unique("text", keep="first", maintain_order=True)
rows.sink_parquet(sys.argv[2], compression=sys.argv[3])
"""


@dataclass
class Setting:
    scratch: Path
    size: int
    lines: int
    runs: int
    peers: str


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


def parquet_corpus(setting: Setting, codec: str) -> Path:
    """As pyarrow writes it by default."""
    import pyarrow.json
    import pyarrow.parquet

    folder = setting.scratch / f"{codec}-parquet"
    if not folder.exists():
        folder.mkdir()
        for shard in corpus(setting).iterdir():
            options: Any = {"compression": codec}
            pyarrow.parquet.write_table(pyarrow.json.read_json(shard), folder / f"{shard.stem}.parquet", **options)
    return folder


def in_python(source: Path, **options: object) -> str:
    script = f"import hopsum; hopsum.deduplicate('{source}', '.', 'text', **{options})"
    return shlex.join([sys.executable, "-c", script])


def has_peers(setting: Setting, modules: str) -> bool:
    if lacks := subprocess.run([setting.peers, "-c", f"import {modules}"], capture_output=True, check=False).returncode:
        print(f"not measured: {setting.peers} cannot import {modules}")
    return not lacks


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


def parquet_ids(folder: Path) -> list[int]:
    import pyarrow.parquet

    return sorted(pyarrow.parquet.read_table(folder, columns=["id"]).to_pydict()["id"])


def by_field(setting: Setting) -> None:
    if not has_peers(setting, "duckdb"):
        return
    plain, out = corpus(setting), setting.scratch / "out"
    ours = f"hopsum-dedup find --records --field text {plain}"
    one, shards, theirs = least_seconds(
        setting,
        f"{ours} -o all.jsonl",
        f"{ours} --output-dir .",
        shlex.join([setting.peers, "-c", DUCKDB, str(plain), "all.jsonl"]),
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


def parquet(setting: Setting) -> None:
    if not has_peers(setting, "duckdb, polars"):
        return
    for codec in "zstd", "snappy":
        source = parquet_corpus(setting, codec)
        peers = (shlex.join([setting.peers, "-c", peer, str(source), "all", codec]) for peer in (POLARS, DUCKDB))
        ours, polars, duckdb = least_seconds(setting, in_python(source), *peers)
        if len({tuple(parquet_ids(folder)) for folder in setting.scratch.glob("out/*")}) > 1:
            raise SystemExit("hopsum, Polars and DuckDB keep different rows")
        print(f"Parquet in {codec}, against Polars: {polars / ours:.2f}x ({ours:.2f} s, {polars:.2f} s)")
        print(f"Parquet in {codec}, against DuckDB: {duckdb / ours:.2f}x ({ours:.2f} s, {duckdb:.2f} s)", flush=True)


def python_and_program(setting: Setting) -> None:
    plain, packed, tests = corpus(setting), parquet_corpus(setting, "zstd"), setting.scratch / "tests.jsonl"
    with tests.open("w") as file:  # one in a hundred is from the corpus
        for number, text in enumerate(islice(texts(), 100_000)):
            words = text.split()[:25] if number % 100 == 0 else text.split()[25:0:-1]
            print(json.dumps({"text": " ".join(words)}), file=file)
    jobs: list[dict[str, object]] = [{}, {"near": 0.8}, {"overlap": 13, "against": str(tests)}]
    for options in jobs:
        flags = " ".join(f"--{name} {value}" for name, value in options.items())
        program, as_json, as_parquet = least_seconds(
            setting,
            f"hopsum-dedup find --records --field text {plain} --output-dir . {flags}",
            in_python(plain, **options),
            in_python(packed, **options),
        )
        kept = [ids(*sorted(setting.scratch.glob(f"out/{number}/*"))) for number in range(2)]
        if not kept[0] == kept[1] == parquet_ids(setting.scratch / "out/2"):
            raise SystemExit("the program and Python keep different records")
        times = f"the program {program:.2f} s; Python {as_json:.2f} s, or {as_parquet:.2f} s for Parquet in zstd"
        print(f"{next(iter(options), 'exact')}: {times}", flush=True)


WORKLOADS = {
    "field": by_field,
    "zstd": zstd_shards,
    "lines": many_lines,
    "parquet": parquet,
    "python": python_and_program,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--peers", "--duckdb", default=sys.executable, help="a Python that has DuckDB and Polars")
    parser.add_argument("--scratch", default="/dev/shm", help="where the data goes")
    parser.add_argument("--size", type=int, default=2 * 10**9, help="of the corpus, in bytes")
    parser.add_argument("--lines", type=int, default=10**8)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    use_built_programs()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        setting = Setting(Path(scratch), arguments.size, arguments.lines, arguments.runs, arguments.peers)
        for name in arguments.workloads or WORKLOADS:
            WORKLOADS[name](setting)
            shutil.rmtree(setting.scratch / "out", ignore_errors=True)


if __name__ == "__main__":
    main()
