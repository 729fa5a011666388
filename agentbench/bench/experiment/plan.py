"""Checks an experiment and lays out its arms, before any model loads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agentbench.bench.controls.catalogue import expand_control
from agentbench.bench.experiment.config import INCIDENTAL, Experiment, GraphChoice
from agentbench.bench.experiment.resolve import build_model, model_settings, own_tool, trained_files
from agentbench.bench.items import Item
from agentbench.bench.store.describe import describe
from agentbench.bench.store.schema import Arm, RunInfo
from agentbench.bench.store.writer import provenance
from agentbench.bench.suites.catalogue import benchmark_name, find_benchmark, open_dataset
from agentbench.bench.suites.funbench.task_files import garbled_note
from agentbench.bench.suites.selection import Selection, case_names, shuffled_place
from agentbench.bench.suites.table import read_table
from agentbench.core.budget import parse_budget
from agentbench.core.errors import InputError, invalid, unknown
from agentbench.core.files import json_digest
from agentbench.core.model import ModelSettings
from agentbench.core.registry import GRAPHS
from agentbench.graphs.workflow import Workflow, edges_of, find_workflow

MODES = ("emode3", "emode2")


@dataclass(frozen=True)
class Plan:
    """`others` maps each image to another patient's, and `descriptions` maps it to the user's own."""

    experiment: Experiment
    items: list[Item]
    info: RunInfo
    models: dict[str, ModelSettings]
    others: dict[Path, Path]
    descriptions: dict[str, str]


def is_asked(arm: Arm, item: Item, descriptions: dict[str, str]) -> bool:
    if arm.control == "descriptions":
        return item.reference.image in descriptions
    return arm.mode != "emode2" or item.described is not None


def make_plan(experiment: Experiment) -> Plan:
    if not experiment.graphs:
        raise InputError(f"say which graph to run, with --graph. Choices: {', '.join(GRAPHS)}")
    workflows = {graph.name: find_workflow(graph.name) for graph in experiment.graphs}
    models = model_settings(experiment)
    arms = list(_arms(experiment, workflows, models))
    code = {Path(name).name: flow.digest for name, flow in workflows.items() if flow.digest}
    code |= {Path(name).name: own_tool(name)[1] for name in experiment.tools}
    weights = trained_files(experiment.weights)
    wanted = Selection(
        experiment.tasks,
        experiment.split,
        experiment.cases,
        experiment.limit,
        experiment.seed,
        experiment.allow_missing,
    )
    dataset = open_dataset(experiment, wanted)
    descriptions = _descriptions(experiment.controls, dataset.items)
    if descriptions:
        code["descriptions"] = json_digest(descriptions)
    for index, arm in enumerate(arms):
        if not (count := sum(is_asked(arm, item, descriptions) for item in dataset.items)):
            raise InputError(f"{arm.label}: none of these cases has a description, which this arm needs")
        if arm.control == "oracle" and not any(item.masks for item in dataset.items):
            raise InputError(f"{arm.label}: none of these cases has expert masks, which the oracle returns")
        arms[index] = arm.model_copy(update={"cases": count})
    if any(arm.mode == "emode2" for arm in arms):
        dataset.notes.extend(garbled_note(dataset.items))
    others = _others(dataset.items, experiment.seed) if any(arm.control == "other_image" for arm in arms) else {}
    for settings in models.values():
        build_model(settings)
    config = experiment.model_dump(mode="json", exclude=INCIDENTAL)
    config["prices"] = {name: settings.prices.model_dump() for name, settings in models.items() if settings.prices}
    info = RunInfo(
        **provenance(),
        data=describe(dataset),
        arms=tuple(arms),
        image_size=experiment.image_size or find_benchmark(benchmark_name(experiment)).image_size,
        seed=experiment.seed,
        weights=weights,
        code=code,
        config=config,
    )
    return Plan(experiment, dataset.items, info, models, others, descriptions)


def _options(graph: GraphChoice, workflow: Workflow, shared: dict[str, Any]) -> dict[str, Any]:
    fields = workflow.options.model_fields
    for key in graph.set.keys() - fields.keys():
        raise unknown(f"option of {graph.name}", key, fields)
    try:
        options = workflow.options.model_validate({**{k: v for k, v in shared.items() if k in fields}, **graph.set})
    except ValidationError as error:
        raise invalid(graph.name, error) from None
    return options.model_dump(mode="json")


def _arms(experiment: Experiment, workflows: dict[str, Workflow], models: dict[str, ModelSettings]) -> Iterator[Arm]:
    known = {key for workflow in workflows.values() for key in workflow.options.model_fields}
    for key in experiment.set.keys() - known:
        raise unknown(f"option of {' or '.join(workflows)}", key, known)
    for mode in set(experiment.modes) - set(MODES):
        raise (InputError("E-mode I is run by agentbench probe") if mode == "emode1" else unknown("mode", mode, MODES))
    controls = dict.fromkeys(control for text in experiment.controls for control in expand_control(text))
    budgets, modes = ({name: parse_budget(name) for name in experiment.budgets}, dict.fromkeys(experiment.modes))
    labels: set[str] = set()
    for model, graph, budget, mode in product(models, experiment.graphs, budgets, modes):
        if budgets[budget].dollars is not None and model != "none" and not models[model].prices:
            raise InputError(f"a budget in dollars needs the prices of {model}; give them under prices in a config")
        workflow = workflows[graph.name]
        options = _options(graph, workflow, experiment.set)
        defaults = workflow.options().model_dump(mode="json")
        changed = ",".join(f"{key}={_typed(value)}" for key, value in options.items() if value != defaults[key])
        name = graph.label or Path(graph.name).name + (f"[{changed}]" if changed else "")
        parts = [name, *([model] * (len(models) > 1)), *([budget] * (len(budgets) > 1))]
        plain = Arm(
            label=" ".join([*parts, *([mode] * (len(modes) > 1 or mode != "emode3"))]),
            graph=graph.name,
            model=model,
            mode=mode,
            budget=budgets[budget],
            budget_name=budget,
            options=options,
            table=graph.table,
            edges=tuple(edges_of(workflow.compiled(options))),
        )
        if plain.label in labels:
            raise InputError(f"two arms would both be {plain.label}; drop one, or give each a label")
        labels.add(plain.label)
        yield plain
        for control in controls:
            if control == "description_only" and mode != "emode2" and "emode2" in modes:
                continue
            if control == "descriptions" and mode != "emode3" and "emode3" in modes:
                continue
            own_mode = {"description_only": "emode2", "descriptions": "emode3"}.get(control, mode)
            update = {"label": f"{plain.label} +{control}", "control": control, "parent": plain.label, "mode": own_mode}
            yield plain.model_copy(update=update)


def _typed(value: object) -> str:
    return "+".join(value) if isinstance(value, list) else str(value).lower()


def _descriptions(controls: Sequence[str], items: Sequence[Item]) -> dict[str, str]:
    tables = [Path(text.partition("=")[2].strip()) for text in controls if text.startswith("descriptions")]
    written: dict[str, str] = {}
    for row in (row for path in tables for row in read_table(path, "description")):
        if "image" not in row.cells:
            raise row.error("the image cell is empty")
        text = " ".join(row.cells.get("description", "").split())
        if written.setdefault(row.cells["image"].replace("\\", "/"), text) != text:
            raise row.error(f"{row.cells['image']} is described twice, differently")
    owners: dict[str, set[str]] = {}
    for item in items if written else ():
        for name in case_names(item.id, item.reference.image):
            owners.setdefault(name, set()).add(item.reference.image)
    for name in (name for name in written if len(owners.get(name, ())) > 1):
        raise InputError(f"{tables[0]}: {name} could be {' or '.join(sorted(owners[name])[:2])}")
    return {image: text for name, text in written.items() if text for image in owners.get(name, ())}


def _others(items: Sequence[Item], seed: int) -> dict[Path, Path]:
    by_image = {item.path: item.reference for item in items}
    ring = sorted(by_image, key=lambda path: shuffled_place(seed, by_image[path].image))
    if len({reference.cluster for reference in by_image.values()}) < 2:
        raise InputError("the control other_image needs the images of at least two patients")
    return {
        path: next(
            other
            for step in range(1, len(ring))
            if by_image[other := ring[(index + step) % len(ring)]].cluster != by_image[path].cluster
        )
        for index, path in enumerate(ring)
    }
