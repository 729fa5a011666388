"""A manifest's mask columns, and the data that a trained tool is only checked on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agentbench.bench.items import Dataset, Item, Masks
from agentbench.bench.suites.masks import read_region
from agentbench.core.errors import InputError
from agentbench.core.image import Array, load_picture
from agentbench.tools.trained.classifier import ANY_DISEASE
from agentbench.tools.trained.words import plain
from agentbench.training.card import Job, Rows, markdown_table
from agentbench.training.recipes.classifier_data import MASK_ENDING, labels_of, load_labelled
from agentbench.training.sampling import grouped


def load_masked(path: Path) -> Dataset:
    """Each item's `masks.lesions` has a file for every FINDING_mask cell, or None where the cell says none."""
    dataset = load_labelled(path)
    folder = path if path.is_dir() else path.parent

    def with_masks(item: Item) -> Item:
        masks = {plain(name): file for name, file in item.masks.lesions.items()} if item.masks else {}
        for column, text in item.reference.columns.items():
            if column.endswith(MASK_ENDING):
                file = None if text.lower() == "none" else folder / text.replace("\\", "/")
                if file and not file.is_file():
                    raise InputError(f"{path}: {column} {text!r} not found; paths are relative to the manifest")
                masks[plain(column.removesuffix(MASK_ENDING))] = file
        return replace(item, masks=Masks(lesions=masks))

    return replace(dataset, items=[with_masks(item) for item in dataset.items])


def masks_of(item: Item) -> dict[str, Path | None]:
    return item.masks.lesions if item.masks else {}


def groups_to_check(job: Job) -> dict[str, list[Item]]:
    """The images of `--check`, by their source and what their own labels or masks say of them."""
    items = [item for path in job.check for item in load_masked(path).items]
    labels = {path: row for data in job.check for path, row in labels_of(load_masked(data).items).items()}

    def described(item: Item) -> str:
        known = {name: present for name, present in labels[item.path].items() if name != ANY_DISEASE}
        for name, file in masks_of(item).items():
            known[name] = file is not None and bool(read_region(file, load_picture(item.path)).any())
        present = " and ".join(name for name in known if known[name])
        if not present and known:
            present = f"no {next(iter(known))}" if len(known) == 1 else "no finding"
        return f"{item.reference.source}, {present or 'unlabelled'}"

    return dict(sorted(grouped(items, described).items()))


def shares_found(group: str, classes: Sequence[str], found: Array) -> Mapping[str, object]:
    """A row of the card. `found` is image x finding."""
    shares = {name.capitalize(): float(found[:, column].mean()) for column, name in enumerate(classes)}
    return {"Source and label": group, "Images": len(found), **shares}


def checked_table(rows: Rows) -> str:
    lead = "On sources that took no part in training, the share of images in which it finds each:"
    return f"\n\n{lead}\n\n{markdown_table(rows)}" if rows else ""
