"""Takes the part of a data set that was asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agentbench.bench.items import Dataset, Item
from agentbench.bench.suites.sampling import every_class_first, shuffled_place
from agentbench.bench.suites.scorer import Scorer
from agentbench.bench.suites.summary import missing_by_source
from agentbench.core.errors import InputError, unknown


@dataclass(frozen=True)
class Selection:
    tasks: Sequence[str] = ()
    split: str | None = None
    cases: Sequence[str] = ()
    limit: int | None = None
    seed: int = 0
    allow_missing: bool = False


def select(
    dataset: Dataset, selection: Selection, images: Path | None = None, scorer: type[Scorer] | None = None
) -> Dataset:
    items, notes = dataset.items, list(dataset.notes)
    if not items:
        raise InputError(f"{dataset.name}: no cases")
    if selection.tasks:
        items = _named(items, "task", selection.tasks, {item.id: _task_names(item) for item in items})
    if selection.split:
        splits = {item.id: [item.reference.split] if item.reference.split else [] for item in items}
        items = _named(items, "split", [selection.split], splits)
    if selection.cases:
        items = _named(
            items, "case", selection.cases, {item.id: case_names(item.id, item.reference.image) for item in items}
        )
    if images is not None and (gaps := {s: n for s, n in missing_by_source(items).items() if n[0]}):
        listing = ", ".join(f"{source} {missing} of {wanted}" for source, (missing, wanted) in gaps.items())
        items = [item for item in items if item.path.is_file()]
        if not items:
            raise InputError(f"{images}: holds none of the images ({listing}); see agentbench prepare funbench")
        if not selection.allow_missing:
            raise InputError(f"{images}: images are missing ({listing}); --allow-missing runs on those present")
        notes.append(f"Missing images are left out: {listing}.")
    if selection.limit is not None:
        items = sample(items, selection.limit, selection.seed, scorer)
    return replace(dataset, items=items, notes=notes)


def case_names(case: str, image: str) -> list[str]:
    """A case goes by its id, its image's path, and that file's name with or without its ending."""
    file = image.rpartition("/")[2]
    return [case, image, file, file.rpartition(".")[0] or file]


def _task_names(item: Item) -> list[str]:
    task, subtask = item.reference.task, item.reference.subtask
    return [task] if task == subtask else [task[:2], task, subtask.partition("-")[0], subtask]


def _named(items: list[Item], kind: str, wanted: Sequence[str], names: dict[str, list[str]]) -> list[Item]:
    known = {name.lower(): name for own in names.values() for name in own}
    for name in wanted:
        if name.lower() not in known:
            raise unknown(kind, name, [other for other in known.values() if kind != "task" or len(other) <= 8])
    chosen = {name.lower() for name in wanted}
    return [item for item in items if chosen.intersection(map(str.lower, names[item.id]))]


def sample(items: list[Item], limit: int, seed: int, scorer: type[Scorer] | None = None) -> list[Item]:
    """A seeded sample in the data's order, drawn as suits the scorer. With none, as runs of format 1 drew it."""
    shuffled = sorted(items, key=lambda item: shuffled_place(seed, item.id))
    priorities = scorer.priorities(shuffled, seed) if scorer else every_class_first(shuffled)
    order = sorted(range(len(shuffled)), key=priorities.__getitem__)
    chosen = {shuffled[index].id for index in order[:limit]}
    return [item for item in items if item.id in chosen]
