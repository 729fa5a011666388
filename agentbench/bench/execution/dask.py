"""Examines on dask.distributed. Workers send their records back, so the store keeps its one writer."""

import asyncio
import logging
import os
import threading
import uuid
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, TypeVar

from agentbench.bench.execution.subprocess import local_executor
from agentbench.bench.execution.worker import Batch, Emit, Executor, Ready, WorkerConfig
from agentbench.bench.store.writer import Record
from agentbench.core.errors import InputError, Outage, missing_extra
from agentbench.core.model_client import Ledger

T = TypeVar("T")
CONNECT_SECONDS = 15


def check_cluster(address: str) -> None:
    if not find_spec("distributed"):
        raise missing_extra("--cluster", "cluster")
    kind, _, count = address.partition(":")
    if not count or (kind == "local" and not (count.isdecimal() and int(count) > 0)):
        raise InputError(f"cluster {address!r}: expected local:N, or a scheduler's address such as tcp://host:8786")


class Cluster:
    def __init__(self, address: str, config: WorkerConfig) -> None:
        self._address, self._config, self._key = address, config, uuid.uuid4().hex
        self._client: Any = None
        self._local: Any = None

    async def start(self) -> Ready:
        import dask.config
        from distributed import Client, LocalCluster

        # A task is long and light, so one that was out on a killed worker says little about that task.
        dask.config.set({"distributed.scheduler.allowed-failures": 10})
        try:
            if self._address.startswith("local:"):
                self._local = await LocalCluster(
                    n_workers=int(self._address.partition(":")[2]),
                    threads_per_worker=self._config.concurrency,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.CRITICAL,
                    memory_limit=0,
                    asynchronous=True,
                )
            self._client = await Client(self._local or self._address, timeout=CONNECT_SECONDS, asynchronous=True)
        except (OSError, ValueError) as error:
            raise InputError(f"cluster {self._address}: cannot be reached ({error})") from None
        await self._client.wait_for_workers(1)
        if limit := self._config.model.requests_per_minute:
            # Each worker spaces its own requests.
            share = {"requests_per_minute": limit / len(await self._client.nthreads())}
            self._config = replace(self._config, model=self._config.model.model_copy(update=share))
        ready: Ready = await self._submit(_start)
        return ready

    async def examine(self, batch: Batch, emit: Emit) -> None:
        for record in await self._submit(_examine, batch):
            emit(record)

    async def _submit(self, task: Any, *arguments: object) -> Any:
        try:
            # One opaque object, which dask does not search for keys.
            work = _Work(task, self._key, self._config, arguments)
            return await self._client.submit(work, key=f"image-{uuid.uuid4().hex}")
        except (InputError, Outage):
            raise
        except Exception as error:  # a lost scheduler, a task that kills its workers, or a missing package there
            raise Outage(f"the cluster failed: {type(error).__name__}: {str(error)[:300]}", fatal=True) from None

    async def close(self) -> Ledger:
        spent = Ledger()
        if self._client:
            with suppress(Exception):
                closed = await asyncio.wait_for(self._client.run(_close, self._key), CONNECT_SECONDS)
                spent = sum(closed.values(), spent)
            await self._client.close()
        if self._local:
            await self._local.close()
        return spent


class _Work:
    def __init__(self, task: Any, key: str, config: WorkerConfig, arguments: tuple[object, ...]) -> None:
        self._call = task, key, config, arguments

    def __call__(self) -> Any:
        task, key, config, arguments = self._call
        return task(_seat(key, config), *arguments)


class _Seat:
    """A worker's worker, with an event loop of its own that the worker's threads hand batches to."""

    def __init__(self, config: WorkerConfig) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.place: Executor = local_executor(config)
        try:
            ready = self.finish(self.place.start()).result()
        except BaseException:
            self.finish(self.place.close())
            raise
        self.identity, self._preflights = ready.identity, [ready.ledger]

    def finish(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def preflight(self) -> Ledger:
        """What starting cost, given out once."""
        with suppress(IndexError):
            return self._preflights.pop()
        return Ledger()

    async def close(self) -> Ledger:
        spent = await asyncio.wrap_future(self.finish(self.place.close()))
        self._loop.call_soon_threadsafe(self._loop.stop)
        return spent + self.preflight()


# Each worker process has its own. A worker that joins or restarts makes its seat with its first task.
_seats: dict[tuple[int, str], _Seat] = {}
_seating = threading.Lock()


def _seat(key: str, config: WorkerConfig) -> _Seat:
    with _seating:
        if (os.getpid(), key) not in _seats:
            _seats[os.getpid(), key] = _Seat(config)
        return _seats[os.getpid(), key]


def _start(seat: _Seat) -> Ready:
    return Ready(seat.identity, seat.preflight())


def _examine(seat: _Seat, batch: Batch) -> list[Record]:
    # A worker that cannot see the file would call the image corrupt, and so leave it out of every score.
    if not (path := batch.jobs[0].item.path).exists():
        raise InputError(f"{path}: a worker cannot see this file; workers need the data at the same path")
    records: list[Record] = []
    seat.finish(seat.place.examine(batch, records.append)).result()
    records[0].ledger += seat.preflight()
    return records


async def _close(key: str) -> Ledger:
    seat = _seats.pop((os.getpid(), key), None)
    return await seat.close() if seat else Ledger()
