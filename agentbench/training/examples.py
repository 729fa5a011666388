"""Training photographs in memory, and splits that keep a patient's eyes and an image's copies together."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from agentbench.bench.items import Item, Reference
from agentbench.bench.suites.glaucoma.photographs import load_photographs
from agentbench.bench.suites.masks import read_outline
from agentbench.core.errors import InputError
from agentbench.core.image import Array, Picture, load_picture
from agentbench.tools.glaucoma.geometry import Outline
from agentbench.tools.imaging.fingerprint import Fingerprints, fingerprint

KEPT_PX = 1100


@dataclass(frozen=True)
class Example:
    """`picture` is shrunk by `scale`. `outline` is in the original's pixels."""

    item: Item
    picture: Picture
    scale: float
    outline: Outline | None
    fingerprint: str

    @property
    def reference(self) -> Reference:
        return self.item.reference


def load_examples(paths: Sequence[Path], wanted: Callable[[Item], bool] = lambda item: True) -> list[Example]:
    """What is wanted under the paths, except what the data themselves mark as test images."""
    items = [item for path in paths for item in load_photographs(path).items]
    held = [item for item in items if item.reference.split == "test"]
    if len(held) == len(items):
        raise InputError(f"{paths[0]}: every image is in the test split; none is left to train on")
    test_patients = {item.reference.cluster for item in held}
    test_prints = Fingerprints([fingerprint(load_picture(item.path)) for item in held])
    examples = []
    for item in items:
        if item.reference.split == "test" or not wanted(item):
            continue
        if item.reference.cluster in test_patients:
            raise InputError(f"{item.path}: patient {item.reference.patient} is also in the test split")
        original = load_picture(item.path)
        for twin in test_prints.matches(mark := fingerprint(original)):
            raise InputError(f"{item.path}: the same photograph is in the test split, as {held[twin].id}")
        # A copy of its own, since what was derived from the original would keep that alive.
        picture = Picture(original.shrunk(KEPT_PX).pixels)
        outline = read_outline(item.masks, original)
        examples.append(Example(item, picture, picture.width / original.width, outline, mark))
    return examples


def assign_folds(examples: Sequence[Example], folds: int, seed: int) -> list[int]:
    """A fold for each example, balanced by source and diagnosis."""
    labels = [example.reference for example in examples]
    keys = [(r.cluster, e.fingerprint, (r.source, r.glaucoma)) for r, e in zip(labels, examples, strict=True)]
    return deal_folds(keys, folds, seed)


def deal_folds(keys: Sequence[tuple[str, str, Hashable]], folds: int, seed: int) -> list[int]:
    """Each key is a cluster, a fingerprint and a stratum. Those that share either of the first two stay together."""
    if not keys:
        return []
    prints, first = Fingerprints([mark for _, mark, _ in keys]), dict[str, int]()
    links = [(i, first.setdefault(cluster, i)) for i, (cluster, _, _) in enumerate(keys)]
    links += [(i, j) for i, (_, mark, _) in enumerate(keys) for j in prints.matches(mark)]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), shape=(len(keys),) * 2)
    _, groups = connected_components(graph, directed=False)
    dealt, fold_of = Counter[Hashable](), dict[int, int]()
    for index in np.random.default_rng(seed).permutation(len(keys)):
        if groups[index] not in fold_of:
            fold_of[groups[index]] = dealt[stratum := keys[index][2]] % folds
            dealt[stratum] += 1
    return [fold_of[group] for group in groups]


def equal_strata(sources: Sequence[str], truth: Array) -> Array:
    """Weights for equal priors. Prevalence differs between sources, so each diagnosis in each counts alike."""
    strata = list(zip(sources, truth.tolist(), strict=True))
    sizes = Counter(strata)
    weights = np.array([1 / sizes[stratum] for stratum in strata])
    for members in (truth, ~truth):
        weights[members] *= min(truth.sum(), (~truth).sum()) / weights[members].sum()
    return weights


def sampling_weights(strata: Sequence[object]) -> list[float]:
    """Chances that give each stratum a share in proportion to the square root of its size."""
    sizes = Counter(strata)
    weights = np.array([sizes[stratum] ** -0.5 for stratum in strata])
    return list(weights / weights.sum())
