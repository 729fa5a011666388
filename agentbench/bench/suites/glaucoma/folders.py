"""Layouts in which names carry the labels: REFUGE, and one folder a class, as LAG has."""

import re
from pathlib import Path

from agentbench.bench.items import Dataset, Masks, Reference, glaucoma_item
from agentbench.bench.suites.table import column_name

REFUGE_NAME = re.compile(r"([gnVT])\d{4}")
CLASSES = {
    **dict.fromkeys(("glaucoma", "glaucomatous", "suspicious_glaucoma", "positive", "1"), True),
    **dict.fromkeys(("non_glaucoma", "nonglaucoma", "no_glaucoma", "normal", "healthy", "negative", "0"), False),
}
SPLITS = {"train": "train", "training": "train", "val": "validation", "validation": "validation", "test": "test"}
# Folders that hold pictures of labels, not of eyes.
NOT_PHOTOGRAPHS = re.compile(r"masks?|attention_maps?|annotations?|labels?|illustrations?|gts?")


def _is_label_picture(path: Path, root: Path) -> bool:
    folders = (column_name(part) for part in path.relative_to(root).parts[:-1])
    return any(NOT_PHOTOGRAPHS.fullmatch(word) for folder in folders for word in (folder, folder.split("_")[-1]))


def load_refuge(root: Path, images: list[Path]) -> Dataset | None:
    named = [path for path in images if REFUGE_NAME.fullmatch(path.stem)]
    masks = {path.stem: path for path in named if path.suffix.lower() in (".bmp", ".png")}
    photographs = [p for p in named if p.suffix.lower() == ".jpg" and not _is_label_picture(p, root)]
    if not photographs or len(named) < len(images) / 2:
        return None
    items = []
    for path in photographs:
        reference = Reference(
            image=path.relative_to(root).as_posix(),
            source="REFUGE",
            split={"V": "validation", "T": "test"}.get(path.stem[0], "train"),
            glaucoma={"g": True, "n": False}.get(path.stem[0]),
        )
        items.append(glaucoma_item(path, reference, Masks(masks[path.stem]) if path.stem in masks else None))
    unnamed = sum(item.reference.glaucoma is None for item in items)
    note = f"REFUGE: {unnamed} file names carry no diagnosis. List them in a manifest to score it."
    return Dataset("REFUGE", "glaucoma", items, [note] if unnamed else [])


def load_class_folders(root: Path, images: list[Path]) -> Dataset | None:
    """Taken for one only if it has both classes: a folder named Normal beside Drusen says nothing of glaucoma."""
    name, items = root.resolve().name, []
    for path in (path for path in images if not _is_label_picture(path, root)):
        folders = [column_name(part) for part in reversed(path.relative_to(root).parts[:-1])]
        reference = Reference(
            image=path.relative_to(root).as_posix(),
            source=name,
            split=next((SPLITS[folder] for folder in folders if folder in SPLITS), None),
            glaucoma=next((CLASSES[folder] for folder in folders if folder in CLASSES), None),
        )
        items.append(glaucoma_item(path, reference))
    if not {True, False} <= {item.reference.glaucoma for item in items}:
        return None
    return Dataset(name, "glaucoma", items, ["Diagnoses were read from the folder names."])
