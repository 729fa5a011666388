"""Tells imaging modalities apart. OCT and ultra-wide field go by physical rules, with no training on either."""

from typing import Literal

import cv2
import numpy as np

from agentbench.core.image import Picture
from agentbench.tools.imaging.landmarks import Landmarks
from agentbench.tools.imaging.window import lit_area, luminance

Modality = Literal["colour fundus", "grey fundus", "ultra-wide field", "OCT", "blank", "other"]

# Grey levels of 255.
BLANK_SPREAD, GREY_CHROMA = 2.0, 3.0
# A B-scan cuts through flat layers, so brightness changes far more with depth than along them. A view from
# the front has no such direction, and gives a ratio near 1.
LAYERED_RATIO = 1.6
# The vitreous above the retina reflects nothing, so a quarter of a scan or more is darker than this grey level.
VITREOUS_LEVEL = 70
# A scanning laser ophthalmoscope has red and green lasers and no blue one. Under a white flash, haemoglobin
# and melanin keep green well below red.
LASER_BLUE_SHARE, LASER_GREEN_SHARE = 0.2, 0.8
# Its 200 degree field shows the disc at about a twenty-fifth of the width, against a seventh at 45 degrees.
WIDE_FIELD_DISC_SHARE = 0.08


def tell_modality(picture: Picture, landmarks: Landmarks) -> Modality:
    pixels = picture.shrunk(256).pixels
    lit = lit_area(pixels)
    if lit.mean() < 0.02 or luminance(pixels)[lit].std() < BLANK_SPREAD:
        return "blank"
    colours = pixels[lit].astype(np.float32)
    is_grey = np.median(np.ptp(colours, axis=1)) < GREY_CHROMA
    is_fundus = landmarks.fundus_probability >= 0.5
    if is_grey:
        if _layering(picture) > LAYERED_RATIO and np.percentile(pixels, 25) < VITREOUS_LEVEL:
            return "OCT"
        return "grey fundus" if is_fundus else "other"
    red, green, blue = colours.mean(axis=0)
    small_disc = (landmarks.disc_diameter or 0) < WIDE_FIELD_DISC_SHARE * picture.width
    if blue < LASER_BLUE_SHARE * green and green > LASER_GREEN_SHARE * red and small_disc:
        return "ultra-wide field"
    return "colour fundus" if is_fundus else "other"


def _layering(picture: Picture) -> float:
    """Vertical over horizontal change in brightness, once speckle is averaged out."""
    small = picture.shrunk(256).pixels
    grey = luminance(small).astype(np.float32)
    # The edges of a camera's mask, and of the white fill around registered scans, are no part of the eye.
    inside = cv2.erode(((grey > 3) & (grey < 250)).astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    if min(grey.shape) < 2 or not inside.any():
        return 1.0
    down, across = np.gradient(cv2.GaussianBlur(grey, (0, 0), 1.5))
    return float(np.abs(down[inside]).mean() / (np.abs(across[inside]).mean() + 1e-6))
