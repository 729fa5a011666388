"""The child process of `Subprocess`. It ends when its parent does."""

import asyncio
import os
import pickle
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from agentbench.bench.execution.subprocess import LENGTH_BYTES, framed
from agentbench.bench.execution.worker import Batch, Worker
from agentbench.core.errors import InputError, Outage

HEARTBEAT_SECONDS = 0.25


def _read(stream: BinaryIO, deliver: Callable[[Any], object]) -> None:
    while length := int.from_bytes(stream.read(LENGTH_BYTES)):
        deliver(pickle.loads(stream.read(length)))
    os._exit(0)


async def _serve(incoming: BinaryIO, outgoing: BinaryIO) -> None:
    loop, messages, writing = asyncio.get_running_loop(), asyncio.Queue[Any](), threading.Lock()
    flights: dict[tuple[int, int], int] = {}

    def send(*message: object) -> None:
        with writing:
            outgoing.write(framed(*message))
            outgoing.flush()

    def report(job: tuple[int, int], event: object) -> None:
        send("event", flights.get(job, 0), (job, event))

    async def examine(key: int, batch: Batch) -> None:
        flights.update({(job.number, job.arm): key for job in batch.jobs})
        try:
            await worker.examine(batch, lambda record: send("record", key, record))
        except Exception as error:  # the parent raises it, as a plain error since a user's class is unknown there
            send("raised", key, RuntimeError(f"{type(error).__name__}: {error}"))
        send("done", key)
        for job in batch.jobs:
            del flights[job.number, job.arm]

    def deliver(message: Any) -> None:
        loop.call_soon_threadsafe(messages.put_nowait, message)

    threading.Thread(target=_read, args=(incoming, deliver), daemon=True).start()
    _, sys.path[:], config = await messages.get()
    try:
        worker = Worker(config, report)
        send("ready", await worker.start())
    except (InputError, Outage) as error:
        send("raised", error)
        return
    async with asyncio.TaskGroup() as group:
        while True:
            try:
                _, key, batch = await asyncio.wait_for(messages.get(), HEARTBEAT_SECONDS)
                group.create_task(examine(key, batch))
            except TimeoutError:
                send("alive")


if __name__ == "__main__":
    # The pipes move aside, so that a graph's print goes to stderr and its input() finds nothing.
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    asyncio.run(_serve(*pipes))
    os._exit(0)
