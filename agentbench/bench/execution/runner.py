"""Runs a plan: takes its models in turn, and stores their unfinished cases."""

import gc
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from agentbench.bench.execution.bookkeeper import Bookkeeper, Watcher
from agentbench.bench.execution.dask import Cluster, check_cluster
from agentbench.bench.execution.dispatch import Dispatcher
from agentbench.bench.execution.executor import Assignment, Batch, Executor, WorkerConfig
from agentbench.bench.execution.subprocess import local_executor
from agentbench.bench.experiment.config import Experiment
from agentbench.bench.experiment.plan import Plan, is_asked
from agentbench.bench.store.schema import Arm
from agentbench.bench.store.writer import Store, StoreFailed, new_folder, open_store
from agentbench.bench.suites.judge import judge_run
from agentbench.core.errors import InputError, Outage
from agentbench.core.model_settings import ModelSettings
from agentbench.core.registry import NO_MODEL
from agentbench.core.threads import CORES, run_to_end
from agentbench.models.catalogue import back_end, serving


@dataclass(frozen=True)
class Ending:
    """`stopped` says why a model's cases, or the whole run, ended early."""

    folder: Path
    stopped: list[str]


def run_plan(plan: Plan, watcher: Watcher) -> Ending:
    experiment = plan.experiment
    if experiment.cluster:
        check_cluster(experiment.cluster)
    is_new = experiment.out is None or not experiment.out.exists()
    ending = Ending(experiment.out or new_folder(), [])
    books = None
    try:
        with open_store(ending.folder, plan.info, plan.items, retrying=bool(experiment.retry)) as store:
            watcher.opened(ending.folder)
            work = [(arms, deque(_batches(plan, store, arms))) for arms in _by_models(plan)]
            total = sum(arm.cases for arm in plan.info.arms)
            left = sum(len(batch.assignments) for _, waiting in work for batch in waiting)
            books = Bookkeeper(store, watcher, total - left, total, experiment.max_dollars)
            for arms, waiting in work:
                try:
                    if waiting:
                        run_models(plan, arms, waiting, books)
                except Outage as outage:
                    ending.stopped.append(f"{_names(arms)}: {outage}")
        _judge(plan, ending, watcher)
    except StoreFailed as error:
        ending.stopped.append(str(error))
    except InputError:
        if is_new and books and not books.done:
            shutil.rmtree(ending.folder, ignore_errors=True)
        raise
    return ending


def _judge(plan: Plan, ending: Ending, watcher: Watcher) -> None:
    if plan.judge is None:
        return
    watcher.said(f"judging with {plan.judge.label}")
    try:
        judge_run(ending.folder, plan.judge, cache=plan.experiment.cache)
    except Outage as outage:
        ending.stopped.append(str(outage))


def _by_models(plan: Plan) -> list[dict[int, Arm]]:
    """The arms, in groups that need the same models. Only one group's models are loaded at a time."""
    groups: dict[frozenset[str], dict[int, Arm]] = {}
    for place, arm in enumerate(plan.info.arms):
        groups.setdefault(frozenset(arm.models), {})[place] = arm
    return list(groups.values())


def _names(arms: dict[int, Arm]) -> str:
    return " and ".join(next(iter(arms.values())).models)


def _batches(plan: Plan, store: Store, arms: dict[int, Arm]) -> Iterator[Batch]:
    """Images that met an outage come last, so that a few that always do cannot hold up the rest."""
    unfinished = {None, "error", plan.experiment.retry}
    statuses = {place: store.statuses(place) for place in arms}
    by_image: dict[Path, list[Assignment]] = {}
    for place, arm in arms.items():
        for number, item in enumerate(plan.items):
            if statuses[place].get(number) in unfinished and is_asked(arm, item, plan.descriptions):
                by_image.setdefault(item.path, []).append(Assignment(number, place, item))
    for own in sorted(by_image.values(), key=lambda own: all(one.number in statuses[one.arm] for one in own)):
        item = own[0].item
        yield Batch(tuple(own), plan.others.get(item.path, ()), plan.descriptions.get(item.reference.image))


def worker_config(
    experiment: Experiment, arms: dict[int, Arm], models: dict[str, ModelSettings], benchmark: str, image_size: int
) -> WorkerConfig:
    own = {label: models[label] for arm in arms.values() for label in arm.models}
    usual = [back_end(settings).concurrency for settings in own.values() if settings.name != NO_MODEL]
    return WorkerConfig(
        arms=arms,
        models=own,
        benchmark=benchmark,
        image_size=image_size,
        concurrency=experiment.concurrency or min(usual, default=CORES),
        timeout=experiment.timeout,
        seed=experiment.seed,
        tools=experiment.tools,
        scorer=experiment.scorer,
        weights=experiment.weights and experiment.weights.resolve(),
        prompts=experiment.prompts and experiment.prompts.resolve(),
        cache=experiment.cache,
        outage_seconds=experiment.outage_seconds,
    )


def run_models(plan: Plan, arms: dict[int, Arm], waiting: deque[Batch], books: Bookkeeper) -> None:
    """Starts the models that these arms share, runs the waiting batches, and stops them."""
    assert plan.info.image_size
    config = worker_config(plan.experiment, arms, plan.models, plan.benchmark, plan.info.image_size)
    with ExitStack() as stack:
        served = {
            label: stack.enter_context(serving(settings, books.store.folder, books.watcher.said))
            for label, settings in config.models.items()
        }
        config = replace(config, models=served, trained=plan.info.weights)
        run_to_end(_work(config, plan.experiment.cluster, waiting, books))


async def _work(config: WorkerConfig, cluster: str | None, waiting: deque[Batch], books: Bookkeeper) -> None:
    names = _names(config.arms)

    def said(text: str) -> None:
        books.watcher.said(text or names)

    executor: Executor = Cluster(cluster, config) if cluster else local_executor(config, said)
    try:
        said(f"starting {names}")
        books.begin(await executor.start())
        said(names)
        # The collector would otherwise walk every imported module and every case again and again.
        gc.freeze()
        await Dispatcher(executor, config, books).run(waiting)
    finally:
        gc.unfreeze()
        books.store.charge(await executor.close())
