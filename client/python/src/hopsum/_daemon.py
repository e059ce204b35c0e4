"""A private hopsumd, on a socket in a folder of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self, TypedDict, Unpack

from hopsum._buffers import refuse_lone_item
from hopsum._endpoint import MAX_SOCKET_PATH
from hopsum._errors import DaemonStartError
from hopsum._launch import PROGRAMS
from hopsum._types import AnyPath, check_names

_GUARD = str(Path(__file__).with_name("_guard.py"))
_START_SECONDS = 60


class DaemonOptions(TypedDict, total=False):
    roots: Sequence[AnyPath]
    backend: Literal["auto", "cpu", "gpu"]
    threads: int
    memory: int | str
    executable: AnyPath


class Daemon:
    """Runs until it is closed or collected, or until this process ends in any way. Other processes may connect."""

    def __init__(self, **options: Unpack[DaemonOptions]) -> None:
        check_names(options, DaemonOptions)
        command = [_find(options.get("executable") or _bundled_or_on_path()), *_arguments(options)]
        folder = tempfile.mkdtemp(prefix="hopsum-", dir=_socket_parent())
        self.address = f"unix:{folder}/socket"
        with open(f"{folder}/log", "ab") as log, open(f"{folder}/log", "rb") as log_reader:
            self._guard = subprocess.Popen(
                [sys.executable, "-I", "-S", _GUARD, str(os.getpid()), folder]
                + [*command, f"--listen={self.address}", "--grace=0"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Settings that are meant for the machine's own daemon, such as its ports and token, do not apply.
                env={name: value for name, value in os.environ.items() if not name.startswith("HOPSUMD_")},
                # Ctrl-C in a shell or a notebook interrupts a call, and must not take the daemon with it.
                start_new_session=True,
            )
            self._stop = weakref.finalize(self, _stop, self._guard, folder, os.getpid())
            try:
                self._await_listening(log_reader.fileno())
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop()

    def is_running(self) -> bool:
        return self._guard.poll() is None

    def _await_listening(self, log: int) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while True:
            running = self.is_running()
            text = os.pread(log, 1 << 16, 0).decode(errors="replace")
            if not running:
                raise DaemonStartError(f"hopsumd did not start: {_reason(text)}")
            if '"event":"listening"' in text:
                return
            if time.monotonic() > deadline:
                raise DaemonStartError(f"hopsumd did not listen within {_START_SECONDS} seconds: {_reason(text)}")
            time.sleep(0.005)


def _bundled_or_on_path() -> AnyPath:
    bundled = os.path.join(PROGRAMS, "hopsumd")
    return bundled if os.path.exists(bundled) else "hopsumd"


def _find(executable: AnyPath) -> str:
    name = os.fsdecode(executable)
    if found := shutil.which(name):
        return found
    raise DaemonStartError(f"found no program {name!r}; put hopsumd's folder on PATH, or give executable=")


def _arguments(options: DaemonOptions) -> list[str]:
    roots = options.get("roots", ())
    refuse_lone_item(roots, "roots")
    flags = {"backend": options.get("backend"), "num-threads": options.get("threads"), "memory": options.get("memory")}
    arguments = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    return arguments + [f"--root={os.fsdecode(root)}" for root in roots]


def _socket_parent() -> str:
    # Batch schedulers and test runners set TMPDIR to paths that no socket's name can hold.
    parent = tempfile.gettempdir()
    fits = len(os.fsencode(f"{parent}/hopsum-12345678/socket")) <= MAX_SOCKET_PATH
    return parent if fits and re.fullmatch(r"[\w./-]+", parent, re.ASCII) else "/tmp"


def _reason(log: str) -> str:
    for line in log.splitlines():
        if '"event":"cannot_start"' in line:
            return str(json.loads(line)["message"])
    return log.strip().removeprefix("hopsumd: ") or "it said nothing"


def _stop(guard: "subprocess.Popen[bytes]", folder: str, owner: int) -> None:
    if os.getpid() != owner:  # a forked child is exiting, and the daemon is still its parent's
        return
    guard.terminate()
    guard.wait()
    shutil.rmtree(folder, ignore_errors=True)
