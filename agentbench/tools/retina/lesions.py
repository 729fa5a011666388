"""Segments the four lesions of diabetic retinopathy, and gives their sectors, size and count as FunBench does."""

from collections.abc import Mapping
from typing import Literal, get_args

import cv2
import numpy as np
from pydantic import ConfigDict, Field
from scipy.special import expit

from agentbench.core.case import Eye
from agentbench.core.errors import Declined
from agentbench.core.frozen import Frozen
from agentbench.core.image import Array, Picture
from agentbench.core.tool import Scene, Tool
from agentbench.tools.glaucoma.geometry import Quadrant
from agentbench.tools.imaging.landmarks import Landmarks, locate_landmarks
from agentbench.tools.imaging.networks import Network, network
from agentbench.tools.imaging.quality import Quality, assess_quality, require_whole_photograph
from agentbench.tools.imaging.window import Window, field_of_view, lit_area

Lesion = Literal["microaneurysm", "haemorrhage", "hard_exudate", "soft_exudate"]
LESIONS: tuple[Lesion, ...] = get_args(Lesion)
COLOURS = dict(zip(LESIONS, ((0, 255, 255), (80, 120, 255), (0, 255, 60), (255, 0, 255)), strict=True))

# At this size a microaneurysm is about four pixels wide. Under half of it, it is lost.
FIELD_PX, MIN_FIELD_PX = 832, 416
MAP_PX = 900


class Levels(Frozen):
    """Probabilities: of a lesion's pixels, and at the peak of one that is counted, or that marks a sector."""

    extent: float
    counted: float
    placed: float


class Burden(Frozen):
    """`disc_areas` needs a disc, and `sectors` an eye side too."""

    count: int
    disc_areas: float | None
    sectors: tuple[Quadrant, ...] | None


class Lesions(Frozen):
    """`painted` is the photograph with each lesion ringed."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    found: dict[Lesion, Burden]
    painted: Picture = Field(exclude=True)


def lesion_view(picture: Picture) -> tuple[Window, Array]:
    """The field as each pixel's contrast with the retina around it, which undoes lighting and camera gain."""
    field = field_of_view(picture)
    view = field.sample(picture.pixels, FIELD_PX)
    lit = cv2.erode(lit_area(view).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    small = cv2.resize(view, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    dark = cv2.resize(lit.astype(np.float32), small.shape[:2], interpolation=cv2.INTER_AREA) < 1
    # The median is not pulled by lesions, nor by the black surround once that is painted over.
    retina = cv2.medianBlur(cv2.inpaint(small, dark.astype(np.uint8), 2, cv2.INPAINT_TELEA), 13)
    around = cv2.resize(cv2.GaussianBlur(retina.astype(np.float32), (0, 0), 1), view.shape[:2])
    contrast = np.log((view + np.float32(12)) / (around + 12)) * lit[..., None]
    spread = np.abs(contrast[::4, ::4, 1]).sum() / (lit[::4, ::4].sum() + 1)
    return field, np.asarray((contrast / (spread + 0.03)).clip(-8, 8), np.float32)


def lesion_chances(net: Network, view: Array) -> Array:
    (logits,) = net(np.ascontiguousarray(view.transpose(2, 0, 1))[None])
    return np.asarray(expit(logits[0, : len(LESIONS)]) * view.any(axis=2))


def kept(chances: Array, extent: float, peak: float) -> Array:
    """The regions above `extent` that reach `peak` somewhere."""
    count, regions = cv2.connectedComponents((chances > extent).astype(np.uint8))
    labels = np.asarray(regions, np.int32)
    wanted = np.zeros(count, bool)
    wanted[labels[chances > max(peak, extent)]] = True
    return np.asarray(wanted[labels])


def count_of(mask: Array) -> int:
    return int(cv2.connectedComponents(mask.astype(np.uint8))[0] - 1)


def sectors_of(mask: Array, center: Array, eye: Eye) -> tuple[Quadrant, ...]:
    """The 90 degree sectors about the disc that hold a lesion pixel."""
    down, across = (np.argwhere(mask) + 0.5 - center[::-1]).T
    nasal = across if eye == "right" else -across
    inside: dict[Quadrant, Array] = {
        "inferior": down > np.abs(across),
        "superior": -down > np.abs(across),
        "nasal": nasal >= np.abs(down),
        "temporal": -nasal >= np.abs(down),
    }
    return tuple(name for name, pixels in inside.items() if pixels.any())


def paint(picture: Picture, window: Window, masks: Mapping[Lesion, Array]) -> Picture:
    """`masks` cover the window. The result covers the whole picture, so that it can stand in for it."""
    canvas = picture.shrunk(MAP_PX).pixels.copy()
    window = window.scaled(canvas.shape[1] / picture.width)
    for lesion, mask in masks.items():
        grown = cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8))
        edges, _ = cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        paths = [window.to_picture(edge[:, 0] + 0.5, len(mask)).astype(np.int32) for edge in edges]
        cv2.polylines(canvas, paths, True, COLOURS[lesion], 1, cv2.LINE_AA)
    return Picture(canvas)


def _segment(scene: Scene, landmarks: Landmarks, quality: Quality) -> Lesions:
    require_whole_photograph(landmarks, quality)
    if field_of_view(scene.picture).side < MIN_FIELD_PX:
        raise Declined(f"lesions need a photograph at least {MIN_FIELD_PX} pixels across")
    net = network("lesions", scene.weights)
    field, view = lesion_view(scene.picture)
    found, masks = {}, {}
    for lesion, chances in zip(LESIONS, lesion_chances(net, view), strict=True):
        levels = Levels.model_validate(net.about["levels"][lesion])
        mask = masks[lesion] = kept(chances, levels.extent, levels.counted)
        disc_areas = sectors = None
        if landmarks.disc_center and landmarks.disc_diameter:
            disc_px = np.pi * (landmarks.disc_diameter * FIELD_PX / field.side / 2) ** 2
            disc_areas = round(float(mask.sum() / disc_px), 5)
            if landmarks.eye:
                # A lesion that is counted lies somewhere, so the surest one always marks its sector.
                placed = kept(chances, levels.extent, min(levels.placed, chances.max() - 1e-6)) & mask
                center = field.to_view(np.array(landmarks.disc_center), FIELD_PX)
                sectors = sectors_of(placed, center, landmarks.eye)
        found[lesion] = Burden(count=count_of(mask), disc_areas=disc_areas, sectors=sectors)
    return Lesions(found=found, painted=paint(scene.picture, field, masks))


def _tell(lesions: Lesions) -> str:
    def one(lesion: Lesion, burden: Burden) -> str:
        parts = [f"{burden.count} found" if burden.count else "none"]
        if burden.count and burden.disc_areas is not None:
            parts.append(f"{burden.disc_areas:.2f} disc areas in all")
        if burden.sectors:
            parts.append(f"{' and '.join(burden.sectors)} to the disc")
        return f"{lesion.replace('_', ' ').capitalize()}: {', '.join(parts)}."

    return " ".join(one(*pair) for pair in lesions.found.items())


segment_lesions: Tool[Lesions] = Tool(
    "segment_lesions",
    "Find, count, size and place microaneurysms, haemorrhages, and hard and soft exudates.",
    _segment,
    needs=(locate_landmarks, assess_quality),
    draw=lambda picture, lesions: lesions.painted,
    tell=_tell,
    weights=("lesions.onnx",),
)
