"""FunBench's task files, as released or as `agentbench prepare questions` writes them."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from agentbench.bench.items import Dataset, Item, Masks, Reference
from agentbench.bench.suites.funbench.sources import idrid_masks, patient_of
from agentbench.core.case import LETTERS, Question
from agentbench.core.errors import InputError
from agentbench.core.files import read_json, require, walk

TASK_FILE = re.compile(r"(L[1-4][a-z])\d*-.+\.json", re.IGNORECASE)
OWN_MARK = "built by agentbench"
# Left in an image root by `agentbench prepare funbench`, with what a run on it must say.
PREPARED = "prepared.json"
# Some released descriptions list a word's letters where its findings belong.
GARBLED = re.compile(r"shows \w?(, \w?)* and +\w?\.")


def task_files(path: Path) -> list[Path]:
    """Looks only where the release keeps them, since a folder of images can be large."""
    if path.is_file():
        return [path] if TASK_FILE.fullmatch(path.name) else []
    levels = [entry for pattern in ("L[1-4]*", "*/L[1-4]*") for entry in sorted(path.glob(pattern))]
    visible = [entry for entry in levels if not entry.relative_to(path).parts[0].startswith((".", "__MACOSX"))]
    files = {file for entry in visible for file in (walk(entry) if entry.is_dir() else [entry])}
    found: dict[str, Path] = {}
    for file in sorted(files):
        if TASK_FILE.fullmatch(file.name) and (other := found.setdefault(file.stem, file)) != file:
            raise InputError(f"{path}: holds {file.name} twice, in {other.parent} and {file.parent}; name one set")
    return list(found.values())


def load_funbench(path: Path, images: Path | None) -> Dataset:
    """Without `images`, the paths lead nowhere: that is enough to score answers."""
    folders = {entry.name.lower(): entry.name for entry in require(images).iterdir()} if images else {}

    @cache
    def located(key: str) -> tuple[Path, Masks | None]:
        first, slash, rest = key.partition("/")
        if images is None:
            return Path(key), None
        # The task files and the crop table spell Retinal-Lesions differently.
        image = images / (key if first in folders.values() else folders.get(first.lower(), first) + slash + rest)
        return image, idrid_masks(image)

    items, own = [], False
    for file in task_files(path):
        content = read_json(file)
        if not isinstance(content, dict) or not isinstance(content.get("data"), dict):
            raise InputError(f"{file}: a task file needs a 'data' object that maps image keys to records")
        own = own or (isinstance(content.get("info"), dict) and OWN_MARK in content["info"])
        for key, record in content["data"].items():
            try:
                item = _item(file, _safe(key), record)
                image, masks = located(key)
                items.append(replace(item, path=image, masks=_masks(record, images) or masks))
            except ValueError as error:
                raise InputError(f"{file}, record {key!r}: {error}") from None
    if not items:
        raise InputError(f"{path}: the task files hold no questions")
    return Dataset("own questions" if own else "FunBench", "funbench", items)


def garbled_note(items: list[Item]) -> Iterator[str]:
    if count := sum(bool(item.described and GARBLED.search(item.described)) for item in items):
        yield f"{count} released descriptions are garbled. They are sent as released."


def missing_by_source(items: list[Item]) -> dict[str, tuple[int, int]]:
    """For each source, the images that are missing and those that are wanted."""
    sources = {item.path: item.reference.source for item in items}
    missing = Counter(source for path, source in sources.items() if not path.is_file())
    return {source: (missing[source], count) for source, count in sorted(Counter(sources.values()).items())}


def _safe(key: object) -> str:
    if not isinstance(key, str) or not key or "\0" in key:
        raise ValueError("a key must be a path under the image root")
    if PureWindowsPath(key).anchor or ".." in re.split(r"[/\\]", key):
        raise ValueError(f"{key!r} leaves the image root")
    return sys.intern(key)


def _item(file: Path, key: str, record: Any) -> Item:
    if not isinstance(record, dict) or not isinstance(raw := record.get("raw_data"), dict):
        raise ValueError("raw_data is missing")
    options, stated, described = raw.get("options"), raw.get("gt"), record.get("E-mode2")
    for name, text in {
        "E-mode3": record.get("E-mode3"),
        "gt": record.get("gt"),
        "question": raw.get("question"),
    }.items():
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"{name} is missing, or is not text")
    if not isinstance(options, list) or not all(isinstance(option, str) for option in options):
        raise ValueError("options must be a list of texts")
    if not 2 <= len(options) <= len(LETTERS):
        raise ValueError(f"a question needs 2 to {len(LETTERS)} options, not {len(options)}")
    if not isinstance(described, str | None):
        raise ValueError("E-mode2 must be text or null")
    several = isinstance(stated, list)
    question = Question(record["E-mode3"], sys.intern(raw["question"]), tuple(map(sys.intern, options)), several)
    truth = tuple(sorted({letter.strip() for letter in record["gt"].split(",")}))
    if not set(truth) <= set(LETTERS[: len(options)]):
        raise ValueError(f"gt is {record['gt']!r}, but the options run from A to {LETTERS[len(options) - 1]}")
    if set(question.texts_of(truth)) != set(map(str, stated if isinstance(stated, list) else [stated])):
        raise ValueError(f"gt {record['gt']!r} and raw_data's gt {stated!r} disagree")
    source = sys.intern(str(record.get("source") or key.partition("/")[0]))
    reference = Reference(
        image=key,
        source=source,
        task=sys.intern(f"L{file.stem[1:3].lower()}"),
        subtask=sys.intern(file.stem),
        patient=str(record["patient"]) if record.get("patient") else patient_of(source, key),
        truth=truth,
        columns=record.get("columns") or {},
    )
    return Item(f"{file.stem}:{key}", Path(), question, reference, described=described or None)


def _masks(record: dict[str, Any], images: Path | None) -> Masks | None:
    if images is None or not isinstance(keys := record.get("masks"), dict):
        return None
    paths = {name: None if key is None else images / _safe(key) for name, key in keys.items()}
    return Masks(paths.pop("combined", None), paths.pop("disc", None), paths.pop("cup", None), paths)
