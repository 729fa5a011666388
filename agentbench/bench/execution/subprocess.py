"""Runs a user's code in a child process, since only killing one ends a graph that blocks."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentbench.bench.execution.child_process import ChildProcess, Crash
from agentbench.bench.execution.executor import Assignment, Batch, Emit, Executor, Ledgers, Ready, Say, WorkerConfig
from agentbench.bench.execution.worker import Worker
from agentbench.bench.store.schema import Result
from agentbench.bench.store.writer import Record, added, packed
from agentbench.core.answer import Answer
from agentbench.core.budget import Usage
from agentbench.core.errors import Outage
from agentbench.core.model_sender import Ledger
from agentbench.core.registry import GRAPHS, OBJECTS
from agentbench.core.trace import Event, ModelCall, Note, ToolCall

# On top of the timeout, so that the child's own watchdog has the first chance.
GRACE_SECONDS = 1.5


def local_executor(config: WorkerConfig, said: Say) -> Executor:
    """An object that a Python caller passed lives in this process, so it runs here."""
    has_own_code = config.tools or any(arm.graph not in GRAPHS for arm in config.arms.values())
    return Subprocess(config, said) if has_own_code and not OBJECTS else Worker(config, said)


@dataclass
class _Attempt:
    """A batch in the child: the assignments still out, with their events so far.

    `ended` gets the crash if this batch was alone in the child, and so is to blame for it.
    """

    left: dict[tuple[int, int], list[Event]]
    emit: Emit
    ended: asyncio.Future[Crash | None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class Subprocess:
    def __init__(self, config: WorkerConfig, said: Say) -> None:
        self._config, self._said = config, said
        self._child: ChildProcess | None = None
        self._listening: asyncio.Task[None] | None = None
        self._attempts: dict[int, _Attempt] = {}
        self._unreported: Ledgers = {}
        self._starting, self._alone = asyncio.Lock(), asyncio.Lock()

    async def start(self) -> Ready:
        child = self._child = ChildProcess()
        child.send(self._config)
        try:
            while (message := await child.receive())[0] == "said":
                self._said(message[2])
        except EOFError:
            raise Outage(f"the process for the graphs did not start: {child.crash().cause}") from None
        kind, _, content = message
        if kind == "raised":
            raise content
        self._listening = asyncio.create_task(self._listen(child))
        ready: Ready = content
        return ready

    async def run(self, batch: Batch, emit: Emit) -> None:
        """After a crash each assignment that was out is tried alone, so that only the one to blame fails."""
        async with self._alone:
            pass
        attempt = await self._attempt(batch, emit)
        if not attempt.left:
            return
        async with self._alone:
            for assignment in batch.assignments:
                if assignment.key in attempt.left:
                    await self._run_alone(replace(batch, assignments=(assignment,)), emit)

    async def _run_alone(self, batch: Batch, emit: Emit) -> None:
        (assignment,) = batch.assignments
        # Memory that earlier cases leaked is no fault of this one, so a crash for memory counts only in a new child.
        is_new = self._child is None
        while (attempt := await self._attempt(batch, emit)).left:
            crash = attempt.ended.result()
            if crash and (is_new or not crash.may_pass):
                emit(self._ended_by(crash, assignment, attempt.left[assignment.key]))
                return
            is_new = True

    async def _attempt(self, batch: Batch, emit: Emit) -> _Attempt:
        async with self._starting:
            if self._child is None:
                self._unreported = added(self._unreported, (await self.start()).ledgers)
        assert self._child
        attempt = _Attempt({assignment.key: [] for assignment in batch.assignments}, emit)
        self._attempts[id(attempt)] = attempt
        try:
            self._child.send((id(attempt), batch))
            await attempt.ended
            return attempt
        finally:
            del self._attempts[id(attempt)]

    async def _listen(self, child: ChildProcess) -> None:
        timeout = self._config.timeout
        crash, is_fit = None, True
        try:
            while is_fit:
                is_fit, crash = self._handle(*await child.receive(timeout + GRACE_SECONDS))
        except TimeoutError:
            crash = Crash(f"Hung: the graph blocked its process for more than {timeout:g} s, so that was killed")
        except EOFError:
            crash = child.crash()
        self._child = None
        child.kill()
        waiting = [attempt for attempt in self._attempts.values() if not attempt.ended.done()]
        for attempt in waiting:
            attempt.ended.set_result(crash if len(waiting) == 1 else None)

    def _handle(self, kind: str, key: int, content: Any) -> tuple[bool, Crash | None]:
        """Whether the child is fit to go on, and the crash if one made it unfit."""
        if kind == "said":
            self._said(content)
        attempt = self._attempts.get(key)
        if attempt is None or attempt.ended.done():
            return True, None
        try:
            if kind == "event":
                attempt.left.get(content[0], []).append(content[1])
            elif kind == "record":
                return self._take(content, attempt)
            elif kind == "raised":
                raise content
            else:
                attempt.ended.set_result(None)
        except Exception as error:  # handed to the batch's own task, as a worker would raise it
            attempt.ended.set_exception(error)
        return True, None

    def _take(self, record: Record, attempt: _Attempt) -> tuple[bool, Crash | None]:
        self._unreported = added(self._unreported, record.ledgers)
        if record.needs_restart and record.result.answer.status == "error":
            return False, Crash(record.result.answer.reply, may_pass=True, is_outage=True, is_reported=True)
        del attempt.left[record.number, record.arm]
        record.ledgers, self._unreported = self._unreported, {}
        attempt.emit(record)
        return not record.needs_restart, None

    def _ended_by(self, crash: Crash, assignment: Assignment, events: Sequence[Event]) -> Record:
        """The record of a case whose process ended, with what its trace shows that it spent."""
        calls = [event for event in events if isinstance(event, ModelCall)]
        tools = [event for event in events if isinstance(event, ToolCall)]
        usage = Usage(
            model_calls=len(calls),
            tool_calls=len(tools),
            input_tokens=sum(call.input_tokens for call in calls),
            output_tokens=sum(call.output_tokens for call in calls),
            seconds=sum(call.seconds for call in calls) + sum(call.seconds for call in tools),
            dollars=sum(call.dollars for call in calls),
        )
        own_model = self._config.arms[assignment.arm].model
        spent = [
            {
                call.model or own_model: Ledger(
                    requests=1, input_tokens=call.input_tokens, output_tokens=call.output_tokens, dollars=call.dollars
                )
            }
            for call in calls
            if not (call.cached or crash.is_reported)
        ]
        result = Result(answer=Answer(status="error" if crash.is_outage else "failed", reply=crash.cause), usage=usage)
        trace = packed([*events, Note(step="runner", text=crash.cause)])
        return Record(*assignment.key, result, trace, ledgers=added(*spent))

    async def close(self) -> Ledgers:
        if self._listening:
            self._listening.cancel()
        if self._child:
            self._child.kill()
        return self._unreported
