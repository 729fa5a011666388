"""Photographs that bring no questions of their own: each is asked whether the eye has glaucoma."""

from typing import Any

from agentbench.bench.items import Dataset, Item, Reference
from agentbench.bench.suites.benchmark import Benchmark
from agentbench.bench.suites.glaucoma.photographs import load_photographs, load_sample
from agentbench.bench.suites.glaucoma.scorer import GlaucomaScorer
from agentbench.bench.suites.masks import read_outline
from agentbench.bench.suites.options import DataOptions
from agentbench.core.errors import InputError
from agentbench.core.image import Picture
from agentbench.core.tool import Scene
from agentbench.tools.glaucoma.geometry import rim_order
from agentbench.tools.imaging.landmarks import locate_landmarks


def _load(options: DataOptions) -> Dataset:
    if options.images is not None:
        raise InputError(f"--images is for FunBench task files, and {options.data or 'the built-in sample'} has none")
    return load_sample() if options.data is None else load_photographs(options.data)


def _with_masks(item: Item, picture: Picture) -> Reference:
    """What the experts stated, and where they stated nothing, what their masks give."""
    if not item.masks:
        return item.reference
    reference, outline = item.reference, read_outline(item.masks, picture)
    if outline is None or not outline.cup:
        return reference.model_copy(update={"outline": outline})
    drawn: dict[str, Any] = {"vertical_cdr": outline.vertical_cdr, "horizontal_cdr": outline.horizontal_cdr}
    if reference.isnt_order is None and (eye := reference.eye or locate_landmarks(Scene(picture)).eye):
        drawn["isnt_order"] = rim_order(outline.rim_widths(eye))
    derived = {name: value for name, value in drawn.items() if getattr(reference, name) is None}
    ours = "isnt_order" in derived and reference.eye is None
    return reference.model_copy(update={**derived, "outline": outline, "side_is_ours": ours})


benchmark = Benchmark("glaucoma", _load, recognises=lambda path: True, reference=_with_masks, scorer=GlaucomaScorer)
