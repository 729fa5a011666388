"""The score against what it cost."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from agentbench.bench.statistics.comparison import ArmScores, Comparison
from agentbench.bench.suites.scorer import OVERALL
from agentbench.report.plots.style import FAINT, Plot, dashes, look, shown
from agentbench.report.score_tables import arm_name

INCHES = (4.2, 3.0)
# The least distance between two arms' points, as a share of the axis. It is a little more than a marker's width.
APART = 0.024
COSTS = {
    "tokens": (("input_tokens", "output_tokens"), "Tokens per case"),
    "tool calls": (("tool_calls",), "Tool calls per case"),
    "dollars": (("dollars",), "Dollars per case"),
}


def budget_plots(comparison: Comparison) -> Iterator[Plot]:
    standings = [
        standing
        for standing in comparison.standings
        if standing.entry.arm.is_metered
        and not standing.entry.arm.control
        and standing.scores[OVERALL].value is not None
    ]
    is_priced = any(standing.entry.usage["dollars"] for standing in standings)
    for cost, (spent, label) in COSTS.items():
        if standings and (is_priced or cost != "dollars"):
            yield Plot(f"Score against {cost}", partial(_budget, standings, spent, label), INCHES)


def spread_apart(positions: Sequence[float], gap: float) -> list[float]:
    """The nearest positions that keep their order and are at least `gap` apart."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(positions, kind="stable")
    steps = gap * np.arange(len(order))
    moved = np.empty(len(order))
    moved[order] = isotonic_regression(np.array(positions)[order] - steps).x + steps
    return [float(position) for position in moved]


def _budget(standings: Sequence[ArmScores], spent: tuple[str, ...], label: str, axes: Any) -> None:
    """One line for each arm, through the budgets that it ran under."""
    costs = [standing.entry.mean(*spent) or 0 for standing in standings]
    span = max(costs) or 1
    positions = spread_apart(costs, span * min(APART, 0.6 / len(costs)))
    lines: dict[str, list[tuple[float | None, ...]]] = {}
    for standing, position in zip(standings, positions, strict=True):
        entry, score = standing.entry, standing.scores[OVERALL]
        name = arm_name(entry).replace(f" {entry.arm.budget_name}", "")
        lines.setdefault(name, []).append((position, score.value, score.low, score.high))
    for index, (name, points) in enumerate(lines.items()):
        x, y, low, high = np.array(sorted(points, key=lambda point: point[0] or 0), float).T
        style = look(index) | {"linestyle": dashes(index) if len(x) > 1 else "", "markersize": 5}
        axes.vlines(x, low, high, color=style["color"], linewidth=0.8)
        axes.plot(x, y, label=shown(name), **style)
    chance = standings[0].chance[OVERALL]
    if chance is not None:
        axes.axhline(chance, color=FAINT, linestyle=":", linewidth=1, label="Chance", zorder=0)
    if not np.allclose(positions, costs):
        label += "\n(arms of like cost are set slightly apart)"
    axes.set(xlabel=label, ylabel=f"{standings[0].entry.scorer.headline.label} (95% interval)", ylim=(-0.02, 1.02))
    axes.set_xlim(min(0, *positions) - 0.04 * span, max(span, *positions) + 0.04 * span)
