"""Runs the manual's ```console blocks, page by page, and holds their output against what the page shows.

A line that starts with "$ " is a command. In the output shown, "..." stands for anything. A page whose
commands name a bucket gets an empty MinIO.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MARK = "@@next@@"
STORES = ROOT / "tests/helpers/stores.py"


def examples(page: Path) -> list[tuple[str, str]]:
    text = "".join(re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)


def check(page: Path, bin_folder: str) -> int:
    pairs = examples(page)
    # A reader waits for a daemon to start; a script must too.
    wait = "; until grep -qs listening daemon.log; do sleep 0.05; kill -0 $! || break; done; rm daemon.log"
    script = "".join(
        f"{command.removesuffix('&') + '2>daemon.log & :' + wait if command.endswith('&') else command}\necho {MARK}\n"
        for command, _ in pairs
    )
    with (
        tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder,
        tempfile.TemporaryFile("w+") as log,
    ):
        environment = {**os.environ, "PATH": f"{bin_folder}:{os.environ['PATH']}", "XDG_RUNTIME_DIR": folder}
        store = [sys.executable, STORES] if "s3://" in script else []
        shell = subprocess.Popen(
            [*store, "bash", "-c", script],
            cwd=folder,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        shell.wait()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        log.seek(0)
        outputs = log.read().split(MARK + "\n")[:-1]
    failures = 0
    for (command, shown), printed in zip(pairs, outputs, strict=True):
        if not re.fullmatch(".*".join(map(re.escape, shown.strip().split("..."))), printed.strip(), re.DOTALL):
            print(f"{page.name}: $ {command}\n--- shown\n{shown}--- printed\n{printed}")
            failures += 1
    return failures


if __name__ == "__main__":
    pages = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)]
    print(f"{sum(len(examples(page)) for page in pages)} commands on {len(pages)} pages")
    sys.exit(1 if not pages or sum(check(page, sys.argv[1]) for page in pages) else 0)
