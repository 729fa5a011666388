"""Derives the cutoffs from healthy eyes, and fits the glaucoma probability for equal priors."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from agentbench.bench.suites.roc import auc, ranked_scores
from agentbench.core.case import Eye
from agentbench.core.errors import Declined, InputError
from agentbench.core.files import write_whole
from agentbench.core.image import load_picture
from agentbench.core.tool import Scene
from agentbench.tools.glaucoma.calibration import BASES, FILE, Calibration, Feature, Logistic, Thinning, features
from agentbench.tools.glaucoma.geometry import ISNT, Outline, dice
from agentbench.tools.glaucoma.outline import find_outline
from agentbench.tools.glaucoma.rim import deepest_notch
from agentbench.tools.imaging.landmarks import locate_landmarks
from agentbench.tools.imaging.networks import Network
from agentbench.tools.imaging.quality import assess_quality
from agentbench.training.card import Job, Say, markdown_table, provenance, save_card
from agentbench.training.examples import Example, assign_folds, equal_strata, load_examples
from agentbench.training.held_out import unseen_outline

# Percentiles of healthy eyes: one in twenty is flagged, and one in a hundred strongly.
UNUSUAL, EXTREME, BORDERLINE = 95, 99, 90
MIN_PER_CLASS = 5

ABOUT = f"""Cutoffs and the glaucoma probability, fitted on the outline network's out-of-fold outlines.
The CDR cutoff, the ISNT tie tolerance and notching are the {UNUSUAL}th percentile of healthy eyes, and uncertain
notching the {BORDERLINE}th. Mild and severe thinning are their {100 - UNUSUAL}th and {100 - EXTREME}st percentile.
Where the data give no eye side, the landmark network's reading stands in. The probability is a logistic regression
on the standardised mean of the vertical CDR, the cup's share of the disc's area and the thinner vertical rim, with
each diagnosis in each source weighted equally."""
LIMITS = """- The probability assumes that glaucoma is as common as health. It is no risk in a screened population.
- Cutoffs follow those who drew the training cups. Recalibrate on your own labels before you rely on them.
- Glaucoma with a small cup is missed, and a large healthy cup is flagged."""


@dataclass(frozen=True)
class Measured:
    """An example as the tools read it from its file. `outline` is None if they declined."""

    example: Example
    fold: int
    outline: Outline | None
    eye: Eye


def measure(job: Job, net: Network | None, example: Example, fold: int) -> Measured:
    """Without a network of its own, the current weights read it as they would an image that they never saw."""
    scene = Scene(load_picture(example.item.path), example.reference.eye, job.out)
    landmarks = locate_landmarks(scene)
    outline = None
    if assess_quality(scene).gradable:
        with suppress(Declined):
            outline = find_outline(net, scene.picture, landmarks) if net else unseen_outline(scene).outline
    return Measured(example, fold, outline, landmarks.eye or landmarks.likely_eye)


def require_both_classes(job: Job, diagnoses: Sequence[bool | None]) -> None:
    counts = Counter(diagnoses)
    if min(counts[True], counts[False]) < MIN_PER_CLASS:
        raise InputError(
            f"{job.data[0]}: calibration needs {MIN_PER_CLASS} gradable eyes with glaucoma and {MIN_PER_CLASS} "
            f"without, but has {counts[True]} and {counts[False]}"
        )


def recalibrate(job: Job, say: Say) -> str:
    examples = [example for example in load_examples(job.data) if example.reference.glaucoma is not None]
    require_both_classes(job, [example.reference.glaucoma for example in examples])
    say(f"measuring {len(examples)} photographs")
    folds = assign_folds(examples, job.folds, job.seed)
    measured = [measure(job, None, example, fold) for example, fold in zip(examples, folds, strict=True)]
    return save_calibration(job, measured, "calibration")


def save_calibration(job: Job, measured: Sequence[Measured], command: str) -> str:
    labelled = [eye for eye in measured if eye.example.reference.glaucoma is not None]
    require_both_classes(job, [eye.example.reference.glaucoma for eye in labelled if eye.outline])
    examples = [eye.example for eye in labelled]
    results = markdown_table(_diagnosis_results(labelled))
    fitted = Calibration.model_validate({**fit_calibration(labelled).model_dump(), **provenance(examples)})
    write_whole(job.out / FILE, fitted.model_dump_json(indent=1) + "\n")
    method = (
        f"{job.folds}-fold cross-validation by patient: each eye's probability comes from a fit on the other folds. "
        "The verdict is a probability of 0.5 or more. An ungradable eye counts as wrong."
    )
    return save_card(
        job, "calibration", examples, command=command, about=ABOUT, method=method, results=results, limits=LIMITS
    )


def fit_calibration(measured: Sequence[Measured]) -> Calibration:
    eyes = [(eye.outline, eye.eye, eye.example.reference) for eye in measured if eye.outline]
    healthy = [(outline, outline.rim_widths(side)) for outline, side, label in eyes if not label.glaucoma]
    values = [features(outline) for outline, _, _ in eyes]
    truth = np.array([bool(label.glaucoma) for _, _, label in eyes])
    weights = equal_strata([label.source for _, _, label in eyes], truth)

    def logistic(names: tuple[Feature, ...]) -> Logistic:
        table = np.array([[row[name] for name in names] for row in values])
        mean, spread = table.mean(axis=0), table.std(axis=0) + 1e-9
        # The measurements say nearly the same, and a slope for each would fit their noise: they share one.
        shares = np.array([-1 if name == "thinner_vertical_rim" else 1 for name in names]) / spread / len(names)
        model = LogisticRegression().fit(((table - mean) @ shares)[:, None], truth, sample_weight=weights)
        slopes = model.coef_[0] * shares
        return Logistic(
            intercept=round(float(model.intercept_[0] - slopes @ mean), 4),
            coefficients=dict(zip(names, slopes.round(4).tolist(), strict=True)),
        )

    def level(values: Sequence[float], percentile: float) -> float:
        return round(float(np.percentile(values, percentile)), 3)

    notches = [deepest_notch(outline)[0] for outline, _ in healthy]
    rims = {name: [widths[name] for _, widths in healthy] for name in ISNT}
    return Calibration(
        cdr_cutoff=level([outline.vertical_cdr for outline, _ in healthy], UNUSUAL),
        tie_tolerance=0.02,
        thinning={
            name: Thinning(mild=level(widths, 100 - UNUSUAL), severe=level(widths, 100 - EXTREME))
            for name, widths in rims.items()
        },
        notch_uncertain=level(notches, BORDERLINE),
        notch_present=level(notches, UNUSUAL),
        models={basis: logistic(names) for basis, names in BASES.items()},
    )


def _by_source(measured: Sequence[Measured]) -> dict[str, list[Measured]]:
    sources = sorted({eye.example.reference.source for eye in measured})
    return {source: [eye for eye in measured if eye.example.reference.source == source] for source in sources}


def _diagnosis_results(measured: Sequence[Measured]) -> list[dict[str, object]]:
    folds = {eye.fold for eye in measured}
    fits = {fold: fit_calibration([eye for eye in measured if eye.fold != fold]) for fold in folds}
    rows: list[dict[str, object]] = []
    for source, eyes in _by_source(measured).items():
        truth = np.array([bool(eye.example.reference.glaucoma) for eye in eyes])
        if truth.any() and not truth.all():
            chance = np.array(
                [fits[eye.fold].probability(features(eye.outline)) if eye.outline else np.nan for eye in eyes]
            )
            scores = ranked_scores(truth, chance)
            sensitivity, specificity = (scores[truth] >= 0.5).mean(), (scores[~truth] < 0.5).mean()
            rows.append(
                {
                    "Source": source,
                    "Glaucoma": int(truth.sum()),
                    "Healthy": int((~truth).sum()),
                    "AUC": float(auc(truth, scores)[0]),
                    "Sensitivity": sensitivity,
                    "Specificity": specificity,
                    "Balanced accuracy": (sensitivity + specificity) / 2,
                }
            )
    return rows


def outline_results(measured: Sequence[Measured]) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for source, eyes in _by_source(measured).items():
        errors = []
        for eye in eyes:
            if (ours := eye.outline) and (truth := eye.example.outline):
                stated = eye.example.reference.vertical_cdr
                cdr = truth.vertical_cdr if stated is None else stated
                errors.append((abs(ours.vertical_cdr - cdr), dice(ours.disc, truth.disc), dice(ours.cup, truth.cup)))
        means = np.mean(errors, axis=0).tolist() if errors else [None] * 3
        scores = dict(zip(("Vertical CDR MAE", "Disc Dice", "Cup Dice"), means, strict=True))
        rows.append({"Source": source, "Images": len(eyes), "Gradable": len(errors), **scores})
    return rows
