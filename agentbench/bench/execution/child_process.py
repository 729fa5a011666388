"""The process that runs a user's code, as its parent sees it: messages both ways, and how it ended."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Listener
from typing import Any

# How often a wait for a message looks whether the process is still there.
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Crash:
    """`may_pass`: a new process may fare better. `is_outage`: the cause lies outside the graph.

    `is_reported`: the process still told what it had spent.
    """

    cause: str
    may_pass: bool = False
    is_outage: bool = False
    is_reported: bool = False


class ChildProcess:
    def __init__(self) -> None:
        key = os.urandom(32)
        self._listener = Listener(authkey=key)
        command = [sys.executable, "-P", "-m", "agentbench.bench.execution.subprocess_child"]
        # In a session of its own, so that killing it takes along whatever it started. Its prints go to stderr.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, start_new_session=True)
        assert self._process.stdin
        with self._process.stdin as stream:
            pickle.dump((self._listener.address, key, sys.path), stream)
        self._connection: Future[Connection[Any, Any]] = Future()
        self._messages: asyncio.Queue[Any] = asyncio.Queue()
        # Sending blocks while the child is stuck, so it has a thread of its own.
        self._sender = ThreadPoolExecutor(1, "send")
        threading.Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True).start()

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        # A RuntimeError is a loop that has closed.
        with suppress(EOFError, OSError, RuntimeError), self._listener.accept() as connection:
            self._connection.set_result(connection)
            while True:
                loop.call_soon_threadsafe(self._messages.put_nowait, connection.recv())

    def send(self, message: object) -> None:
        self._sender.submit(lambda: self._connection.result().send(message))

    async def receive(self, timeout: float = float("inf")) -> Any:
        """Raises EOFError if the process has ended, and TimeoutError if it says nothing for that long."""
        waited = 0.0
        while waited < timeout:
            has_ended = self._process.poll() is not None
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    return await self._messages.get()
            if has_ended:
                raise EOFError
            waited += POLL_SECONDS
        raise TimeoutError

    def crash(self) -> Crash:
        """How the process ended."""
        status = self._process.wait()
        if status >= 0:
            return Crash(f"the graph ended its process, with exit status {status}")
        name = signal.Signals(-status).name
        if name in ("SIGKILL", "SIGTERM"):
            return Crash(f"the graph's process was killed ({name}), as when memory runs out", True, True)
        return Crash(f"the graph crashed its process with {name} ({signal.strsignal(-status)})")

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._connection.cancel()
        self._sender.shutdown(wait=False, cancel_futures=True)
        self._listener.close()
