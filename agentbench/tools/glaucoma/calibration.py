"""Cutoffs and the glaucoma model. They depend on who drew the cups, so they are stored with the weights."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, ValidationError, model_validator
from scipy.special import expit, logit

from agentbench.core.errors import invalid
from agentbench.core.files import read_json
from agentbench.core.frozen import Frozen
from agentbench.tools.glaucoma.geometry import ISNT, Outline, Quadrant, area
from agentbench.tools.glaucoma.isnt import Rule
from agentbench.tools.imaging.networks import weights_file

FILE = "calibration.json"
Feature = Literal["vertical_cdr", "cup_area_ratio", "thinner_vertical_rim"]
Axis = Literal["vertical_cdr", "horizontal_cdr"]
RATIOS: tuple[Axis, ...] = ("vertical_cdr", "horizontal_cdr")
Basis = Literal["all", "cdr", "rim"]
# One model for each, so that an ablation can take an indicator out of the probability.
BASES: dict[Basis, tuple[Feature, ...]] = {
    "all": ("vertical_cdr", "cup_area_ratio", "thinner_vertical_rim"),
    "cdr": ("vertical_cdr", "cup_area_ratio"),
    "rim": ("thinner_vertical_rim",),
}
# Disc diameters: a typical error of one rim width against the experts'. Stands where no masks have measured it.
USUAL_RIM_ERROR = 0.02


class Thinning(Frozen):
    """Rim widths, in disc diameters, below which a quadrant is mildly or severely thin."""

    mild: float
    severe: float


class Logistic(Frozen):
    intercept: float
    coefficients: dict[Feature, float]


class Fusion(Frozen):
    """Log odds of glaucoma, as a weighted sum of the measurements' and the disc network's."""

    intercept: float
    measurements: float
    network: float

    def probability(self, measured: float, seen: float) -> float:
        return float(expit(self.intercept + self.measurements * log_odds(measured) + self.network * log_odds(seen)))


class Calibration(Frozen):
    """What `agentbench train calibration` fits. Without `fusion`, the measurements alone give the probability."""

    format: Literal[1, 2] = 1
    cdr_cutoff: float
    tie_tolerance: float
    thinning: dict[Quadrant, Thinning]
    notch_uncertain: float
    notch_present: float
    models: dict[Basis, Logistic]
    fusion: Fusion | None = None
    # Half the width of an interval that holds the experts' ratio nine times in ten.
    cdr_margins: dict[Axis, float] = Field(default_factory=dict)
    broken_in_health: dict[Rule, float] = Field(default_factory=dict)
    sources: dict[str, int] = Field(default_factory=dict)
    fingerprints: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_whole(self) -> "Calibration":
        missing = [name for name in (*ISNT, *BASES) if name not in (*self.thinning, *self.models)]
        if missing:
            raise ValueError(f"thinning or models lacks {', '.join(missing)}")
        return self

    @property
    def rim_error(self) -> float:
        """Within this, two rim widths tie. Format 1 stored the spread of healthy eyes, which hides real violations."""
        return USUAL_RIM_ERROR if self.format == 1 else self.tie_tolerance

    def probability(self, values: Mapping[Feature, float], basis: Basis = "all") -> float:
        """Of glaucoma by the measurements, if it were as common as health."""
        model = self.models[basis]
        return float(expit(model.intercept + sum(w * values[name] for name, w in model.coefficients.items())))


def log_odds(probability: float) -> float:
    return float(logit(np.clip(probability, 1e-6, 1 - 1e-6)))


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
