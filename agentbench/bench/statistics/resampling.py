"""Scores with intervals, and paired differences with intervals and p-values, clustered by patient."""

from collections.abc import Iterator, Sequence

import numpy as np

from agentbench.bench.statistics.intervals import TINY, mid_p_lower, t_quantile, tango_lower
from agentbench.bench.statistics.scored import MIN_CLUSTERS, Scored
from agentbench.bench.statistics.scored import Estimate as Estimate
from agentbench.bench.suites.outcome import Outcome
from agentbench.bench.suites.scorer import Key, Scorer
from agentbench.bench.suites.tally import Tally
from agentbench.core.image import Array

RESAMPLES = 2000
ALPHA = 0.05


def _mean_square(deviations: Iterator[Array]) -> Array:
    """Over the draws in which a score is defined."""
    squares, counts = np.sum([(np.nansum(part**2, 1), (~np.isnan(part)).sum(1)) for part in deviations], axis=0)
    return np.asarray(np.where(squares > TINY**2 * counts, squares, 0) / np.maximum(counts, 1))


def estimates(
    scorer: Scorer, outcomes: Sequence[Outcome], resamples: int = RESAMPLES, seed: int = 0
) -> dict[Key, Estimate]:
    """Each score's variance comes from exponential weights on the clusters: none is zero, so no rare class is lost."""
    scored = Scored(scorer, outcomes)
    values = scored.under(np.ones((scored.tally.clusters, 1)))[:, 0]
    rng = np.random.default_rng(seed)
    weights = (rng.standard_exponential(shape).T for shape in scored.shapes(resamples))
    variance = _mean_square(scored.under(drawn) - values[:, None] for drawn in weights)

    low, high = np.full((2, len(values)), np.nan)
    given = scored.has_interval(values)
    counted = given & (scored.kinds != "mean")
    low[counted], high[counted] = _share_interval(scored, values, variance, counted)
    measured = given & (scored.kinds == "mean")
    low[measured], high[measured] = _mean_interval(scored, values, variance, measured)
    return scored.estimates(values, low, high)


def _share_interval(scored: Scored, values: Array, variance: Array, wanted: Array) -> tuple[Array, Array]:
    """The mid-p interval of as many independent cases as would have this variance, as Korn and Graubard do."""
    share = values.clip(0, 1)
    # Weights cannot move a rate that rests on one case, so its variance is taken from the score's own level.
    level = np.minimum(share + scored.shortfall / 2, 1)
    spread = level * (1 - level)
    unseen = scored.lost_share * np.maximum(variance, THIN_FACTOR * spread * scored.independent)
    variance = (variance + unseen) * scored.for_few_clusters()
    # Near 0 or 1 the data cannot show how alike a cluster's cases are, so each cluster counts as one case.
    doubt = (1 - 2 * level) ** 2 * scored.variance / 2
    n = (spread + doubt) / (variance + doubt * scored.variance)
    n = np.where(scored.kinds == "ranking", np.minimum(n, 1 / scored.independent), n)
    highest = np.minimum(share + scored.shortfall, 1)
    return mid_p_lower(share[wanted], n[wanted]), 1 - mid_p_lower(1 - highest[wanted], n[wanted])


THIN_FACTOR = 1.0


def _t_reach(scored: Scored, variance: Array) -> Array:
    """Half the width of Student's interval."""
    unbiased = variance / np.maximum(1 - scored.lost_share, TINY)
    return np.asarray(t_quantile(np.minimum(1 / scored.variance, 2 * scored.clusters)) * np.sqrt(unbiased))


def _mean_interval(scored: Scored, values: Array, variance: Array, wanted: Array) -> tuple[Array, Array]:
    """Student's interval, widened on the side away from a near bound, where errors and overlaps have their tail."""
    reach = _t_reach(scored, variance)[wanted]
    value, bottom, top = values[wanted], scored.bottom[wanted], scored.top[wanted]
    low = value - reach * (1 + reach / np.maximum(top - value, TINY))
    high = value + reach * (1 + reach / np.maximum(value - bottom, TINY))
    return np.minimum(value, np.maximum(low, bottom)), np.maximum(value, np.minimum(high, top))


def differences(
    scorer: Scorer, first: Sequence[Outcome], second: Sequence[Outcome], resamples: int = RESAMPLES, seed: int = 0
) -> tuple[dict[Key, Estimate], dict[Key, float]]:
    """The first arm less the second on the same cases, and two-sided p-values.

    Both arms get the same weights. If they are alike, it makes no difference which of them a cluster's answers go
    to, so swapping clusters at random gives the test.
    """
    scored = Scored(scorer, first, second)
    ones = np.ones((scored.tally.clusters, 1))
    values = scored.gap(ones, 0 * ones)[:, 0]
    rng = np.random.default_rng(seed)
    weights = (rng.standard_exponential(shape).T for shape in scored.shapes(resamples))
    variance = _mean_square(scored.gap(drawn, 0 * drawn) - values[:, None] for drawn in weights)

    extreme = np.ones(len(values))

    def swapped_gaps() -> Iterator[Array]:
        for shape in scored.shapes(resamples):
            swapped = rng.random(shape).T < 0.5
            gaps = scored.gap(~swapped, swapped)
            extreme[:] += (~(np.abs(gaps) < np.abs(values)[:, None] - TINY)).sum(axis=1)
            yield gaps

    null_variance = _mean_square(swapped_gaps())

    given = scored.has_interval(values)
    reach = np.where(given, _t_reach(scored, variance), np.nan)
    span = scored.top - scored.bottom
    low = np.minimum(values, np.maximum(values - reach, -span))
    high = np.maximum(values, np.minimum(values + reach, span))
    counted = given & (scored.kinds == "share")
    if gives_the_same_answers(first, second):
        is_nothing = (null_variance == 0) & ~np.isnan(values) & (scored.clusters >= MIN_CLUSTERS)
        low[is_nothing] = high[is_nothing] = 0
        counted &= ~is_nothing
    # Weights cannot move a rate that rests on one case, but swapping can.
    variance = (variance + scored.lost_share * null_variance * (1 - values**2)) * scored.for_few_clusters()
    low[counted], high[counted] = _paired_share_interval(scored, values, variance, null_variance, counted)

    gaps = {key: gap for key, gap in scored.estimates(values, low, high).items() if gap.value is not None}
    p_values = dict(zip(scored.keys, (extreme / (resamples + 1)).tolist(), strict=True))
    return gaps, {key: p_values[key] for key in gaps}


def gives_the_same_answers(first: Sequence[Outcome], second: Sequence[Outcome]) -> bool:
    pairs = zip(first, second, strict=True)
    return all((ours.chosen, ours.correct) == (theirs.chosen, theirs.correct) for ours, theirs in pairs)


def _paired_share_interval(
    scored: Scored, values: Array, variance: Array, null_variance: Array, wanted: Array
) -> tuple[Array, Array]:
    """Tango's interval on the table of independent pairs that has this difference and this variance."""
    n = np.maximum(1 / (scored.independent * _design_effect(scored.tally)), 1 / scored.variance)
    n = np.minimum(n, (1 - values**2 + TINY) / (variance + TINY**2))
    discordant = (n * variance + values**2).clip(np.abs(values), 1)
    difference, discordant, n = values[wanted], discordant[wanted], n[wanted]
    return tango_lower(difference, discordant, n), -tango_lower(-difference, discordant, n)


def _design_effect(tally: Tally) -> float:
    """How many of a cluster's cases go the same way where two arms differ. Infinite if they never do."""
    first, second = np.array([bool(outcome.correct) for outcome in tally.outcomes], float).reshape(2, -1)
    gains = first - second
    if not gains.any():
        return np.inf
    by_cluster = np.bincount(tally.cluster[: len(gains)], gains)
    return max(1.0, float(by_cluster @ by_cluster / (gains @ gains)))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(value) for value in adjusted.clip(max=1)]
