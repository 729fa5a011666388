"""Examines the cases of one model's arms, an image at a time, in this process."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from agentbench.bench.controls.catalogue import Trial, apply_control
from agentbench.bench.execution.run_case import run_case
from agentbench.bench.experiment.resolve import ADAPTER_RECORD, build_model, own_tool, training_images
from agentbench.bench.items import Item
from agentbench.bench.store.schema import Preview, Result, RunInfo
from agentbench.bench.store.writer import Record, packed
from agentbench.bench.suites.catalogue import find_benchmark
from agentbench.core.answer import Answer
from agentbench.core.budget import Meter
from agentbench.core.case import Case
from agentbench.core.errors import BadImage
from agentbench.core.files import cache_folder
from agentbench.core.image import THUMBNAIL_PX, Picture, load_picture
from agentbench.core.model import ModelSettings
from agentbench.core.model_client import Ledger, ModelClient, ReplyCache
from agentbench.core.recording import Conditions, Recording
from agentbench.core.tool_cache import ToolCache
from agentbench.core.trace import Event, Note
from agentbench.graphs.workflow import find_workflow
from agentbench.tools.catalogue import built_in_tools
from agentbench.tools.imaging.fingerprint import fingerprint

Emit = Callable[[Record], None]


@dataclass(frozen=True)
class WorkerConfig:
    """All that a process needs to examine one model's cases. `arms` are places in `info.arms`."""

    info: RunInfo
    arms: tuple[int, ...]
    model: ModelSettings
    tools: tuple[str, ...]
    weights: Path | None
    cache: bool
    concurrency: int
    timeout: float
    benchmark: str


@dataclass(frozen=True)
class Assignment:
    number: int
    arm: int
    item: Item


@dataclass(frozen=True)
class Batch:
    """Jobs on one image."""

    jobs: tuple[Assignment, ...]
    other: Path | None = None
    description: str | None = None


@dataclass(frozen=True)
class Ready:
    identity: dict[str, Any] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)


class Executor(Protocol):
    """Where cases are examined: here, in a process that can be killed, or on a cluster."""

    async def start(self) -> Ready: ...

    async def examine(self, batch: Batch, emit: Emit) -> None: ...

    async def close(self) -> Ledger:
        """Gives what was spent since the last record."""


class Worker:
    def __init__(self, config: WorkerConfig, listener: Callable[[tuple[int, int], Event], None] | None = None) -> None:
        self._config, self._listener = config, listener
        arms = {index: config.info.arms[index] for index in config.arms}
        workflows = {index: find_workflow(arm.graph) for index, arm in arms.items()}
        self._graphs = {index: workflows[index].compiled(arm.options) for index, arm in arms.items()}
        self._calls_tools = any(workflow.calls_tools for workflow in workflows.values())
        self._benchmark = find_benchmark(config.benchmark)
        self._client = None
        if model := build_model(config.model):
            cache = ReplyCache(cache_folder() / "replies.db") if config.cache else None
            limit, seats = config.model.requests_per_minute, asyncio.Semaphore(config.concurrency)
            self._client = ModelClient(model, config.model.prices, cache, limit, seats)
        own = {tool.name: tool for tool, _ in map(own_tool, config.tools)}
        self._conditions = Conditions(
            budget=config.info.arms[0].budget,
            image_size=config.info.image_size or THUMBNAIL_PX,
            stretch=self._benchmark.stretch,
            client=self._client,
            weights=config.weights,
            tool_overrides=own,
            tools=tuple((built_in_tools(config.weights) | own).values()),
            tool_cache=ToolCache(),
        )
        # More cases than calls, so that a request stands ready when a reply frees its seat at the server.
        self._seats = asyncio.Semaphore(config.concurrency + config.concurrency // 4)

    async def start(self) -> Ready:
        if self._client is None:
            return Ready()
        await self._client.start(probe_abilities=self._calls_tools)
        model = self._client.model
        return Ready({**model.identity, "abilities": sorted(model.abilities)}, self._client.spent())

    async def examine(self, batch: Batch, emit: Emit) -> None:
        try:
            original, trials, images = await asyncio.to_thread(self._prepare, batch)
        except BadImage as error:
            result = Result(answer=Answer(status="bad_input", reply=str(error)))
            for job in batch.jobs:
                emit(Record(job.number, job.arm, result))
            return
        stored: set[str] = set()

        async def one(job: Assignment, trial: Trial, preview: Preview) -> None:
            async with self._seats:
                record, recording = await self._examine(job, trial, preview, original)
            wanted = {f"{digest}.png": picture.png for digest, picture in recording.sent.items()}
            wanted |= {f"{digest}.jpg": picture.jpeg for digest, picture in recording.overlays.items()}
            wanted[f"{preview.image}.jpg"] = lambda: images[f"{preview.image}.jpg"]
            record.images = {name: encode() for name, encode in wanted.items() if name not in stored}
            stored.update(wanted)
            record.ledger = self._client.spent() if self._client else Ledger()
            emit(record)

        try:
            async with asyncio.TaskGroup() as group:
                for job, (trial, preview) in zip(batch.jobs, trials, strict=True):
                    group.create_task(one(job, trial, preview))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        for picture in (original, *(trial.case.picture for trial, _ in trials)):
            picture.forget()

    def _prepare(self, batch: Batch) -> tuple[Picture, list[tuple[Trial, Preview]], dict[str, bytes]]:
        info, trials, images = self._config.info, [], {}
        original = load_picture(batch.jobs[0].item.path)
        for job in batch.jobs:
            item, arm = job.item, info.arms[job.arm]
            question, reference = item.question, item.reference
            if arm.mode == "emode2" and item.described:
                question = replace(question, prompt=item.described)
            if self._benchmark.reference:
                reference = original.derive(("reference", item.id), partial(self._benchmark.reference, item, original))
            plain = Trial(
                item, Case(original, question, reference.eye), reference, info.seed, batch.other, batch.description
            )
            picture = (trial := apply_control(arm.control, plain)).case.picture
            small = picture.shrunk()
            if (name := f"{small.digest}.jpg") not in images:
                images[name] = small.jpeg()
            trials.append((trial, Preview(image=small.digest, width=picture.width, height=picture.height)))
        return original, trials, images

    async def _examine(
        self, job: Assignment, trial: Trial, preview: Preview, original: Picture
    ) -> tuple[Record, Recording]:
        config, arm, item = self._config, self._config.info.arms[job.arm], job.item
        conditions = replace(
            self._conditions,
            budget=arm.budget,
            seed=trial.seed,
            tool_overrides={**self._conditions.tool_overrides, **trial.tool_overrides},
            blind=trial.blind,
        )
        recording = Recording(
            Meter(arm.budget, config.model.prices),
            listener=self._listener and partial(self._listener, (job.number, job.arm)),
        )
        if arm.control == "oracle":
            served = ", ".join(trial.tool_overrides) or "no tool, since experts drew nothing on this image"
            recording.add(Note(step="runner", text=f"the experts' masks stand in for {served}"))
        result, hung = await run_case(self._graphs[job.arm], trial.case, conditions, recording, config.timeout)
        used = [*result.weights, *([ADAPTER_RECORD] if config.model.adapter else [])]
        result = result.model_copy(
            update={
                "question": None if trial.case.question == item.question else trial.case.question,
                "reference": None if trial.reference is item.reference else trial.reference,
                "preview": preview,
                "trained_on": await asyncio.to_thread(self._trained_on, used, original) if used else (),
            }
        )
        fatal = bool(recording.outage and recording.outage.fatal)
        return Record(job.number, job.arm, result, packed(recording.events), fatal=fatal, hung=hung), recording

    def _trained_on(self, names: list[str], picture: Picture) -> tuple[str, ...]:
        mark, config, seen = picture.derive("fingerprint", lambda: fingerprint(picture)), self._config, []
        for name in names:
            if name == ADAPTER_RECORD:
                known = training_images(name, Path(config.model.adapter or ""), config.info.created)
                seen += ["adapter"] * (mark in known)
            elif name in config.info.weights:
                seen += [name] * (mark in training_images(name, config.weights, config.info.weights[name].digest))
        return tuple(seen)

    async def close(self) -> Ledger:
        if self._client is None:
            return Ledger()
        await self._client.model.close()
        if self._client.cache:
            self._client.cache.close()
        return self._client.spent()
