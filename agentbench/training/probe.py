"""E-mode I: a linear head for each task on a frozen encoder, stored as a run like any other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from agentbench.agents.fundus.topics import NOTHING, grade_in, says
from agentbench.bench.experiment.plan import describe
from agentbench.bench.items import Dataset, Item
from agentbench.bench.store.schema import PROBE, Arm, Preview, Result, RunInfo
from agentbench.bench.store.writer import Record, new_folder, open_store, provenance
from agentbench.bench.suites.catalogue import open_dataset
from agentbench.bench.suites.funbench.own_questions import build_questions
from agentbench.bench.suites.funbench.task_files import load_funbench, task_files
from agentbench.bench.suites.options import DataOptions
from agentbench.bench.suites.selection import Selection
from agentbench.core.answer import Answer
from agentbench.core.case import LETTERS
from agentbench.core.errors import BadImage, InputError
from agentbench.core.image import Array, load_picture
from agentbench.tools.imaging.encoder import encoder
from agentbench.tools.imaging.fingerprint import Fingerprints, fingerprint
from agentbench.tools.retina.diseases import diseases_named
from agentbench.training.card import Say
from agentbench.training.examples import deal_folds
from agentbench.training.features import extract
from agentbench.training.linear import best_strength, fit_linear

PROBED = ("L2", "L3a", "L4")
INNER_FOLDS = 3
CROSS_VALIDATED = (
    "E-mode I had no development data, so each answer comes from {}-fold cross-validation by patient on "
    "these questions."
)


@dataclass(frozen=True)
class Probe:
    encoders: tuple[str, ...]
    data: Path
    images: Path | None
    dev: Path | None
    selection: Selection
    image_size: int | None
    folds: int
    out: Path | None


def run_probe(probe: Probe, say: Say) -> Path:
    dataset = _questions(probe)
    dev = _development(probe.dev, dataset.items, probe.selection.seed) if probe.dev else []
    note = (
        f"E-mode I was fitted on {len({item.path for item in dev})} development images."
        if dev
        else CROSS_VALIDATED.format(probe.folds)
    )
    marks, previews, corrupt = dict[Path, str](), dict[Path, tuple[Preview, bytes]](), dict[Path, str]()
    for path in dict.fromkeys(item.path for item in (*dataset.items, *dev)):
        try:
            small = (picture := load_picture(path)).shrunk(256)
            marks[path] = fingerprint(picture)
            previews[path] = (Preview(image=small.digest, width=picture.width, height=picture.height), small.jpeg())
        except BadImage as error:
            corrupt[path] = str(error)
    tested, dev = ([item for item in items if item.path in marks] for items in (dataset.items, dev))
    _refuse_overlap(tested, dev, marks)
    answers, identities = [], {}
    for name in probe.encoders:
        say(f"encoding {len(marks)} images with {name}")
        backbone = encoder(name)
        size = probe.image_size or backbone.size
        views = (load_picture(path).resized(size, stretch=True).pixels for path in marks)
        features = dict(zip(marks, extract(backbone, views, say), strict=True))
        answers.append(dict(_answers(tested, dev, features, marks, probe)))
        identities[name] = {"name": name, "checkpoint": backbone.identity, "image_size": size}
    info = RunInfo(
        **provenance(),
        data=describe(replace(dataset, notes=[*dataset.notes, note])),
        arms=tuple(
            Arm(label=f"probe {name}", graph=PROBE, model=name, mode="emode1", cases=len(dataset.items))
            for name in probe.encoders
        ),
        seed=probe.selection.seed,
        models=identities,
        code={"fit": f"{probe.folds} folds, {probe.image_size} px, {describe(replace(dataset, items=dev)).digest}"},
    )
    with open_store(folder := probe.out or new_folder(), info, dataset.items) as store:
        for arm, chosen in enumerate(answers):
            for number, item in enumerate(dataset.items):
                if item.path in corrupt:
                    store.commit(
                        Record(number, arm, Result(answer=Answer(status="bad_input", reply=corrupt[item.path])))
                    )
                    continue
                preview, content = previews[item.path]
                result = Result(answer=chosen[item.id], preview=preview)
                store.commit(Record(number, arm, result, images={f"{preview.image}.jpg": content}))
    return folder


def _questions(probe: Probe) -> Dataset:
    if not task_files(probe.data):
        raise InputError(
            f"{probe.data}: holds no FunBench task files; agentbench prepare questions builds them from a manifest"
        )
    for task in (task for task in probe.selection.tasks if not task.lower().startswith(tuple(map(str.lower, PROBED)))):
        raise InputError(f"E-mode I covers {', '.join(PROBED)}, not {task}")
    present = [name for name in PROBED if any(file.stem.startswith(name) for file in task_files(probe.data))]
    return open_dataset(
        DataOptions(data=probe.data, images=probe.images),
        replace(probe.selection, tasks=probe.selection.tasks or present or PROBED),
    )


def _head_of(item: Item) -> tuple[str, str]:
    """A subtask goes by its lesion, since its number differs from set to set."""
    task, lesion = item.reference.task, item.reference.subtask.rpartition("-")[2].lower()
    return task, lesion if task == "L3a" else ""


def _meaning(item: Item, option: str) -> str:
    """What choosing an option says of the image, in words that FunBench's questions and our own share."""
    task, text = item.reference.task, option.strip().lower()
    if task == "L2a":
        return "disc on the left" if ("disc" in text) == says(r"\bleft", item.question.text) else "disc on the right"
    if task == "L4c":
        return f"grade {grade_in(text)}"
    if task in ("L4b", "L4d") and says(NOTHING, text):
        return "normal"
    if task == "L4b" and text.startswith("other"):
        return "other"
    return named[0] if task == "L4b" and len(named := diseases_named(text)) == 1 else text


def _true(item: Item) -> list[str]:
    return [_meaning(item, option) for option in item.question.texts_of(item.reference.truth or ())]


def _development(manifest: Path, tested: Sequence[Item], seed: int) -> list[Item]:
    tasks = sorted({item.reference.task for item in tested})
    with TemporaryDirectory() as scratch:
        root, _ = build_questions(
            manifest, Path(scratch), Selection(tasks, seed=seed), lambda done, total: None, keep_test=False
        )
        dev = load_funbench(Path(scratch), root).items
    for head in sorted({_head_of(item) for item in tested}):
        if len({label for item in dev if _head_of(item) == head for label in _true(item)}) < 2:
            raise InputError(
                f"{manifest}: has no two classes for {' '.join(head).strip()}; add labels, or choose --tasks"
            )
    return dev


def _refuse_overlap(tested: Sequence[Item], dev: Sequence[Item], marks: dict[Path, str]) -> None:
    images = list({item.path: item for item in tested}.values())
    prints = Fingerprints([marks[item.path] for item in images])
    patients = {item.reference.cluster for item in images}
    for item in {item.path: item for item in dev}.values():
        for twin in prints.matches(marks[item.path]):
            raise InputError(
                f"{item.path}: this development image is also under test, as {images[twin].reference.image}"
            )
        if item.reference.patient and item.reference.cluster in patients:
            raise InputError(f"{item.path}: patient {item.reference.patient} is in the development data and under test")


def _answers(
    tested: Sequence[Item], dev: Sequence[Item], features: dict[Path, Array], marks: dict[Path, str], probe: Probe
) -> Iterator[tuple[str, Answer]]:
    def folds(items: Sequence[Item], count: int) -> Array:
        keys = [(item.reference.cluster, marks[item.path], tuple(sorted(_true(item)))) for item in items]
        return np.array(deal_folds(keys, count, probe.selection.seed))

    for head in sorted({_head_of(item) for item in tested}):
        own = [item for item in tested if _head_of(item) == head]
        outer = np.zeros(len(own)) if dev else folds(own, probe.folds)
        for fold in np.unique(outer):
            rest = [item for item, other in zip(own, outer, strict=True) if other != fold]
            fitted = [item for item in dev if _head_of(item) == head] or rest
            asked = [item for item, other in zip(own, outer, strict=True) if other == fold]
            scores = _scores(fitted, folds(fitted, INNER_FOLDS), asked, features) if fitted else {}
            for index, item in enumerate(asked):
                yield (item.id, _answer(item, {label: float(values[index]) for label, values in scores.items()}))


def _scores(
    fitted: Sequence[Item], folds: Array, asked: Sequence[Item], features: dict[Path, Array]
) -> dict[str, Array]:
    """Each class's logit for each question asked: one head, or one for each class where several may be true."""
    known, unknown = (np.stack([features[item.path] for item in items]) for items in (fitted, asked))

    def logits(rows: Array, labels: Array) -> dict[object, Array]:
        if len(np.unique(labels)) < 2:
            return {}
        head = fit_linear(known[rows], labels, best_strength(known[rows], labels, folds[rows])[0])
        return dict(zip(head.classes.tolist(), head.logits(unknown).T, strict=True))

    truths = [_true(item) for item in fitted]
    if not any(item.question.several for item in (*fitted, *asked)):
        return {
            str(name): row for name, row in logits(np.arange(len(fitted)), np.array([t[0] for t in truths])).items()
        }
    scores = {}
    for label in sorted({label for truth in truths for label in truth}):
        rows = np.flatnonzero(
            [any(_meaning(item, option) == label for option in item.question.options) for item in fitted]
        )
        if found := logits(rows, np.array([label in truths[row] for row in rows])):
            scores[label] = found[True]
    return scores


def _answer(item: Item, scores: dict[str, float]) -> Answer:
    meanings = {letter: _meaning(item, option) for letter, option in zip(LETTERS, item.question.options, strict=False)}
    offered = {letter: scores[meaning] for letter, meaning in meanings.items() if meaning in scores}
    if not offered:
        return Answer(status="ungradable", reply="The head was fitted on none of these options.")
    best = max(offered, key=lambda letter: offered[letter])
    several = item.question.several and meanings[best] != "normal"
    letters = tuple(x for x in offered if x == best or (several and offered[x] > 0 and meanings[x] != "normal"))
    return Answer(
        letters=letters, reply="Logits: " + ", ".join(f"{letter} {value:.2f}" for letter, value in offered.items())
    )
