"""Finds the disc, the fovea and the eye side, in whole photographs and in disc crops."""

from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.random import Generator
from scipy.special import expit

from agentbench.core.case import Eye, other_eye
from agentbench.core.errors import Declined
from agentbench.core.frozen import Frozen
from agentbench.core.image import Array, Picture
from agentbench.core.tool import Scene, Tool
from agentbench.tools.glaucoma.geometry import Point, Polygon, circle, polygon
from agentbench.tools.imaging import overlays
from agentbench.tools.imaging.networks import Network, check_network, network
from agentbench.tools.imaging.window import Window, blacked_out, field_of_view, has_aperture, look, standardised

# The fovea lies about 2.5 disc diameters from the disc, so a field under 3.3 across cannot show it.
CROP_DISC_SHARE = 0.3
SECOND_LOOK_DIAMETERS = 3.0
# Probabilities at the peak of a map, below which the landmark is not reported.
FAINTEST_DISC, FAINTEST_FOVEA = 0.3, 0.15
# Share of the field. A disc this far off centre is in a macula-centred photograph, where its place tells the side.
OFF_CENTRE = 0.17
# Within this of an even chance, haze has hidden the vessels from the network, and that place decides.
UNSURE_SIDE = 0.2


class Landmarks(Frozen):
    """`eye` is the stated side, else ours in a whole photograph, else None. `likely_eye` is always ours."""

    fundus_probability: float
    framing: Literal["whole", "disc crop"]
    disc_center: Point | None
    disc_diameter: float | None
    disc_confidence: float
    fovea: Point | None
    eye: Eye | None
    likely_eye: Eye
    right_eye_probability: float
    # Why `eye` is None.
    why_no_eye: str | None = None
    # Anticlockwise quarter turns that set the picture upright. If up is not known, it may end upside down.
    turns: int = 0
    up_is_known: bool = True
    # The photograph's edge within a screenshot.
    region: Polygon | None = None
    # Whether the picture holds more than one photograph, as of both eyes or a stereo pair.
    several: bool = False
    # What was corrected, in words.
    corrections: tuple[str, ...] = ()

    def cleaned(self, picture: Picture) -> Picture:
        """The picture with any margins black, as a camera's mask is. Coordinates stay as they are."""
        return blacked_out(picture, self.region) if self.region else picture

    def around_disc(self, diameters: float) -> Window:
        if self.disc_center is None or self.disc_diameter is None:
            raise Declined("no optic disc was found")
        return Window(*self.disc_center, self.disc_diameter * diameters, self.turns)


@dataclass(frozen=True)
class _Reading:
    disc: Window | None
    confidence: float
    fovea: Point | None
    right: float
    fundus: float


def find_landmarks(net: Network, picture: Picture, stated: Eye | None = None) -> Landmarks:
    field = field_of_view(picture)
    whole = _read(net, picture, field)
    disc, confidence = whole.disc, whole.confidence
    if disc and disc.side < field.side * CROP_DISC_SHARE:
        close = _read(net, picture, Window(disc.x, disc.y, disc.side * SECOND_LOOK_DIAMETERS))
        if close.disc and close.confidence > 0.5:
            disc, confidence = close.disc, (confidence + close.confidence) / 2
    is_crop = disc is not None and disc.side >= field.side * CROP_DISC_SHARE and not has_aperture(picture)
    likely: Eye = "right" if whole.right > 0.5 else "left"
    if disc and not is_crop and abs(whole.right - 0.5) < UNSURE_SIDE:
        likely = side_by_place(disc, field) or likely
    return Landmarks(
        fundus_probability=round(whole.fundus, 4),
        framing="disc crop" if is_crop else "whole",
        disc_center=disc and (round(disc.x, 1), round(disc.y, 1)),
        disc_diameter=disc and round(disc.side, 1),
        disc_confidence=round(confidence, 3),
        fovea=None if is_crop else whole.fovea,
        eye=stated or (None if is_crop or whole.fundus < 0.5 else likely),
        likely_eye=likely,
        right_eye_probability=round(whole.right, 4),
    )


def side_by_place(disc: Window, field: Window) -> Eye | None:
    offset = (disc.x - field.x) / field.side
    return None if abs(offset) < OFF_CENTRE else "right" if offset > 0 else "left"


def _read(net: Network, picture: Picture, window: Window) -> _Reading:
    """Averages the view with its mirror image, so that mirroring swaps the side and changes nothing else."""
    view = standardised(look(picture, window, net.size))
    maps, traits = net(np.stack([view, view[..., ::-1]]))
    disc_map, fovea_map = expit((maps[0] + maps[1][..., ::-1]) / 2)
    disc, fovea, confidence = None, None, 0.0
    if (region := _strongest(disc_map, FAINTEST_DISC)) is not None:
        x, y = window.to_picture(_middle(region), net.size)
        disc = Window(float(x), float(y), float(2 * np.sqrt(region.sum() / np.pi) * window.side / net.size))
        confidence = float(disc_map[region].max())
    if (region := _strongest(fovea_map, FAINTEST_FOVEA)) is not None:
        x, y = window.to_picture(_middle(region), net.size)
        fovea = round(float(x), 1), round(float(y), 1)
    right, fundus = expit((traits[0, 0] - traits[1, 0]) / 2), expit(traits[:, 1].mean())
    return _Reading(disc, confidence, fovea, float(right), float(fundus))


def _strongest(chances: Array, faintest: float) -> Array | None:
    if (peak := chances.max()) < faintest:
        return None
    _, labels = cv2.connectedComponents((chances > peak / 2).astype(np.uint8))
    return np.asarray(labels == labels.flat[chances.argmax()])


def _middle(region: Array) -> Array:
    return np.asarray(np.argwhere(region).mean(axis=0)[::-1] + 0.5)


def _locate(scene: Scene) -> Landmarks:
    return find_landmarks(network("landmarks", scene.weights), scene.picture, scene.eye)


def _draw(picture: Picture, found: Landmarks) -> Picture:
    field = field_of_view(picture)
    strokes: list[overlays.Stroke] = []
    if found.disc_center and found.disc_diameter:
        strokes.append((polygon(circle(*found.disc_center, found.disc_diameter)), overlays.DISC))
    if found.fovea:
        strokes.append((polygon(circle(*found.fovea, field.side / 30)), overlays.FOVEA))
    return overlays.overlay(picture, field, strokes)


def _tell(found: Landmarks) -> str:
    if found.fundus_probability < 0.5 or found.disc_center is None:
        return "No optic disc was found."
    if found.eye is None:
        return "The image is a crop around the optic disc, which does not show the eye side."
    disc, fovea = ("right", "left") if found.eye == "right" else ("left", "right")
    return f"This is a {found.eye} eye: the optic disc is on the {disc} and the fovea on the {fovea}."


def _findings(found: Landmarks) -> dict[str, Any]:
    if found.fundus_probability < 0.5:
        return {}
    return {
        "eye": found.eye,
        "disc_center": found.disc_center,
        "disc_diameter": found.disc_diameter,
        "fovea": found.fovea,
        "corrections": found.corrections or None,
    }


def _corrupt(found: Landmarks, rng: Generator, scene: Scene) -> Landmarks:
    """Half of the time the other side, with the fovea across the disc. The disc stays, so that it can be outlined."""
    if rng.random() < 0.5:
        return found
    fovea = None
    if found.fovea and found.disc_center:
        x, y = 2 * np.array(found.disc_center) - found.fovea
        fovea = round(float(x), 1), round(float(y), 1)
    swapped = {
        "eye": other_eye(found.eye),
        "likely_eye": other_eye(found.likely_eye),
        "right_eye_probability": round(1 - found.right_eye_probability, 4),
        "fovea": fovea,
    }
    return found.model_copy(update=swapped)


locate_landmarks = Tool(
    "locate_landmarks",
    "Find the optic disc and the fovea, and tell the left eye from the right.",
    _locate,
    draw=_draw,
    tell=_tell,
    weights=("landmarks.onnx",),
    findings=_findings,
    corrupt=_corrupt,
    check_weights=lambda folder: check_network("landmarks", folder),
)
