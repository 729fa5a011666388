"""Tools that return the experts' masks, and tools that are wrong on purpose."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from agentbench.bench.items import Masks
from agentbench.bench.suites.masks import read_outline, read_region
from agentbench.core.case import Eye, other_eye
from agentbench.core.image import Picture
from agentbench.core.tool import Scene, Tool
from agentbench.tools.glaucoma.geometry import Outline, centroid, polygon
from agentbench.tools.glaucoma.heads import Indicators, read_indicators
from agentbench.tools.glaucoma.outline import DiscAndCup, outline_disc_and_cup
from agentbench.tools.imaging.landmarks import Landmarks, locate_landmarks
from agentbench.tools.imaging.window import field_of_view
from agentbench.tools.retina.diseases import Diseases, Grade, find_diseases, grade_retinopathy
from agentbench.tools.retina.lesions import (
    FIELD_PX,
    LESIONS,
    Burden,
    Lesions,
    count_of,
    paint,
    sectors_of,
    segment_lesions,
)

# The span of vertical cup-to-disc ratios, from a small healthy cup to the end stage.
RANDOM_CDR = (0.2, 0.9)


def expert_lesions(masks: Masks, picture: Picture, eye: Eye | None) -> Lesions:
    """FunBench's rules on the masks at their full size."""
    outline, field = read_outline(masks, picture), field_of_view(picture)
    disc_px = center = None
    if masks.disc:
        disc = read_region(masks.disc, picture)
        disc_px, center = float(disc.sum()), np.argwhere(disc).mean(axis=0)[::-1] + 0.5
    elif outline:
        disc_px, center = np.pi * outline.diameter**2 / 4, np.array(outline.center)
    found, shown = {}, {}
    for lesion in (lesion for lesion in LESIONS if lesion in masks.lesions):
        path = masks.lesions[lesion]
        region = read_region(path, picture) if path else np.zeros((1, 1), bool)
        found[lesion] = Burden(
            count=count_of(region),
            disc_areas=None if disc_px is None else float(region.sum()) / disc_px,
            sectors=None if center is None or eye is None else sectors_of(region, center, eye),
        )
        shown[lesion] = field.sample(region.astype(np.uint8) * 255, FIELD_PX) > 60
    return Lesions(found=found, painted=paint(picture, field, shown))


def oracle_tools(masks: Masks | None, picture: Picture) -> dict[str, Tool[Any]]:
    """Each costs what the real tool costs. Where experts drew nothing, the real tool stays."""
    tools: list[Tool[Any]] = []
    if (outline := read_outline(masks, picture)) and outline.cup:
        drawn = outline
        tools.append(replace(outline_disc_and_cup, run=lambda scene, *needs: DiscAndCup.of(drawn, scene), weights=()))
    if masks and masks.lesions:
        tools.append(
            replace(segment_lesions, run=lambda scene, found, _: expert_lesions(masks, picture, found.eye), weights=())
        )
    return {tool.name: tool for tool in tools}


def _random_side(found: Landmarks, rng: Generator, scene: Scene) -> Landmarks:
    swapped = {"eye": other_eye(found.eye), "likely_eye": other_eye(found.likely_eye)}
    swapped_chance = {"right_eye_probability": 1 - found.right_eye_probability}
    return found.model_copy(update={**swapped, **swapped_chance}) if rng.random() < 0.5 else found


def _random_cup(found: DiscAndCup, rng: Generator, scene: Scene) -> DiscAndCup:
    disc = np.array(found.outline.disc)
    cup = centroid(disc) + (disc - centroid(disc)) * rng.uniform(*RANDOM_CDR)
    return DiscAndCup.of(Outline(disc=found.outline.disc, cup=polygon(cup)), scene)


def _random_indicators(found: Indicators, rng: Generator, scene: Scene) -> Indicators:
    ratio = round(rng.uniform(*RANDOM_CDR), 4)
    return found.model_copy(update={"probability": rng.random(), "vertical_cdr": ratio, "horizontal_cdr": ratio})


def _confused_lesions(found: Lesions, rng: Generator, scene: Scene) -> Lesions:
    order = np.roll(np.arange(len(LESIONS)), rng.integers(1, len(LESIONS)))
    return found.model_copy(update={"found": {a: found.found[LESIONS[b]] for a, b in zip(LESIONS, order, strict=True)}})


def _random_grade(found: Grade, rng: Generator, scene: Scene) -> Grade:
    chances = rng.permutation(found.probabilities)
    return Grade(grade=int(chances.argmax()), probabilities=tuple(chances.tolist()))


def _random_diseases(found: Diseases, rng: Generator, scene: Scene) -> Diseases:
    chances = rng.permutation(list(found.probabilities.values())).tolist()
    return Diseases(probabilities=dict(zip(found.probabilities, chances, strict=True)))


def corrupted_tools(seed: int) -> dict[str, Tool[Any]]:
    """Results that look as usual and say nothing of the eye. The same pixels and seed give the same ones."""

    def spoilt(tool: Tool[Any], spoil: Callable[[Any, Generator, Scene], Any]) -> Tool[Any]:
        def run(scene: Scene, *needs: Any, **arguments: Any) -> Any:
            rng = np.random.default_rng([seed, int(scene.picture.digest[:8], 16), *tool.name.encode()])
            return spoil(tool.run(scene, *needs, **arguments), rng, scene)

        return replace(tool, run=run)

    tools = [
        spoilt(locate_landmarks, _random_side),
        spoilt(outline_disc_and_cup, _random_cup),
        spoilt(read_indicators, _random_indicators),
        spoilt(segment_lesions, _confused_lesions),
        spoilt(grade_retinopathy, _random_grade),
        spoilt(find_diseases, _random_diseases),
    ]
    return {tool.name: tool for tool in tools}
