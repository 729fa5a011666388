"""What every scorer is: a function from weights on clusters to scores. A score, an interval and a test all use it."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.random import Generator

from agentbench.bench.store.reader import Row
from agentbench.core.case import Letters
from agentbench.core.image import Array

# A family, then a name: ("task", "L2b") on FunBench, and (source, metric) on glaucoma data.
Key = tuple[str, str]
OVERALL: Key = ("overall", "overall")
# A row's chosen letters. None in its place stands for choosing at random.
Choose = Callable[[Row], Letters]

# Jeffreys' half a cluster on each side of a share. Without it, three patients who are all right look certain.
PRIOR_CLUSTERS = 0.5


def final_answer(row: Row) -> Letters:
    return row.answer.letters


class Scorer(Protocol):
    """`sizes` has the cases behind each key. A score is NaN where it is undefined."""

    sizes: dict[Key, int]

    def __init__(self, rows: Sequence[Row], clusters: Array, choose: Choose | None = final_answer) -> None: ...

    def __call__(self, weights: Array, prior: Generator | None = None) -> dict[Key, Array]:
        """`weights` is draws x clusters. With `prior`, each count also gets its prior clusters, drawn from it."""


def mean_of_defined(scores: Sequence[Array]) -> Array:
    stacked = np.array(scores)
    defined = (~np.isnan(stacked)).sum(axis=0)
    return np.where(defined > 0, np.nansum(stacked, axis=0) / np.maximum(defined, 1), np.nan)
