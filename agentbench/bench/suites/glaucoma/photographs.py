"""Recognises photographs that bring no questions of their own, by what the path holds."""

from importlib.resources import files as package_files
from pathlib import Path

from agentbench.bench.items import Dataset, Reference, glaucoma_item
from agentbench.bench.suites.glaucoma import drishti, folders, idrid, papila
from agentbench.bench.suites.glaucoma.manifest import load_manifest
from agentbench.bench.suites.table import TABLE_SUFFIXES
from agentbench.core.errors import InputError
from agentbench.core.files import require, walk
from agentbench.core.image import IMAGE_SUFFIXES

SAMPLE = "built-in sample"


def load_photographs(path: Path) -> Dataset:
    if require(path).is_file():
        if path.suffix.lower() in TABLE_SUFFIXES:
            return load_manifest(path)
        return _unlabelled(path.stem, path.parent, [path])
    files = list(walk(path))
    tables = [file for file in files if file.parent == path and file.suffix.lower() in TABLE_SUFFIXES]
    manifests = [table for table in tables if table.stem.lower() == "manifest"]
    if len(manifests) > 1:
        raise InputError(f"{path}: holds {' and '.join(file.name for file in manifests)}; name the one to use")
    if manifests:
        return load_manifest(manifests[0])
    if any(map(drishti.is_photograph, files)):
        return _alone(path, files, drishti.load_drishti(path, files))
    if any(map(idrid.is_photograph, files)):
        return _alone(path, files, idrid.load_idrid(path, files))
    if any(map(papila.is_photograph, files)):
        return papila.load_papila(path, files)
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        raise InputError(f"{path}: no images, manifest or FunBench task files in this folder")
    dataset = folders.load_refuge(path, images) or folders.load_class_folders(path, images)
    dataset = dataset or _unlabelled(path.resolve().name, path, images)
    dataset.notes.extend(f"{table.name} was not read; pass it as --data if it holds labels." for table in tables)
    return dataset


def load_sample() -> Dataset:
    """scikit-image's photograph of a normal left eye (CC0). Its side is left for the tools to find."""
    path = Path(str(package_files("skimage") / "data" / "retina.jpg"))
    item = glaucoma_item(path, Reference(image=path.name, source="scikit-image", glaucoma=False))
    return Dataset(SAMPLE, "glaucoma", [item])


def _alone(root: Path, files: list[Path], dataset: Dataset) -> Dataset:
    """A known data set, with a note if the folder also holds photographs that are no part of it."""
    others = sum(
        file.suffix.lower() in IMAGE_SUFFIXES and not file.name.lower().startswith(dataset.name[:5].lower())
        for file in files
    )
    if others:
        dataset.notes.append(f"{root.name} was read as {dataset.name}; its {others} other images are left out.")
    return dataset


def _unlabelled(name: str, root: Path, images: list[Path]) -> Dataset:
    items = [glaucoma_item(path, Reference(image=path.relative_to(root).as_posix(), source=name)) for path in images]
    return Dataset(items[0].reference.source, "glaucoma", items)
