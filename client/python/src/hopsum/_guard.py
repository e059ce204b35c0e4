"""usage: _guard.py PARENT_PID FOLDER COMMAND...

Runs a private daemon until the parent is gone or sends SIGTERM, and then removes the daemon's folder.

The parent cannot use PR_SET_PDEATHSIG itself: that fires when the starting thread ends, needs code between fork and
exec in a process full of gRPC's threads, and would leave the folder behind.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys

PR_SET_PDEATHSIG = 1
STOP_SECONDS = 5


def run(parent: int, command: list[str]) -> None:
    events = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, events)
    guard = os.getpid()

    def die_with_guard() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, events)
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != guard:
            os._exit(1)

    daemon = subprocess.Popen(command, preexec_fn=die_with_guard)
    while os.getppid() == parent and daemon.poll() is None:
        event = signal.sigtimedwait(events, 0.25)
        if event and event.si_signo != signal.SIGCHLD:
            break
    daemon.terminate()
    try:
        daemon.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        daemon.kill()


if __name__ == "__main__":
    try:
        run(int(sys.argv[1]), sys.argv[3:])
    except OSError as error:
        sys.exit(str(error))
    finally:
        shutil.rmtree(sys.argv[2], ignore_errors=True)
