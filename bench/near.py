"""Times the search for near-duplicates and for overlap, each figure against a peer or a limit in the same run.

usage: ./dev exec python bench/near.py [--peers PYTHON] [--text FOLDER] [WORKLOAD...]
It needs hopsum-dedup and hopsum-micro, and about 3 GB in the scratch folder, which should be a tmpfs.
The peers are from: pip install daft 'datatrove[processing]' orjson spacy
"""

import argparse
import gzip
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from workloads import output, use_built_programs

FIND = "hopsum-dedup find -q --records --field text"
ONE_CORE = f"taskset -c {min(os.sched_getaffinity(0))}"

# With the texts in memory, its quickest hash function, and as many hashes as hopsum takes for 0.8.
DAFT = """
import sys, time, daft
rows = daft.read_json(sys.argv[1]).select("text").collect().into_batches(2048).collect()
def once():
    start = time.perf_counter()
    rows.select(daft.functions.minhash(rows["text"], num_hashes=96, ngram_size=5, hash_function="xxhash")).collect()
    return time.perf_counter() - start
print(min(once() for _ in range(3)))
"""

# Its four stages with their defaults, once the imports are done.
DATATROVE = """
import sys, time, spacy
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
stages = [
    (1, [JsonlReader(sys.argv[1]), minhash.MinhashDedupSignature("signatures")]),
    (14, [minhash.MinhashDedupBuckets("signatures", "buckets")]),
    (1, [minhash.MinhashDedupCluster("buckets", "remove")]),
    (1, [JsonlReader(sys.argv[1]), minhash.MinhashDedupFilter("remove"), JsonlWriter("theirs", compression=None)]),
]
start = time.perf_counter()
for tasks, pipeline in stages:
    LocalPipelineExecutor(pipeline, tasks=tasks, workers=1).run()
print(time.perf_counter() - start)
"""

# In a small process of its own, since a child's peak starts at its parent's size.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1], shell=True, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def seconds_and_mib(command: str) -> list[float]:
    return [float(word) for word in output(shlex.join([sys.executable, "-c", MEASURE, command])).split()[-2:]]


def write_records(path: Path, texts: Iterable[str], size: int = sys.maxsize) -> Path:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        for number, text in enumerate(texts):
            size -= file.write(json.dumps({"id": str(number), "text": text}, ensure_ascii=False).encode() + b"\n")
            if size <= 0:
                break
    return path


@dataclass
class Setting:
    scratch: Path
    text: Path
    peers: str
    size: int
    sample: int
    pages: int

    @cached_property
    def real_texts(self) -> list[str]:
        """The distinct sections of the text files, of about 2 KB each. Versions of one file are neighbours."""
        texts: dict[str, None] = {}
        for path in sorted(self.text.rglob("*"), key=lambda path: (path.name, path)):
            if path.is_file() and Path(path.name.removesuffix(".gz")).suffix in ("", ".txt", ".rst", ".md", ".pod"):
                data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
                text = data.decode(errors="ignore").replace("\0", "")
                texts.update(dict.fromkeys(re.findall(r"(?s).{1500,}?\n\n|.+", text)))
        return list(texts)

    @cached_property
    def real_lines(self) -> list[str]:
        return sorted({line.strip() for text in self.real_texts for line in text.splitlines() if line.count(" ") > 7})

    def made_texts(self, lines: int) -> Iterator[str]:
        """Real lines in a random order. A tenth of the texts are an earlier one with a word changed."""
        chance, earlier = random.Random(1), []
        while True:
            text = "\n".join(chance.choices(self.real_lines, k=chance.randint(lines // 2, lines * 3 // 2)))
            if chance.random() < 0.2:
                earlier.append(text)
            yield text
            if earlier and chance.random() < 1 / 9:
                yield chance.choice(earlier).replace(" ", f" w{chance.randrange(10**6)}", 1)

    @cached_property
    def corpus(self) -> Path:
        return write_records(self.scratch / "corpus.jsonl", self.made_texts(30), self.size)

    def peer_seconds(self, name: str, script: str, data: Path, prefix: str = "") -> float | None:
        if subprocess.run([self.peers, "-c", f"import {name}"], capture_output=True, check=False).returncode != 0:
            print(f"against {name}: not measured, since it is not installed")
            return None
        quiet = "DAFT_ANALYTICS_ENABLED=0 DO_NOT_TRACK=1"
        return float(output(f"{quiet} {prefix} {self.peers} -c {shlex.quote(script)} {data}").split()[-1])


def job_seconds(*commands: str) -> list[float]:
    """The best of three turns, as for Daft. Each writes the file `kept`."""
    best = [float("inf")] * len(commands)
    for index, command in [*enumerate(commands)] * 3:
        Path("kept").unlink(missing_ok=True)
        best[index] = min(best[index], seconds_and_mib(f"{command} -o kept")[0])
    return best


def signatures(setting: Setting) -> None:
    size = Path("texts").write_bytes("\0".join(setting.real_texts).encode())
    micro = "hopsum-micro --benchmark_filter=signatures --benchmark_min_time=1x --benchmark_format=json"
    runs = json.loads(output(f"HOPSUM_TEXTS=texts {micro} --benchmark_repetitions=15"))["benchmarks"][:15]
    ours = min(run["real_time"] for run in runs) / 1e9
    print(f"signatures of {size / 1e6:.0f} MB of real text, on one core: {size / ours / 1e6:.0f} MB/s")
    if theirs := setting.peer_seconds("daft", DAFT, write_records(Path("real.jsonl"), setting.real_texts), ONE_CORE):
        print(f"against Daft: {theirs / ours:.1f}x ({size / theirs / 1e6:.0f} MB/s)")


def whole_job(setting: Setting) -> None:
    (ours,) = job_seconds(f"{FIND} {setting.corpus} --near 0.8")
    print(f"the whole job, on all cores: {setting.size / ours / 1e6:.0f} MB/s ({ours:.2f} s)")
    if theirs := setting.peer_seconds("daft", DAFT, setting.corpus):
        print(f"against Daft's signatures alone: {theirs / ours:.1f}x ({theirs:.2f} s)")


def overlap(setting: Setting) -> None:
    chance = random.Random(2)
    words = " ".join(chance.choices(setting.real_lines, k=50_000)).split()
    tests = [" ".join(chance.choices(words, k=chance.randint(10, 60))) for _ in range(99_000)]
    tests += [" ".join(text.split()[:35]) for text in islice(setting.made_texts(30), 1000)]
    find = f"{FIND} {setting.corpus}"
    against = f"{find} --against {write_records(Path('tests.jsonl'), tests)} --overlap 13"
    exact, ours = job_seconds(find, against)
    print(
        f"overlap with 100,000 test records, against exact repeats: {exact / ours:.2f}x ({ours:.2f} s, {exact:.2f} s)"
    )
    print(output(against), end="")


def shingles(text: str) -> frozenset[object]:
    """The rule for words, but with only the commonest scripts that have no spaces."""
    text = unicodedata.normalize("NFC", text).casefold()

    def spaced(character: str) -> str:
        kind = unicodedata.category(character)
        if kind[0] in "LMN":
            return f" {character} " if re.match("[\u0e00-\u0eff\u3005-\u30ff\u3400-\u9fff]", character) else character
        return f" {character} " if kind in ("Sm", "Sc") else " "

    table = {ord(character): spaced(character) for character in set(text)}
    parts = re.split(r"((?<=\d)[-*/%]|[-*/%](?=\d))", text)
    words = " ".join(part if index % 2 else part.translate(table) for index, part in enumerate(parts)).split()
    return frozenset(zip(*(words[first:] for first in range(5)), strict=False)) or frozenset([" ".join(text.split())])


def similarities(texts: list[str]) -> list[dict[int, float]]:
    """Of each text to every other that shares a shingle with it."""
    sets, holders = [shingles(text) for text in texts], defaultdict(list)
    for number, each in enumerate(sets):
        for shingle in each:
            holders[shingle].append(number)
    shared = (Counter(other for shingle in each for other in holders[shingle]) for each in sets)
    return [
        {other: count / (len(sets[one]) + len(sets[other]) - count) for other, count in counts.items() if other != one}
        for one, counts in enumerate(shared)
    ]


def print_quality(name: str, result: Path, similar: list[dict[int, float]]) -> None:
    kept = {int(json.loads(line)["id"]) for line in result.read_bytes().splitlines()}
    nearest = [
        max((value for other, value in similar[one].items() if other in kept), default=0)
        for one in set(range(len(similar))) - kept
    ]
    pairs = [{one, other} for one, each in enumerate(similar) for other in each if other < one and each[other] >= 0.8]
    precision = [sum(value >= least for value in nearest) / max(len(nearest), 1) for least in (0.8, 0.7, 0.5)]
    recall = sum(not pair <= kept for pair in pairs) / max(len(pairs), 1)
    print(
        f"{name} drops {len(nearest)} of {len(similar)}; precision at 0.8, 0.7 and 0.5:",
        *(f"{share:.1%}" for share in precision),
        f"; recall of {len(pairs)} pairs at 0.8: {recall:.1%}",
    )


def quality(setting: Setting) -> None:
    # From the middle, since the first files by name are seldom typical.
    sample = write_records(Path("sample/0.jsonl"), setting.real_texts[len(setting.real_texts) // 2 :], setting.sample)
    similar = similarities([json.loads(line)["text"] for line in sample.read_bytes().splitlines()])
    (ours,) = job_seconds(f"{ONE_CORE} {FIND} {sample} --near 0.8")
    print_quality("hopsum", Path("kept"), similar)
    if theirs := setting.peer_seconds("datatrove", DATATROVE, sample.parent, ONE_CORE):
        print_quality("datatrove", Path("theirs/00000.jsonl"), similar)
        print(f"the whole job on one core, against datatrove: {theirs / ours:.0f}x ({ours:.3f} s, {theirs:.1f} s)")


def scaling(setting: Setting) -> None:
    chance = random.Random(3)
    page = [f"{word}{number}" for number, word in enumerate(chance.choices(["page", "of", "a", "site"], k=120))]
    spots = [(" ".join(page[:spot]), " ".join(page[spot + 1 :])) for spot in range(len(page))]
    template = " ".join(page)
    corpora = {
        "ordinary records": setting.made_texts(8),
        "copies of one page": (f" w{number} ".join(chance.choice(spots)) for number in range(setting.pages)),
        "pages of one template": (f"{template} {chance.randbytes(80).hex(' ', 4)}" for _ in range(setting.pages)),
    }
    for name, texts in corpora.items():
        write_records(Path("many"), islice(texts, setting.pages))
        output(f"head -n {setting.pages // 10} many >few")
        find = f"{FIND} --near 0.8 --memory 512M --json"
        (few,) = job_seconds(f"{find} few")
        many, peak = seconds_and_mib(f"{find} many -o all >totals")
        totals = json.loads(Path("totals").read_text())
        print(
            f"{setting.pages} {name} in 512M: {many / few:.1f}x the time of a tenth ({many:.1f} s), {peak:.0f} MiB;",
            f"{totals['repeats']} dropped, {totals['crowded']} crowded",
        )
        Path("all").unlink()


def long_record(setting: Setting) -> None:
    text = "\n".join(random.Random(4).choices(setting.real_lines, k=2_000_000))[: 10**8]
    write_records(Path("long"), [text, f"{text} and more"])
    taken, peak = seconds_and_mib(f"{FIND} long --near 0.8 --removed removed")
    dropped = len(Path("removed").read_text().splitlines())
    print(f"two records of 100 MB: {taken:.1f} s, {peak:.0f} MiB; {dropped} dropped")


WORKLOADS = {
    "signatures": signatures,
    "job": whole_job,
    "overlap": overlap,
    "quality": quality,
    "scaling": scaling,
    "long": long_record,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has Daft and datatrove")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/doc"), help="a folder with real text files")
    parser.add_argument("--scratch", default="/dev/shm", help="where the data goes")
    parser.add_argument("--size", type=int, default=6 * 10**8, help="of the corpus, in bytes")
    parser.add_argument("--sample", type=int, default=10**7, help="the bytes of real text that datatrove gets")
    parser.add_argument("--pages", type=int, default=10**6, help="of each corpus under --memory")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    use_built_programs()
    peers = os.path.abspath(shutil.which(arguments.peers) or arguments.peers)
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        sizes = arguments.size, arguments.sample, arguments.pages
        setting = Setting(Path(scratch).resolve(), arguments.text.resolve(), peers, *sizes)
        for name in arguments.workloads or WORKLOADS:
            with tempfile.TemporaryDirectory(dir=setting.scratch) as folder:
                os.chdir(folder)
                WORKLOADS[name](setting)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
