"""`agentbench train`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agentbench.cli.console import say

ENCODER_HELP = "timm:NAME, hf:ID_OR_FOLDER (an MLLM gives its vision tower) or retfound:FILE."
RECIPES = {
    "landmarks": "landmarks:train_landmarks",
    "outline": "outline:train_outline",
    "calibration": "calibration:recalibrate",
    "lesions": "lesions:train_lesions",
    "grade": "grade:train_grade",
    "diseases": "diseases:train_diseases",
    "evidence": "evidence:train_evidence",
    "examples": "reasoner_examples:export_examples",
    "reasoner": "reasoner:train_reasoner",
}


def train(
    part: Annotated[str, Argument(help=f"One of {', '.join(RECIPES)}.")],
    data: Annotated[list[Path], Option(help="A manifest or a known data set; for reasoner, a folder of examples.")],
    out: Annotated[Path, Option(help="The folder to write to. Use it later with run --weights.")],
    steps: Annotated[int | None, Option(min=1, help="Default: the recipe's own.")] = None,
    folds: Annotated[int, Option(min=2, help="For cross-validation.")] = 3,
    seed: Annotated[int, Option(min=0)] = 0,
    encoder: Annotated[str | None, Option(help=f"For grade, diseases and evidence: {ENCODER_HELP}")] = None,
    weights: Annotated[Path | None, Option(help="For examples: weights that replace the shipped ones.")] = None,
    evidence: Annotated[str | None, Option(help="For examples: outlines, heads or both.")] = None,
    model: Annotated[str | None, Option(help="For reasoner: the hf: model to tune.")] = None,
) -> None:
    """Train a tool's weights, recalibrate the cutoffs, or tune the reasoner.

    \b
    Examples:
      agentbench train calibration --data clinic/manifest.csv --out weights
      agentbench train outline --data REFUGE --data Drishti-GS --out weights
      agentbench train examples --data REFUGE --out examples
      agentbench train reasoner --data examples --out adapter
    """
    from agentbench.core.errors import unknown
    from agentbench.training.card import Job

    if part not in RECIPES:
        raise unknown("part to train", part, RECIPES)
    given = {"encoder": encoder, "weights": weights, "evidence": evidence, "model": model}
    job = Job.checked(part, tuple(data), out, steps, folds, seed, given)
    module, _, recipe = RECIPES[part].partition(":")
    print(getattr(import_module(f"agentbench.training.recipes.{module}"), recipe)(job, say))
