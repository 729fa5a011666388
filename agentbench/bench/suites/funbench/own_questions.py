"""Builds FunBench-format questions, in our own wordings, from a user's labels and masks."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentbench.agents.fundus.lesions import holds
from agentbench.bench.controls.tool_overrides import expert_lesions
from agentbench.bench.items import Item, Reference
from agentbench.bench.suites.funbench.answer_trees import task_path
from agentbench.bench.suites.funbench.task_files import OWN_MARK, task_files
from agentbench.bench.suites.funbench.wordings import WORDINGS
from agentbench.bench.suites.glaucoma.disease_labels import disease_labels, findings_of, retinopathy_grade
from agentbench.bench.suites.glaucoma.photographs import load_photographs
from agentbench.bench.suites.selection import Selection, select, shuffled_place
from agentbench.core.case import Question
from agentbench.core.errors import InputError, unknown
from agentbench.core.files import write_whole
from agentbench.core.image import load_picture
from agentbench.tools.glaucoma.geometry import ISNT
from agentbench.tools.retina.diseases import AMD, ANY_DISEASE, DISEASES, GRADES, RETINOPATHY, WET_AMD, diseases_named
from agentbench.tools.retina.lesions import LESIONS

NONE, NORMAL, OTHER = "Not observed in the image", "No abnormality", "Other abnormalities"
KINDS = ("Fundus image", "Landscape photograph", "Satellite picture", "Tissue slide")
MODALITIES = {
    "cfp": "Colour fundus photography",
    "oct": "Optical coherence tomography",
    "uwf": "Ultra-wide field photography",
}
SECTORS = {name: f"{name.capitalize()} to the optic disc" for name in ISNT}
SIZES = (
    "Up to 0.5 disc area",
    *(f"Between {n / 2} and {n / 2 + 0.5} disc areas" for n in (1, 2, 3)),
    "More than 2.0 disc areas",
)
COUNTS = ("Up to 5", *(f"Between {n} and {n + 10}" for n in (5, 15, 25)), "More than 35")
GRADE_OPTIONS = tuple(f"{grade} {RETINOPATHY}".capitalize() for grade in GRADES)
AMD_OPTIONS = (f"No {AMD}", f"Nonexudative {AMD}", f"Exudative {AMD}")
OFFERED_DISEASES = 4


@dataclass(frozen=True)
class Draft:
    """`name` is the task file's stem. `fill` completes the wording."""

    name: str
    options: Sequence[str]
    truth: Sequence[str]
    several: bool = False
    fill: tuple[tuple[str, str], ...] = ()


def build_questions(
    data: Path, out: Path, selection: Selection, advanced: Callable[[int, int], None], keep_test: bool = True
) -> tuple[Path, Counter[str]]:
    """Gives the image root that the keys are under, and how many questions each task has."""
    for task in (
        task for task in selection.tasks if not any(name.lower().startswith(task.lower()) for name in WORDINGS)
    ):
        raise unknown("task", task, WORDINGS.keys() - {"glaucoma"})
    if out.exists() and task_files(out):
        raise InputError(f"{out}: holds task files already; give a new --out")
    items = select(load_photographs(data), Selection(split=selection.split)).items
    items = [item for item in items if keep_test or item.reference.split != "test"]
    paths = [path.absolute() for item in items for path in (item.path, *(item.masks.files if item.masks else ()))]
    root = Path(
        os.path.commonpath([(data if data.is_dir() else data.parent).absolute(), *map(os.path.normpath, paths)])
    )
    seen = Counter(name for item in items for name, has in disease_labels(item.reference).items() if has)
    vocabulary = [name for name in DISEASES if seen[name] and name != WET_AMD]
    wanted, files = tuple(task.lower() for task in selection.tasks or "L"), dict[str, dict[str, Any]]()
    for done, item in enumerate(items, 1):
        drafts = [
            *_of_labels(item.reference, selection.seed),
            *_of_diseases(item.reference, vocabulary, bool(seen[AMD]), selection.seed),
        ]
        if any("l3".startswith(task[:2]) for task in wanted):
            drafts += _of_lesions(item)
        for draft in (draft for draft in drafts if draft.name.lower().startswith(wanted)):
            files.setdefault(draft.name, {})[_key(item.path, root)] = _record(item, draft, root, selection.seed)
        advanced(done, len(items))
    if not files:
        raise InputError(
            f"{data}: no label gives such a question; it takes eye, findings, dr_grade, modality or lesion masks"
        )
    for name, records in files.items():
        info = {OWN_MARK: True, "number of images": len(records)}
        write_whole(task_path(out, name), json.dumps({"info": info, "data": records}, indent=1))
    return root, sum((Counter({name[:3]: len(records)}) for name, records in files.items()), Counter())


def _key(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _record(item: Item, draft: Draft, root: Path, seed: int) -> dict[str, Any]:
    place, reference = f"{draft.name}:{item.id}", item.reference
    options = tuple(sorted(draft.options, key=lambda option: shuffled_place(seed, place + option)))
    wordings = WORDINGS[draft.name[:3]]
    text = wordings[shuffled_place(seed, place)[0] % len(wordings)].format(**dict(draft.fill))
    question = Question.worded(text, options, draft.several)
    record: dict[str, Any] = {
        "E-mode2": None,
        "E-mode3": question.prompt,
        "gt": ",".join(question.letters_of(list(draft.truth))),
        "raw_data": {
            "options": options,
            "question": text,
            "gt": list(draft.truth) if draft.several else draft.truth[0],
        },
        "source": reference.source,
        "patient": reference.patient,
        "columns": {name: text for name, text in reference.columns.items() if name != "report"},
    }
    if masks := item.masks:
        files = {name: path for name in ("combined", "disc", "cup") if (path := getattr(masks, name))}
        record["masks"] = {name: path and _key(path, root) for name, path in (files | masks.lesions).items()}
    return record


def _of_labels(reference: Reference, seed: int) -> Iterator[Draft]:
    if (modality := reference.columns.get("modality", "").lower()) and modality not in MODALITIES:
        raise InputError(f"{reference.image}: modality is {modality!r}; use {', '.join(MODALITIES)}")
    if modality:
        yield Draft("L1a-coarse_modality_perception", KINDS, KINDS[:1])
        yield Draft("L1b-fine_modality_perception", [*MODALITIES.values(), "Ultrasound"], [MODALITIES[modality]])
    if reference.eye and modality != "oct":
        side = ("left", "right")[shuffled_place(seed, reference.image)[0] % 2]
        truth = ["Optic disc" if side == reference.eye else "Fovea"]
        yield Draft("L2a-od_fovea_positioning", ("Optic disc", "Fovea"), truth, fill=(("side", side),))
        yield Draft("L2b-laterality", ("Left eye", "Right eye"), [f"{reference.eye.capitalize()} eye"])
    if (grade := retinopathy_grade(reference)) is not None:
        yield Draft("L4c-dr_grading", GRADE_OPTIONS, [GRADE_OPTIONS[grade]])


def _of_diseases(reference: Reference, vocabulary: list[str], has_amd: bool, seed: int) -> Iterator[Draft]:
    labels, findings = disease_labels(reference), findings_of(reference)
    if ANY_DISEASE not in labels:
        return
    yield Draft("L4a-binary_condition_diagnosis", ("Yes", "No"), ["Yes" if labels[ANY_DISEASE] else "No"])
    if findings and vocabulary and all(name in labels for name in DISEASES):
        has = [name for name in vocabulary if labels[name]]
        others = sorted(set(vocabulary) - set(has), key=lambda name: shuffled_place(seed, reference.image + name))
        offered = [name.capitalize() for name in (*has, *others[: max(1, OFFERED_DISEASES - len(has))])]
        unnamed = labels[ANY_DISEASE] and not all(map(diseases_named, findings))
        truth = [*(name.capitalize() for name in has), *([OTHER] * unnamed)] or [NORMAL]
        yield Draft("L4b-multi_condition_diagnosis", [*offered, OTHER, NORMAL], truth, several=True)
    if has_amd and findings:
        dry = re.search(r"\bdry\b|non.?exudative", " ".join(findings))
        kind = 2 if labels.get(WET_AMD) else 1 if labels.get(AMD) and dry else None if labels[ANY_DISEASE] else 0
        if kind is not None:
            yield Draft("L4d-amd_categorization", AMD_OPTIONS, [AMD_OPTIONS[kind]])


def _of_lesions(item: Item) -> Iterator[Draft]:
    """Sectors need the eye column: nasal and temporal are not guessed for a label."""
    if not (item.masks and item.masks.lesions):
        return
    for lesion, burden in expert_lesions(item.masks, load_picture(item.path), item.reference.eye).found.items():
        number, name, fill = (LESIONS.index(lesion), lesion.capitalize(), (("lesion", lesion.replace("_", " ")),))
        yield Draft(
            f"L3a{number}-lesion_recognition-{name}", ("Yes", "No"), ["Yes" if burden.count else "No"], fill=fill
        )
        if burden.sectors is not None:
            truth = [SECTORS[sector] for sector in burden.sectors] or [NONE]
            yield Draft(f"L3b{number}-lesion_localization-{name}", [*SECTORS.values(), NONE], truth, True, fill)
        for task, bins, value in (
            ("c{}-lesion_size_estimation", SIZES, burden.disc_areas),
            ("d{}-lesion_counting", COUNTS, burden.count),
        ):
            if value is not None:
                truth = [option for option in bins if burden.count and holds(option, value)] or [NONE]
                yield Draft(f"L3{task.format(number)}-{name}", [*bins, NONE], truth, fill=fill)
