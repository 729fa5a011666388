"""Cutoffs and the glaucoma model. They depend on who drew the cups, so they are stored with the weights."""

from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, ValidationError, model_validator
from scipy.special import expit

from agentbench.core.errors import invalid
from agentbench.core.files import read_json
from agentbench.core.frozen import Frozen
from agentbench.tools.glaucoma.geometry import ISNT, Outline, Quadrant, area
from agentbench.tools.imaging.networks import weights_file

FILE = "calibration.json"
Feature = Literal["vertical_cdr", "cup_area_ratio", "thinner_vertical_rim"]
Basis = Literal["all", "cdr", "rim"]
# One model for each, so that an ablation can take an indicator out of the probability.
BASES: dict[Basis, tuple[Feature, ...]] = {
    "all": ("vertical_cdr", "cup_area_ratio", "thinner_vertical_rim"),
    "cdr": ("vertical_cdr", "cup_area_ratio"),
    "rim": ("thinner_vertical_rim",),
}


class Thinning(Frozen):
    """Rim widths, in disc diameters, below which a quadrant is mildly or severely thin."""

    mild: float
    severe: float


class Logistic(Frozen):
    intercept: float
    coefficients: dict[Feature, float]


class Calibration(Frozen):
    format: Literal[1] = 1
    cdr_cutoff: float
    tie_tolerance: float
    thinning: dict[Quadrant, Thinning]
    notch_uncertain: float
    notch_present: float
    models: dict[Basis, Logistic]
    sources: dict[str, int] = Field(default_factory=dict)
    fingerprints: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_whole(self) -> "Calibration":
        if missing := [name for name in (*ISNT, *BASES) if name not in (*self.thinning, *self.models)]:
            raise ValueError(f"thinning or models lacks {', '.join(missing)}")
        return self

    def probability(self, outline: Outline, basis: Basis = "all") -> float:
        """Of glaucoma, if it were as common as health."""
        values, model = features(outline), self.models[basis]
        return float(expit(model.intercept + sum(w * values[name] for name, w in model.coefficients.items())))


def features(outline: Outline) -> dict[Feature, float]:
    """None depends on the eye side, which a crop does not tell."""
    cup = area(np.array(outline.cup)) if outline.cup else 0.0
    return {
        "vertical_cdr": outline.vertical_cdr,
        "cup_area_ratio": cup / area(np.array(outline.disc)),
        "thinner_vertical_rim": min(outline.rim_widths(None).values()),
    }


def calibration(folder: Path | None) -> Calibration:
    path = weights_file(FILE, folder)
    return _opened(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _opened(path: Path, modified: int) -> Calibration:
    try:
        return Calibration.model_validate(read_json(path))
    except ValidationError as error:
        raise invalid(str(path), error) from None
