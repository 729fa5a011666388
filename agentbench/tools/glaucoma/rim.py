"""The neuroretinal rim: widths by quadrant, the ISNT rule, thinning and notching."""

from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import Field

from agentbench.core.case import Eye
from agentbench.core.frozen import Frozen
from agentbench.core.image import Picture
from agentbench.core.tool import Scene, Tool
from agentbench.tools.glaucoma.calibration import Thinning, calibration
from agentbench.tools.glaucoma.geometry import ISNT, PROFILE_DEGREES, Outline, Quadrant, meridians, rim_order
from agentbench.tools.glaucoma.outline import DiscAndCup, draw_outline, outline_disc_and_cup
from agentbench.tools.imaging import overlays
from agentbench.tools.imaging.landmarks import Landmarks, locate_landmarks

RimStatus = Literal["normal", "mild", "severe"]
Presence = Literal["absent", "present", "uncertain"]

# Glaucoma notches the rim at the poles; the temporal rim is thin in health too.
NOTCH_DEGREES_FROM_POLE = 30


class Rim(Frozen):
    """Widths are in disc diameters. Without an eye side, only the inferior and superior rim are assessed."""

    eye: Eye | None
    widths: dict[Quadrant, float]
    order: str | None
    violations: tuple[str, ...]
    status: dict[Quadrant, RimStatus]
    notching: Presence
    notch_depth: float
    notch_quadrant: Quadrant
    profile: tuple[float, ...]
    outline: Outline = Field(exclude=True)


def inversions(widths: dict[Quadrant, float]) -> dict[str, float]:
    """By how much each rim is thinner than the next in the healthy order."""
    return {f"{a} < {b}": widths[b] - widths[a] for a, b in pairwise(ISNT) if a in widths and b in widths}


def deepest_notch(outline: Outline) -> tuple[float, Quadrant]:
    """The largest share by which the rim near a pole is thinner than this eye's median rim."""
    profile = np.array(outline.rim_profile)
    usual = max(float(np.median(profile)), 1e-3)
    return max(
        (1 - float(profile[np.abs(PROFILE_DEGREES - pole) <= NOTCH_DEGREES_FROM_POLE].min()) / usual, quadrant)
        for quadrant, pole in meridians(None).items()
    )


def _status(width: float, levels: Thinning) -> RimStatus:
    return "severe" if width < levels.severe else "mild" if width < levels.mild else "normal"


def _measure(scene: Scene, landmarks: Landmarks, found: DiscAndCup) -> Rim:
    cutoffs, outline = calibration(scene.weights), found.outline
    widths = outline.rim_widths(landmarks.eye)
    depth, quadrant = deepest_notch(outline)
    notching: Presence = (
        "present" if depth > cutoffs.notch_present else "uncertain" if depth > cutoffs.notch_uncertain else "absent"
    )
    return Rim(
        eye=landmarks.eye,
        widths={name: round(width, 4) for name, width in widths.items()},
        order=rim_order(widths),
        violations=tuple(pair for pair, excess in inversions(widths).items() if excess > cutoffs.tie_tolerance),
        status={name: _status(width, cutoffs.thinning[name]) for name, width in widths.items()},
        notching=notching,
        notch_depth=round(depth, 3),
        notch_quadrant=quadrant,
        profile=tuple(round(width, 3) for width in outline.rim_profile),
        outline=outline,
    )


def _draw(picture: Picture, rim: Rim) -> Picture:
    strokes = [(rim.outline.rim_span(degrees), overlays.RIM) for degrees in meridians(rim.eye).values()]
    return draw_outline(picture, rim.outline, *strokes)


def _tell(rim: Rim) -> str:
    widths = ", ".join(f"{name} {width:.2f} ({rim.status[name]})" for name, width in rim.widths.items())
    rule = f"broken ({', '.join(rim.violations)})" if rim.violations else "kept"
    return f"Rim widths in disc diameters, with thinning: {widths}. ISNT rule {rule}. Notching {rim.notching}."


measure_rim = Tool(
    "measure_rim",
    "Measure the rim's width in each quadrant, check the ISNT rule and look for notching.",
    _measure,
    needs=(locate_landmarks, outline_disc_and_cup),
    draw=_draw,
    tell=_tell,
    weights=("calibration.json",),
)
