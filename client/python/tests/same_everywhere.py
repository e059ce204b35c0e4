"""One corpus as JSON Lines and as Parquet, and what the program makes of it. Every other way must agree."""

import json
import random
import subprocess
from dataclasses import asdict

import pyarrow as pa
import pyarrow.parquet as pq

SCHEMA = pa.schema({"id": "i8", "title": "string", "text": "string", "score": "f8", "day": "string"})

# The columns, and the other keywords. "tests" stands for the test set's folder.
JOBS = {
    "exact": (["text"], {"against": "tests", "against_columns": ["question", "answer"]}),
    "two columns": (["text", "title"], {"keep_lowest": "day", "save_digests": True}),
    "near": (["text"], {"near": 0.7, "shingle": 3, "keep_highest": "score", "save_digests": True}),
    "near, two columns": (["text", "title"], {"near": 0.8, "against": "tests", "against_columns": ["answer"]}),
    "overlap": (["text"], {"overlap": 13, "against": "tests", "against_columns": ["question", "answer"]}),
    "all": (
        ["text"],
        {"near": 0.8, "overlap": 13, "against": "tests", "against_columns": ["answer"], "keep_highest": "day"},
    ),
}


def write_both(folder, name, rows, schema=None):
    """Under the same name, so that the results differ in nothing but the folder."""
    for kind in "json", "parquet":
        (folder / kind / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / "json" / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    pq.write_table(pa.Table.from_pylist(rows, schema), folder / "parquet" / name, row_group_size=70)


def write_corpus(folder):
    """Pages with copies, edited copies and quoted questions, in words and in Han characters."""
    chance = random.Random(3)

    def page(count):
        if chance.random() < 0.2:
            return [chr(0x4E00 + chance.randrange(3000)) for _ in range(2 * count)]
        return [f"Wörd{chance.randrange(5000)} " for _ in range(count)]

    tests = [{"question": page(chance.choice([4, 10, 20])), "answer": page(60)} for _ in range(20)]
    pages = [page(60)]
    while len(pages) < 600:
        test, earlier, kind = chance.choice(tests), chance.choice(pages), chance.randrange(40)
        edited = [word if chance.random() > 0.02 else "edit " for word in earlier]
        special = [test["question"], test["answer"], [*test["answer"], " more"], page(20) + test["question"]]
        pages.append([*special, *[earlier] * 4, *[edited] * 6, []][kind] if kind < 15 else page(60))
    rows = [
        {
            "id": number,
            "title": chance.choice([None, "A title"]),
            "text": None if number % 50 == 49 else "".join(words),
            "score": chance.choice([None, float("nan"), float("inf"), -1.5, 0.1, 0.1, 1e300]),
            "day": chance.choice([None, "2024-05-17", "2024-05-17T01:00+02:00", "1999-12-31"]),
        }
        for number, words in enumerate(pages)
    ]
    for name, part in ("0", rows[:250]), ("1/empty", []), ("1/é", rows[250:400]), ("2", rows[400:]):
        write_both(folder, f"corpus/{name}", part, SCHEMA)
    for name, part in ("a", tests[:12]), ("b", tests[12:]):
        write_both(folder, f"tests/{name}", [{key: "".join(words) for key, words in test.items()} for test in part])


def _without_formats(text, folder):
    return text.replace(f"{folder}/json/", "").replace(f"{folder}/parquet/", "")


def _outcome(folder, out, counts):
    def ids(path):
        if path.read_bytes().startswith(b"PAR1"):
            return pq.read_table(path)["id"].to_pylist()
        return [json.loads(line)["id"] for line in path.read_text().splitlines()]

    saved = out / "saved"
    return {
        "kept": {str(path.relative_to(out)): ids(path) for path in (out / "clean").rglob("*") if path.is_file()},
        "removed": _without_formats((out / "removed").read_text(), folder).splitlines(),
        "saved": saved.exists() and saved.read_bytes(),
        "counts": json.loads(_without_formats(json.dumps(counts), folder)),
    }


COUNTS = "repeats", "keyless", "known", "near", "overlapping"


def by_the_program(folder, job):
    columns, options = JOBS[job]
    (out := folder / f"{job}, by the program").mkdir()
    words = ["hopsum-dedup", "find", "--records", folder / "json/corpus", "-q", "--json"]
    given = {"field": columns, "output_dir": out / "clean", "removed": out / "removed", **options}
    given |= {"against": folder / "json/tests"} if "against" in options else {}
    given |= {"save_digests": out / "saved"} if "save_digests" in options else {}
    for name, values in given.items():
        flag = "--" + name.replace("columns", "field").replace("_", "-")
        words += [f"{flag}={value}" for value in (values if isinstance(values, list) else [values])]
    totals = json.loads(subprocess.check_output(words))
    tests = {each["path"]: [each["records"], each["found"], each["too_short"]] for each in totals.get("test_files", ())}
    return _outcome(folder, out, {name: totals.get(name, 0) for name in COUNTS} | {"test_files": tests})


def by(deduplicate, folder, job, corpus_format, test_format):
    columns, options = JOBS[job]
    (out := folder / f"{job}, by {deduplicate.__name__}, {corpus_format} against {test_format}").mkdir()
    options = options | ({"against": folder / test_format / "tests"} if "against" in options else {})
    options |= {"save_digests": out / "saved"} if "save_digests" in options else {}
    counts = deduplicate(folder / corpus_format / "corpus", out / "clean", columns, removed=out / "removed", **options)
    return _outcome(folder, out, {name: asdict(counts)[name] for name in (*COUNTS, "test_files")})
