"""Takes a plan's models in turn, hands out their unfinished cases by image, and stores what comes back."""

import asyncio
import gc
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from agentbench.bench.execution.dask import Cluster, check_cluster
from agentbench.bench.execution.subprocess import local_executor
from agentbench.bench.execution.worker import Assignment, Batch, Executor, WorkerConfig
from agentbench.bench.experiment.plan import Plan, is_asked
from agentbench.bench.store.writer import Record, Store, StoreFailed, new_folder, open_store
from agentbench.bench.suites.catalogue import benchmark_name
from agentbench.core.errors import InputError, Outage
from agentbench.models.vllm.server import serving

SERVED_CONCURRENCY, LOCAL_CONCURRENCY = 8, 2
# This many images in a row whose cases met an outage mean that the server is gone.
DEAD_AFTER_IMAGES = 4


@dataclass(frozen=True)
class Watcher:
    """How a run reports: its folder, the cases done and in all, and what it is waiting for."""

    opened: Callable[[Path], None] = lambda folder: None
    advanced: Callable[[int, int], None] = lambda done, total: None
    said: Callable[[str], None] = lambda text: None


@dataclass(frozen=True)
class Ending:
    """`stopped` says why a model's cases, or the whole run, ended early."""

    folder: Path
    stopped: list[str]


def run_plan(plan: Plan, watcher: Watcher) -> Ending:
    if plan.experiment.cluster:
        check_cluster(plan.experiment.cluster)
    is_new = plan.experiment.out is None or not plan.experiment.out.exists()
    folder, stopped, tally = plan.experiment.out or new_folder(), [], None
    try:
        with open_store(folder, plan.info, plan.items) as store:
            watcher.opened(folder)
            batches = {model: deque(_batches(plan, store, model)) for model in plan.models}
            total = sum(arm.cases for arm in plan.info.arms)
            left = sum(len(batch.jobs) for waiting in batches.values() for batch in waiting)
            tally = _Tally(store, watcher, total - left, total, plan.experiment.max_dollars)
            for model, waiting in batches.items():
                try:
                    if waiting:
                        run_model(plan, model, waiting, tally)
                except Outage as outage:
                    stopped.append(f"{model}: {outage}")
    except StoreFailed as error:
        stopped.append(str(error))
    except InputError:
        if is_new and tally and not tally.done:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    return Ending(folder, stopped)


def _batches(plan: Plan, store: Store, model: str) -> Iterator[Batch]:
    """Images that met an outage come last, so that a few that always do cannot hold up the rest."""
    arms = {index: store.statuses(index) for index, arm in enumerate(plan.info.arms) if arm.model == model}
    jobs: dict[Path, list[Assignment]] = {}
    for index, statuses in arms.items():
        for number, item in enumerate(plan.items):
            if statuses.get(number, "error") == "error" and is_asked(plan.info.arms[index], item, plan.descriptions):
                jobs.setdefault(item.path, []).append(Assignment(number, index, item))
    for path, own in sorted(jobs.items(), key=lambda pair: all(job.number in arms[job.arm] for job in pair[1])):
        yield Batch(tuple(own), plan.others.get(path), plan.descriptions.get(own[0].item.reference.image))


class _Tally:
    """Stores records, and keeps what decides whether to go on."""

    def __init__(self, store: Store, watcher: Watcher, done: int, total: int, cap: float | None) -> None:
        self.store, self.watcher, self.done, self._total, self._cap = store, watcher, done, total, cap
        watcher.advanced(done, total)
        self.begin()

    def begin(self) -> None:
        self.out, self.failing, self.dearest = 0, set[Path](), 0.0

    def commit(self, image: Path, record: Record) -> None:
        self.store.commit(record)
        self.out -= 1
        self.done += 1
        self.dearest = max(self.dearest, record.result.usage.dollars)
        self.watcher.advanced(self.done, self._total)
        if record.result.answer.status == "error":
            self.failing.add(image)
            if record.fatal or len(self.failing) >= DEAD_AFTER_IMAGES:
                raise Outage(record.result.answer.reply)
        elif record.result.usage.model_calls and record.ledger.requests > record.ledger.failures:
            self.failing.clear()

    def affordable(self) -> float:
        """How many more cases the cap leaves room for, if each costs as much as the dearest so far."""
        if self._cap is None:
            return float("inf")
        left = self._cap - sum(ledger.dollars for ledger in self.store.spent.values())
        return (left // self.dearest if self.dearest else float(left > 0)) - self.out


def run_model(plan: Plan, model: str, waiting: deque[Batch], tally: _Tally) -> None:
    experiment, settings = plan.experiment, plan.models[model]
    served = settings.back_end in ("openai", "vllm")
    with ExitStack() as stack:
        if settings.back_end == "vllm":
            url = stack.enter_context(serving(settings, tally.store.folder / "vllm.log", tally.watcher.said))
            settings = settings.model_copy(update={"base_url": (url,)})
        config = WorkerConfig(
            info=plan.info,
            arms=tuple(index for index, arm in enumerate(plan.info.arms) if arm.model == model),
            model=settings,
            tools=experiment.tools,
            weights=experiment.weights and experiment.weights.resolve(),
            cache=experiment.cache,
            concurrency=experiment.concurrency or (SERVED_CONCURRENCY if served else LOCAL_CONCURRENCY),
            timeout=experiment.timeout,
            benchmark=benchmark_name(experiment),
        )
        work = _work(model, config, experiment.cluster, waiting, tally)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            asyncio.run(work)
        else:
            # A notebook has a loop running already.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, work).result()


async def _work(model: str, config: WorkerConfig, cluster: str | None, waiting: deque[Batch], tally: _Tally) -> None:
    place: Executor = Cluster(cluster, config) if cluster else local_executor(config)
    try:
        tally.watcher.said(f"starting {model}")
        ready = await place.start()
        tally.store.charge(model, ready.ledger)
        tally.store.identify(model, ready.identity)
        tally.watcher.said(model)
        # The collector would otherwise walk every imported module and every case again and again.
        gc.freeze()
        await _hand_out(place, config, bool(cluster), waiting, tally)
    finally:
        gc.unfreeze()
        tally.store.charge(model, await place.close())


async def _hand_out(place: Executor, config: WorkerConfig, remote: bool, waiting: deque[Batch], tally: _Tally) -> None:
    """Keeps half as many cases again as there are seats under way, so that decoding overlaps the calls."""
    tally.begin()
    ahead, running = config.concurrency * 3 // 2 + 1, set[asyncio.Task[None]]()
    freed = asyncio.Event()

    def launch(batch: Batch) -> None:
        def emit(record: Record) -> None:
            freed.set()
            tally.commit(batch.jobs[0].item.path, record)

        tally.out += len(batch.jobs)
        running.add(task := asyncio.create_task(place.examine(_absolute(batch) if remote else batch, emit)))
        task.add_done_callback(lambda task: freed.set())

    try:
        while waiting or running:
            while waiting and tally.out < ahead:
                room = tally.affordable() if config.model.prices else float("inf")
                if room < 1:
                    break
                batch = waiting.popleft()
                if room < len(batch.jobs):
                    waiting.appendleft(replace(batch, jobs=batch.jobs[int(room) :]))
                    batch = replace(batch, jobs=batch.jobs[: int(room)])
                launch(batch)
            if not running:
                raise Outage("the spending cap is reached; raise --max-dollars to go on")
            await freed.wait()
            freed.clear()
            for task in [task for task in running if task.done()]:
                running.remove(task)
                task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def _absolute(batch: Batch) -> Batch:
    """A worker's own folder is not the user's."""
    jobs = tuple(replace(job, item=job.item.absolute()) for job in batch.jobs)
    return replace(batch, jobs=jobs, other=batch.other and batch.other.absolute())
