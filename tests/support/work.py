"""Counts work and waits for events instead of timing them, so that a busy machine cannot fail a test."""

import signal
import subprocess
import sys
import time


def python_steps(function, *arguments):
    steps = 0

    def count(frame, event, argument):
        nonlocal steps
        steps += 1

    function(*arguments)
    sys.setprofile(count)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return steps


def until(condition):
    deadline = time.monotonic() + 90
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def hears_ctrl_c():
    """For a child process. A shell's background job starts with the signal ignored, and hands that down."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def timeless(rows):
    return [row | {"usage": row["usage"] | {"seconds": 0}} for row in rows]


def start(*words, **options):
    """`agentbench run` in a process of its own, into the folder `run`."""
    command = [sys.executable, "-m", "agentbench", "run", *map(str, words), "--out", "run"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)
