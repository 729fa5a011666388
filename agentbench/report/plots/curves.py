"""ROC, calibration and Bland-Altman plots."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from agentbench.bench.statistics.arm_results import ArmResults
from agentbench.bench.statistics.comparison import Comparison
from agentbench.bench.suites.classes import rank_of
from agentbench.bench.suites.outcome import CDR_PAIR, Outcome
from agentbench.bench.suites.roc import auc, ranked_scores, roc_curve
from agentbench.core.image import Array
from agentbench.report.plots.style import FAINT, Plot, dashes, look, name_of
from agentbench.report.score_tables import probability_source
from agentbench.report.table import printable

CALIBRATION_BINS = 5
UNIT_AXIS = (-0.03, 1.03)


@dataclass(frozen=True)
class Series:
    """One arm's outcomes in a figure. `index` gives it the same look in every figure."""

    index: int
    entry: ArmResults
    outcomes: list[Outcome]

    def label(self, remark: str) -> str:
        return f"{name_of(self.entry)}: {remark}"


def curve_plots(comparison: Comparison) -> Iterator[Plot]:
    groups: dict[str, dict[int, list[Outcome]]] = {}
    for index, entry in enumerate(comparison.entries):
        for outcome in entry.outcomes:
            groups.setdefault(entry.scorer.group_of(outcome), {}).setdefault(index, []).append(outcome)
    others: dict[int, list[Outcome]] = {}
    for name, arms in sorted(groups.items()):
        labelled = _series(comparison, arms, lambda outcome: outcome.truth is not None)
        outcomes = [outcome for one in labelled for outcome in one.outcomes]
        positive = comparison.scorer.positive_class(outcomes) if outcomes else None
        if positive:
            yield from _of_two_classes(name, positive, labelled)
        else:
            for one in labelled:
                others.setdefault(one.index, []).extend(one.outcomes)
        measured = _series(comparison, arms, lambda outcome: all(value in outcome.values for value in CDR_PAIR))
        if measured:
            yield Plot(f"Bland-Altman, {name}", partial(_agreement, measured))
    confident = _series(comparison, others, lambda outcome: outcome.probabilities and len(outcome.chosen) == 1)
    if confident:
        yield Plot("Calibration of the chosen answer", partial(_confidence, confident))


def _series(
    comparison: Comparison, arms: dict[int, list[Outcome]], wanted: Callable[[Outcome], object]
) -> list[Series]:
    series = [Series(index, comparison.entries[index], list(filter(wanted, arms[index]))) for index in sorted(arms)]
    return [one for one in series if one.outcomes]


def _truth(outcomes: Sequence[Outcome], positive: str) -> Array:
    return np.array([positive in (outcome.truth or ()) for outcome in outcomes])


def has_both_classes(outcomes: Sequence[Outcome], positive: str) -> bool:
    return len(set(_truth(outcomes, positive))) == 2


def with_probabilities(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.probabilities and outcome.chosen]


def _of_two_classes(name: str, positive: str, series: Sequence[Series]) -> Iterator[Plot]:
    mixed = [one for one in series if has_both_classes(one.outcomes, positive)]
    if mixed:
        yield Plot(f"ROC, {name}", partial(_roc, mixed, positive))
    ranked = [replace(one, outcomes=with_probabilities(one.outcomes)) for one in mixed]
    ranked = [one for one in ranked if has_both_classes(one.outcomes, positive)]
    if ranked:
        yield Plot(f"Calibration, {name}", partial(_calibration, ranked, positive))


def _hollow(one: Series, earlier: int = 0) -> dict[str, Any]:
    """A marker that lies on earlier ones is drawn larger, around them."""
    return look(one.index) | {"markerfacecolor": "none", "markersize": 6 + 3.5 * earlier, "clip_on": False}


def _roc(series: Sequence[Series], positive: str, axes: Any) -> None:
    """Every arm's answers are a point, and its probabilities a curve."""
    points: list[Array] = []
    for one in series:
        truth = _truth(one.outcomes, positive)
        right = np.array([bool(outcome.correct) for outcome in one.outcomes])
        point = np.array([1 - right[~truth].mean(), right[truth].mean()])
        earlier = sum(bool(np.abs(point - other).max() < 0.015) for other in points)
        points.append(point)
        axes.plot(*point, linestyle="", **_hollow(one, earlier))
        if not any(outcome.probabilities for outcome in one.outcomes):
            axes.plot([], [], linestyle="", label=one.label("no probability"), **_hollow(one))
            continue
        scores = ranked_scores(truth, np.array([rank_of(outcome, positive) for outcome in one.outcomes]))
        false, true = roc_curve(truth, scores, np.ones((1, len(truth))))
        axes.plot(false[0], true[0], color=look(one.index)["color"], linestyle=dashes(one.index), linewidth=1.3)
        remark = f"AUC {auc(truth, scores)[0]:.3f} ({probability_source(one.outcomes)})"
        axes.plot([], [], linestyle=dashes(one.index), label=one.label(remark), **_hollow(one))
    name = printable(series[0].entry.scorer.class_name(positive))
    _unit_square(axes, "1 \u2212 specificity\n(a marker is the arm's own answers)", f"Sensitivity for {name}")


def _unit_square(axes: Any, xlabel: str, ylabel: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color=FAINT, linewidth=1, zorder=0)
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=UNIT_AXIS, ylim=UNIT_AXIS)


def _reliability(axes: Any, one: Series, given: Array, happened: Array, weights: Array) -> None:
    bins = np.minimum(given * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    points = [
        [np.average(values[bins == number], weights=weights[bins == number]) for values in (given, happened)]
        for number in np.unique(bins)
    ]
    label = one.label(f"{probability_source(one.outcomes)}; n = {len(given):,}")
    axes.plot(*np.transpose(points), linestyle=dashes(one.index), linewidth=1.3, label=label, **_hollow(one))


def _calibration(series: Sequence[Series], positive: str, axes: Any) -> None:
    """No arm is told the prevalence, so the two classes are weighted alike."""
    for one in series:
        truth = _truth(one.outcomes, positive)
        given = np.array([rank_of(outcome, positive) for outcome in one.outcomes])
        _reliability(axes, one, given, truth, 1 / np.bincount(truth)[truth.astype(int)])
    name = printable(series[0].entry.scorer.class_name(positive))
    _unit_square(axes, f"Predicted probability of {name}\n(the two classes weighted alike)", "Observed share")


def _confidence(series: Sequence[Series], axes: Any) -> None:
    for one in series:
        given = np.array([rank_of(outcome, outcome.chosen[0]) for outcome in one.outcomes])
        right = np.array([bool(outcome.correct) for outcome in one.outcomes])
        _reliability(axes, one, given, right, np.ones(len(given)))
    _unit_square(axes, "Predicted probability of the chosen answer", "Observed share right")


def _agreement(series: Sequence[Series], axes: Any) -> None:
    """Arms that measured alike are drawn once, under all their names."""
    alike: dict[tuple[tuple[float, ...], ...], list[Series]] = {}
    for one in series:
        pairs = tuple(tuple(outcome.values[name] for name in CDR_PAIR) for outcome in one.outcomes)
        alike.setdefault(pairs, []).append(one)
    for pairs, twins in alike.items():
        ours, theirs = np.array(pairs).T
        bias = np.mean(ours - theirs)
        reach = 1.96 * np.std(ours - theirs, ddof=min(1, len(pairs) - 1))
        label = ",\n".join(name_of(one.entry) for one in twins) + f": {bias:+.3f} \u00b1 {reach:.3f}"
        style = _hollow(twins[0]) | {"markersize": 4, "markeredgewidth": 0.7}
        axes.plot((ours + theirs) / 2, ours - theirs, linestyle="", label=label, **style)
        for level, line in ((bias, "-"), (bias - reach, "--"), (bias + reach, "--")):
            axes.axhline(level, color=style["color"], linestyle=line, linewidth=0.7)
    xlabel = "Mean of predicted and expert vertical CDR\n(lines: bias and 95% limits of agreement)"
    axes.set(xlabel=xlabel, ylabel="Predicted \u2212 expert vertical CDR")
