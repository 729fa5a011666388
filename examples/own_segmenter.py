"""Your own segmenter as step 2. Steps 3 to 6 then compute from its masks.

agentbench run --graph examples/own_segmenter.py:graph --graph glaucoma_cot --model none
"""

import numpy as np
from langgraph.runtime import Runtime
from scipy.ndimage import gaussian_filter

from agentbench import Context, glaucoma


def segment(pixels: np.ndarray, center: tuple[float, float], diameter: float) -> tuple[np.ndarray, np.ndarray]:
    """Two masks of the picture's size. Put your network here: this takes the cup for the disc's palest part."""
    y, x = np.ogrid[: pixels.shape[0], : pixels.shape[1]]
    disc = np.hypot(x - center[0], y - center[1]) < diameter / 2
    green = gaussian_filter(pixels[..., 1].astype(float), diameter / 20)
    halfway = (np.median(green[disc]) + green[disc].max()) / 2
    return disc, disc & (green > halfway)


def my_cdr(state: glaucoma.State, runtime: Runtime[Context]) -> dict:
    found = state["findings"]
    disc, cup = segment(runtime.context.case.picture.pixels, found.disc_center, found.disc_diameter)
    return {"findings": {"outline": glaucoma.Outline.from_masks(disc, cup)}}


graph = glaucoma.build(replace={"evaluate_cdr": my_cdr})
