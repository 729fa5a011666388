"""Hands batches to an executor, and waits out a folder of images that has gone away."""

import asyncio
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

from agentbench.bench.execution.bookkeeper import Bookkeeper
from agentbench.bench.execution.executor import Batch, Executor, WorkerConfig
from agentbench.bench.store.schema import Result
from agentbench.bench.store.writer import Record
from agentbench.core import model_client
from agentbench.core.answer import Answer
from agentbench.core.errors import Outage
from agentbench.core.files import Unavailable

# Queue 1.5 x `concurrency` cases, so that the server never waits for an image to decode.
QUEUED_PER_CALL = 1.5
POLL_SECONDS = 0.25
# For a file that cannot be read although its folder is there, as when memory ran out for a moment.
TRIES_A_FILE = 3


class Dispatcher:
    def __init__(self, executor: Executor, config: WorkerConfig, books: Bookkeeper) -> None:
        self._executor, self._books = executor, books
        self._queued = int(config.concurrency * QUEUED_PER_CALL) + 1
        self._is_priced = any(settings.prices for settings in config.models.values())
        self._patience = model_client.OUTAGE_SECONDS if config.outage_seconds is None else config.outage_seconds
        self._running: set[asyncio.Task[None]] = set()
        self._freed = asyncio.Event()

    async def run(self, waiting: deque[Batch]) -> None:
        try:
            while waiting or self._running:
                self._launch_from(waiting)
                if not self._running:
                    raise Outage("the spending cap is reached; raise --max-dollars to go on")
                await self._freed.wait()
                self._freed.clear()
                for task in [task for task in self._running if task.done()]:
                    self._running.remove(task)
                    task.result()
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)

    def _launch_from(self, waiting: deque[Batch]) -> None:
        while waiting and self._books.out < self._queued:
            room = self._books.affordable() if self._is_priced else float("inf")
            if room < 1:
                return
            batch = waiting.popleft()
            if room < len(batch.assignments):
                waiting.appendleft(replace(batch, assignments=batch.assignments[int(room) :]))
                batch = replace(batch, assignments=batch.assignments[: int(room)])
            self._books.out += len(batch.assignments)
            task = asyncio.create_task(self._run_batch(batch))
            task.add_done_callback(lambda task: self._freed.set())
            self._running.add(task)

    async def _run_batch(self, batch: Batch) -> None:
        """A file that cannot be read is an outage: its cases get no result, and a resumed run tries them again."""

        def emit(record: Record) -> None:
            self._freed.set()
            self._books.commit(batch.path, record)

        tries = 0
        while True:
            try:
                await self._executor.run(batch, emit)
                return
            except Unavailable as fault:
                cause = str(fault)
            if not await self._waited_for_folders(batch):
                tries += 1
                if tries == TRIES_A_FILE:
                    break
                await asyncio.sleep(POLL_SECONDS * tries)
        for assignment in batch.assignments:
            emit(Record(*assignment.key, Result(answer=Answer(status="error", reply=cause))))

    async def _waited_for_folders(self, batch: Batch) -> bool:
        """Whether a folder was gone and is back. Raises Outage if it stays away."""
        files = [path for item in (*batch.others[:1], *(one.item for one in batch.assignments)) for path in item.files]
        folders = sorted({path.parent for path in files})
        deadline, was_gone = time.monotonic() + self._patience, False
        while gone := await asyncio.to_thread(_first_gone, folders):
            left = deadline - time.monotonic()
            if left <= 0:
                raise Outage(f"{gone} could not be read for {self._patience:g} s, as when a disk is not mounted")
            self._books.watcher.said(f"waiting for {gone}, for up to {left:.0f} s more")
            was_gone = True
            await asyncio.sleep(POLL_SECONDS)
        if was_gone:
            self._books.watcher.said("the images are back")
        return was_gone


def _first_gone(folders: list[Path]) -> Path | None:
    """A mount that has dropped leaves an empty folder, or none."""
    for folder in folders:
        try:
            next(folder.iterdir())
        except (OSError, StopIteration):
            return folder
    return None
