"""Fits the disease findings on a frozen encoder's features."""

import numpy as np

from agentbench.bench.suites.glaucoma.disease_labels import disease_labels
from agentbench.bench.suites.roc import auc
from agentbench.core.errors import InputError
from agentbench.tools.imaging.encoder import encoder
from agentbench.tools.retina.diseases import ANY_DISEASE, DISEASES, whole_view
from agentbench.training.card import Job, Say, markdown_table, save_card, save_network
from agentbench.training.examples import assign_folds, load_examples
from agentbench.training.features import extract
from agentbench.training.linear import best_strength, export_linear, fit_linear

MIN_PER_CLASS = 20

ABOUT = f"""The probability of each disease that has {MIN_PER_CLASS} examples or more, for equal priors. One logistic
regression each on the features of {{encoder}}, which reads the whole field at {{size}} px
and is fetched on first use."""
LIMITS = """- At this size small lesions are invisible, so early retinopathy is often missed.
- "Any disease" means the diseases of its training data. Its false alarms rise on other cameras.
- Probabilities assume that a disease is as common as its absence. They are no risk in a population."""


def train_diseases(job: Job, say: Say) -> str:
    examples = load_examples(job.data, lambda item: bool(disease_labels(item.reference)))
    labels = [disease_labels(example.reference) for example in examples]
    classes = [
        name
        for name in (ANY_DISEASE, *DISEASES)
        if all(sum(row.get(name) is state for row in labels) >= MIN_PER_CLASS for state in (True, False))
    ]
    if not classes:
        raise InputError(
            f"{job.data[0]}: diseases need a findings column, with {MIN_PER_CLASS} eyes that have a disease "
            f"and {MIN_PER_CLASS} that do not"
        )
    folds = np.array(assign_folds(examples, job.folds, job.seed))
    size = (backbone := encoder(job.encoder)).size
    features = extract(backbone, (whole_view(e.picture, size) for e in examples), say)
    heads, rows = [], []
    for name in classes:
        say(f"fitting {name}")
        known = np.array([name in row for row in labels])
        truth = np.array([row[name] for row in labels if name in row])
        strength, logits = best_strength(features[known], truth, folds[known])
        heads.append(fit_linear(features[known], truth, strength))
        odds = logits[:, 1] - logits[:, 0]
        rows.append(
            {
                "Finding": name,
                "With": int(truth.sum()),
                "Without": int((~truth).sum()),
                "AUC": float(auc(truth, odds)[0]),
                "Sensitivity": float((odds[truth] >= 0).mean()),
                "Specificity": float((odds[~truth] < 0).mean()),
            }
        )
    exported = export_linear([head.slopes[1] for head in heads], [head.intercepts[1] for head in heads])
    save_network(job, "diseases", exported, examples, encoder=job.encoder, size=size, classes=classes)
    return save_card(
        job,
        "diseases",
        examples,
        about=ABOUT.format(encoder=job.encoder, size=size),
        method=f"{job.folds}-fold cross-validation by patient, which also chose among three penalties.",
        results=markdown_table(rows),
        limits=LIMITS,
    )
