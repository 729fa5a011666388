"""Intervals from positive cluster weights, and p-values from swapping arms within clusters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from agentbench.bench.store.reader import Row
from agentbench.bench.suites.scorer import Key, Scorer
from agentbench.core.image import Array

RESAMPLES = 2000
# Weights are drawn this many numbers at a time, which bounds the memory.
CHUNK_VALUES = 2_000_000
TAILS = (2.5, 97.5)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, over `n` cases."""

    value: float | None
    low: float | None = None
    high: float | None = None
    n: int = 0


@dataclass(frozen=True)
class Draws:
    values: dict[Key, float]
    draws: dict[Key, Array]
    sizes: Mapping[Key, int]


class Resampler:
    """Gives every arm the same weight for the same cluster, so that their draws are paired.

    Weights are exponential, as in the Bayesian bootstrap: none is zero, so no rare class is ever lost.
    """

    def __init__(
        self, rows: Sequence[Row], scorer_type: type[Scorer], resamples: int = RESAMPLES, seed: int = 0
    ) -> None:
        self._places = {name: place for place, name in enumerate(sorted({row.reference.cluster for row in rows}))}
        self._scorer_type, self._resamples, self._seed = scorer_type, resamples, seed
        self._priors = np.random.default_rng([seed, 1])

    def _clusters(self, rows: Sequence[Row]) -> Array:
        return np.array([self._places[row.reference.cluster] for row in rows], int)

    def _chunks(self) -> Iterator[tuple[int, int]]:
        step = max(1, CHUNK_VALUES // max(1, len(self._places)))
        for start in range(0, self._resamples, step):
            yield min(step, self._resamples - start), len(self._places)

    def draw(self, rows: Sequence[Row]) -> Draws:
        scorer, rng = (self._scorer_type(rows, clusters := self._clusters(rows)), np.random.default_rng(self._seed))
        values = {key: float(value[0]) for key, value in scorer(np.ones((1, len(self._places)))).items()}
        if len(set(clusters.tolist())) < 2:
            return Draws(values, {}, scorer.sizes)
        parts = [scorer(rng.standard_exponential(shape), self._priors) for shape in self._chunks()]
        return Draws(values, {key: np.concatenate([part[key] for part in parts]) for key in values}, scorer.sizes)

    def p_values(self, first: Sequence[Row], second: Sequence[Row]) -> dict[Key, float]:
        """Two-sided. If the arms are alike, it makes no difference which of them a cluster's answers go to."""
        count, rng = len(self._places), np.random.default_rng([self._seed, 2])
        scorer = self._scorer_type([*first, *second], np.append(self._clusters(first), self._clusters(second) + count))

        def gaps(swapped: Array) -> dict[Key, Array]:
            one, other = (scorer(np.hstack([1.0 - swapped, swapped])), scorer(np.hstack([swapped, 1.0 - swapped])))
            return {key: np.abs(one[key] - other[key]) for key in one}

        seen = gaps(np.zeros((1, count)))
        extreme = dict.fromkeys(seen, 1)
        for shape in self._chunks():
            for key, gap in gaps(rng.integers(0, 2, shape, dtype=np.int8)).items():
                extreme[key] += int((~(gap < seen[key] - 1e-12)).sum())
        return {key: extreme[key] / (self._resamples + 1) for key in seen}


def _interval(value: float, draws: Array | None, n: int, bounds: tuple[float, float]) -> Estimate:
    """The prior pulls every class towards a half, and in a mean of many that pull does not average out.

    So each end is the wider of the draws' own, and the draws' once they are centred on the value.
    """
    if np.isnan(value):
        return Estimate(None, n=n)
    if draws is None or np.isnan(draws).all():
        return Estimate(value, n=n)
    low, middle, high = np.nanpercentile(draws, (TAILS[0], 50, TAILS[1]))
    ends = np.clip([low + min(0, value - middle), high + max(0, value - middle)], *bounds)
    return Estimate(value, float(ends[0]), float(ends[1]), n)


def _top(key: Key) -> float:
    return 6 if key[1] == "isnt_kendall" else 1


def estimates(drawn: Draws) -> dict[Key, Estimate]:
    return {
        key: _interval(value, drawn.draws.get(key), drawn.sizes.get(key, 0), (0, _top(key)))
        for key, value in drawn.values.items()
    }


def differences(first: Draws, second: Draws) -> dict[Key, Estimate]:
    """The first less the second."""
    return {
        key: _interval(
            value - second.values[key],
            first.draws[key] - second.draws[key] if key in first.draws and key in second.draws else None,
            min(first.sizes.get(key, 0), second.sizes.get(key, 0)),
            (-_top(key), _top(key)),
        )
        for key, value in first.values.items()
        if key in second.values
    }


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(value) for value in adjusted.clip(max=1)]
