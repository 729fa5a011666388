"""The calibrated glaucoma probability."""

from agentbench.core.frozen import Frozen
from agentbench.core.tool import Scene, Tool
from agentbench.tools.glaucoma.calibration import BASES, calibration
from agentbench.tools.glaucoma.outline import DiscAndCup, outline_disc_and_cup


class Risk(Frozen):
    """From all measurements, and from the cup or the rim alone."""

    probability: float
    from_cdr: float
    from_rim: float


def _estimate(scene: Scene, found: DiscAndCup) -> Risk:
    chance = {basis: round(calibration(scene.weights).probability(found.outline, basis), 6) for basis in BASES}
    return Risk(probability=chance["all"], from_cdr=chance["cdr"], from_rim=chance["rim"])


estimate_glaucoma = Tool(
    "estimate_glaucoma",
    "Estimate the probability of glaucoma from the cup and the rim, for equal prior odds.",
    _estimate,
    needs=(outline_disc_and_cup,),
    tell=lambda risk: f"Probability of glaucoma: {risk.probability:.2f}.",
    weights=("calibration.json",),
)
