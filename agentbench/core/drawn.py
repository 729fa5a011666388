"""What experts drew on one picture, as a tool's oracle is given it."""

from collections.abc import Callable
from dataclasses import dataclass

from agentbench.core.image import Array


@dataclass(frozen=True)
class Drawn:
    """`disc` and `cup` are polygons in the picture's pixels, empty where none was drawn.

    `names` are the other masks, such as hard_exudate for a manifest's hard_exudate_mask.
    `region` reads one of them, or "disc", as a boolean array of the picture's size.
    """

    disc: tuple[tuple[float, float], ...]
    cup: tuple[tuple[float, float], ...]
    names: tuple[str, ...]
    region: Callable[[str], Array]
