"""FunBench's rules on experts' lesion masks."""

import numpy as np

from agentbench.core.case import Eye
from agentbench.core.drawn import Drawn
from agentbench.tools.retina.lesions import LESIONS, Burden, Lesion, count_of, sectors_of


def drawn_burdens(drawn: Drawn, eye: Eye | None) -> dict[Lesion, Burden]:
    disc_px = center = None
    if drawn.disc:
        disc = drawn.region("disc")
        disc_px, center = float(disc.sum()), np.argwhere(disc).mean(axis=0)[::-1] + 0.5
    found = {}
    for lesion in (lesion for lesion in LESIONS if lesion in drawn.names):
        region = drawn.region(lesion)
        found[lesion] = Burden(
            count=count_of(region),
            disc_areas=None if disc_px is None else float(region.sum()) / disc_px,
            sectors=None if center is None or eye is None else sectors_of(region, center, eye),
        )
    return found
