"""Fits the retinopathy grade on a frozen encoder's features and on the lesions that were found."""

from contextlib import suppress

import numpy as np

from agentbench.bench.suites.glaucoma.disease_labels import retinopathy_grade
from agentbench.core.errors import Declined, InputError
from agentbench.core.image import Array, load_picture
from agentbench.core.tool import Scene
from agentbench.tools.imaging.encoder import encoder
from agentbench.tools.retina.diseases import GRADES, lesion_features, whole_view
from agentbench.tools.retina.lesions import segment_lesions
from agentbench.training.card import Job, Say, markdown_table, save_card, save_network
from agentbench.training.examples import Example, deal_folds, load_examples
from agentbench.training.features import extract
from agentbench.training.linear import cross_validated, export_linear, fit_linear

SIZE = 448
# scikit-learn's C for the encoder's features and for the lesions', by cross-validation on IDRiD's training set.
STRENGTHS = (0.003, 1.0)
MIN_PER_GRADE = 2

ABOUT = """Grades diabetic retinopathy from 0 to 4, for equal priors. The sum of two logistic regressions: one on the
features of {encoder}, which reads the whole field at {size} px and is fetched on first use, and one on the counts,
sizes and sectors that the lesion network gives."""
LIMITS = """- New vessels and laser scars are not segmented, so the proliferative grade rests on the encoder alone.
- A grade with few examples, as the mild one usually is, is often missed.
- The lesion network may have been trained on some of these photographs, which flatters the figures above."""


def train_grade(job: Job, say: Say) -> str:
    examples = load_examples(job.data, lambda item: retinopathy_grade(item.reference) is not None)
    _require_every_grade(job, examples)
    backbone = encoder(job.encoder)
    size = SIZE if backbone.takes_any_size else backbone.size
    say(f"segmenting {len(examples)} photographs")
    found = [(example, row) for example in examples if (row := _lesions_of(job, example)) is not None]
    grades = _require_every_grade(job, examples := [example for example, _ in found])
    tables = (
        extract(backbone, (whole_view(e.picture, size) for e in examples), say),
        np.array([row for _, row in found]),
    )
    keys = [(e.reference.cluster, e.fingerprint, grade) for e, grade in zip(examples, grades, strict=True)]
    folds = np.array(deal_folds(keys, job.folds, job.seed))
    pairs = list(zip(tables, STRENGTHS, strict=True))
    chosen = np.sum([cross_validated(table, grades, folds, strength) for table, strength in pairs], axis=0).argmax(
        axis=1
    )
    heads = [fit_linear(table, grades, strength) for table, strength in pairs]
    exported = export_linear(np.hstack([head.slopes for head in heads]), heads[0].intercepts + heads[1].intercepts)
    save_network(job, "grade", exported, examples, encoder=job.encoder, size=size)
    rows: list[dict[str, object]] = [
        {
            "Grade": name,
            "Images": int((grades == grade).sum()),
            "Sensitivity": float((chosen[grades == grade] == grade).mean()),
            "Specificity": float((chosen[grades != grade] != grade).mean()),
        }
        for grade, name in enumerate(GRADES)
    ]
    return save_card(
        job,
        "grade",
        examples,
        about=ABOUT.format(encoder=job.encoder, size=size),
        method=f"{job.folds}-fold cross-validation by patient.",
        results=markdown_table(rows),
        limits=LIMITS,
    )


def _lesions_of(job: Job, example: Example) -> Array | None:
    with suppress(Declined):
        return lesion_features(segment_lesions(Scene(load_picture(example.item.path), None, job.out)))
    return None


def _require_every_grade(job: Job, examples: list[Example]) -> Array:
    grades = np.array([retinopathy_grade(example.reference) for example in examples], int)
    if (counts := np.bincount(grades, minlength=len(GRADES))).min() < MIN_PER_GRADE:
        raise InputError(
            f"{job.data[0]}: the grade needs {MIN_PER_GRADE} whole photographs of each dr_grade from 0 to 4, "
            f"but has {', '.join(map(str, counts))}"
        )
    return grades
