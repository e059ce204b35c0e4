"""Starts the programs that a wheel holds, for the commands that it installs."""

import os
import sys

PROGRAMS = os.path.join(os.path.dirname(__file__), "_programs", "bin")


def launch(name: str) -> None:
    import signal

    # Python ignores these, and a program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(PROGRAMS, name), [name, *sys.argv[1:]])
