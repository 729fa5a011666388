"""A run under a seeded mix of faults, each set off when the server has answered so many requests."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass

from tests.support.data import funbench
from tests.support.server import Raw, Server, by_content
from tests.support.work import start, timeless

FAULTS = ("kill", "sigterm", "rate limit", "restart", "vanishing folder", "full disk")
SPELL_SECONDS = 1.0
EXIT_STATUSES = (0, 1, 143, -signal.SIGKILL)


@dataclass
class Soaked:
    rows: list
    unbroken: list
    faults: Counter
    commands: int


class Weather:
    """The server's side of the soak."""

    def __init__(self, folder, schedule):
        self.folder, self.schedule = folder, schedule
        self.answered, self.limited_until, self.faults = 0, 0.0, Counter()
        self.process, self.spell, self.lock = None, None, threading.Lock()
        self.serve(0)

    def serve(self, port):
        self.server = Server(port)
        self.server.reply = self.reply

    def reply(self, body):
        with self.lock:
            self.server.requests.clear()
            if time.monotonic() < self.limited_until:
                return Raw(429, "slow down")
            self.answered += 1
            is_calm = not (self.spell and self.spell.is_alive())
            if is_calm and self.schedule and self.answered >= self.schedule[0][0]:
                self.spell = threading.Thread(target=self.cause, args=(self.schedule.pop(0)[1], self.process))
                self.spell.start()
        return by_content(body)

    def cause(self, fault, process):
        self.faults[fault] += 1
        if fault == "rate limit":
            self.limited_until = time.monotonic() + SPELL_SECONDS
        elif fault == "restart":
            self.server.stop()
            time.sleep(SPELL_SECONDS)
            self.serve(self.server.server_port)
        elif fault == "vanishing folder":
            (self.folder / "images").rename(self.folder / "away")
            time.sleep(SPELL_SECONDS)
            (self.folder / "away").rename(self.folder / "images")
        else:
            if fault == "full disk":
                # From here on no file of the process can grow, as on a full disk.
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, 1))
            else:
                process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
            process.wait()


def soak(folder, cases, faults, seed):
    rng = random.Random(seed)
    kinds = [FAULTS[number % len(FAULTS)] for number in range(faults)]
    rng.shuffle(kinds)
    weather = Weather(folder, [])
    flags = ["--graph", "single_shot", "--no-cache", "--concurrency", 4, *funbench(folder, cases // 2)]
    flags += weather.server.flags

    def command(cwd):
        weather.process = start(*flags, cwd=cwd, env={**os.environ, "AGENTBENCH_CACHE": str(folder / "cache")})
        said = weather.process.communicate()[1]
        assert "Traceback" not in said and weather.process.returncode in EXIT_STATUSES, said
        if weather.spell:
            weather.spell.join()
        return weather.process.returncode

    def rows(cwd):
        text = subprocess.check_output([sys.executable, "-m", "agentbench", "export", "run"], cwd=cwd, text=True)
        return timeless(map(json.loads, text.splitlines()))

    (folder / "calm").mkdir()
    assert command(folder / "calm") == 0
    weather.answered = 0
    weather.schedule = list(zip(sorted(rng.sample(range(1, cases * 3 // 4), faults)), kinds, strict=True))
    commands = 1
    while command(folder):
        commands += 1
        assert commands <= faults + 1, "a command failed with no fault to explain it"
    weather.server.stop()
    return Soaked(rows(folder), rows(folder / "calm"), weather.faults, commands)
