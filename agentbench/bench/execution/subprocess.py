"""Examines in a child process, since only killing one ends a user's graph that blocks."""

import asyncio
import os
import pickle
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from agentbench.bench.execution.worker import Assignment, Batch, Emit, Executor, Ready, Worker, WorkerConfig
from agentbench.bench.store.schema import Result
from agentbench.bench.store.writer import Record, packed
from agentbench.core.answer import Answer
from agentbench.core.budget import Usage
from agentbench.core.errors import Outage
from agentbench.core.model_client import Ledger
from agentbench.core.registry import GRAPHS
from agentbench.core.trace import Event, ModelCall, Note, ToolCall

LENGTH_BYTES = 8
# On top of the timeout, so that the child's own watchdog has the first chance.
GRACE_SECONDS = 1.5


def framed(*message: object) -> bytes:
    content = pickle.dumps(message)
    return len(content).to_bytes(LENGTH_BYTES) + content


def local_executor(config: WorkerConfig) -> Executor:
    has_own_code = config.tools or any(config.info.arms[arm].graph not in GRAPHS for arm in config.arms)
    return Subprocess(config) if has_own_code else Worker(config)


@dataclass
class _Flight:
    """A batch in the child: the jobs still out with their events so far, and how it ended."""

    left: dict[tuple[int, int], list[Event]]
    emit: Emit
    ended: asyncio.Future[str | None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class Subprocess:
    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._child: asyncio.subprocess.Process | None = None
        self._listening: asyncio.Task[None] | None = None
        self._flights: dict[int, _Flight] = {}
        self._unreported = Ledger()
        self._starting, self._alone = asyncio.Lock(), asyncio.Lock()

    async def start(self) -> Ready:
        child = self._child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "agentbench.bench.execution.subprocess_child"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        self._send("start", sys.path, self._config)
        try:
            kind, content = await self._receive(child)
        except asyncio.IncompleteReadError:
            raise Outage(f"the process for the graphs ended at its start (status {await child.wait()})") from None
        if kind == "raised":
            raise content
        self._listening = asyncio.create_task(self._listen(child))
        ready: Ready = content
        return ready

    async def examine(self, batch: Batch, emit: Emit) -> None:
        """After a crash each job that was out is tried alone, so that only the one to blame fails."""
        async with self._alone:
            pass
        left, _ = await self._attempt(batch, emit)
        if not left:
            return
        async with self._alone:
            for job in (job for job in batch.jobs if (job.number, job.arm) in left):
                while (outcome := await self._attempt(replace(batch, jobs=(job,)), emit))[0]:
                    if cause := outcome[1]:
                        emit(_failure(job, outcome[0][job.number, job.arm], cause, self._config))
                        break

    async def _attempt(self, batch: Batch, emit: Emit) -> tuple[dict[tuple[int, int], list[Event]], str | None]:
        async with self._starting:
            if self._child is None:
                self._unreported += (await self.start()).ledger
        flight = _Flight({(job.number, job.arm): [] for job in batch.jobs}, emit)
        self._flights[id(flight)] = flight
        try:
            self._send("examine", id(flight), batch)
            return flight.left, await flight.ended
        finally:
            del self._flights[id(flight)]

    async def _listen(self, child: asyncio.subprocess.Process) -> None:
        cause, timeout = None, self._config.timeout
        try:
            while not self._handle(*await asyncio.wait_for(self._receive(child), timeout + GRACE_SECONDS)):
                pass
        except TimeoutError:
            cause = f"Hung: the graph blocked its process for more than {timeout:g} s, so that was killed"
        except asyncio.IncompleteReadError:
            cause = "the graph ended its process"
        self._kill()
        waiting = [flight for flight in self._flights.values() if not flight.ended.done()]
        for flight in waiting:
            flight.ended.set_result(cause if len(waiting) == 1 else None)
        await child.wait()

    def _handle(self, kind: str, key: int = 0, content: Any = None) -> bool:
        """True if a graph was abandoned: its thread may still run, so the child is replaced."""
        if (flight := self._flights.get(key)) is None or flight.ended.done():
            return False
        try:
            if kind == "event":
                flight.left.get(content[0], []).append(content[1])
            elif kind == "record":
                del flight.left[content.number, content.arm]
                content.ledger, self._unreported = content.ledger + self._unreported, Ledger()
                flight.emit(content)
                return bool(content.hung)
            elif kind == "raised":
                raise content
            else:
                flight.ended.set_result(None)
        except Exception as error:  # handed to the batch's own task, as an worker would raise it
            flight.ended.set_exception(error)
        return False

    def _send(self, *message: object) -> None:
        assert self._child and self._child.stdin
        self._child.stdin.write(framed(*message))

    @staticmethod
    async def _receive(child: asyncio.subprocess.Process) -> Any:
        assert child.stdout
        length = int.from_bytes(await child.stdout.readexactly(LENGTH_BYTES))
        return pickle.loads(await child.stdout.readexactly(length))

    def _kill(self) -> None:
        child, self._child = self._child, None
        with suppress(ProcessLookupError, PermissionError):
            if child and sys.platform != "win32":
                os.killpg(child.pid, signal.SIGKILL)
            elif child:
                child.kill()

    async def close(self) -> Ledger:
        child = self._child
        self._kill()
        if self._listening:
            await self._listening
        if child:
            await child.communicate()
        return self._unreported


def _failure(job: Assignment, events: list[Event], cause: str, config: WorkerConfig) -> Record:
    calls = [event for event in events if isinstance(event, ModelCall)]
    tools = [event for event in events if isinstance(event, ToolCall)]
    inputs, outputs = sum(call.input_tokens for call in calls), sum(call.output_tokens for call in calls)
    dollars = config.model.prices.of(inputs, outputs) if config.model.prices else 0
    seconds = sum(call.seconds for call in calls) + sum(call.seconds for call in tools)
    usage = Usage(len(calls), len(tools), inputs, outputs, seconds, dollars)
    result = Result(answer=Answer(status="failed", reply=cause), usage=usage)
    ledger = Ledger(requests=len(calls), input_tokens=inputs, output_tokens=outputs, dollars=dollars)
    return Record(job.number, job.arm, result, packed([*events, Note(step="runner", text=cause)]), ledger=ledger)
