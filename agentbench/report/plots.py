"""ROC, calibration and Bland-Altman plots for glaucoma runs, and the budget curve."""

import io
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from agentbench.bench.statistics.arm_results import ArmResults
from agentbench.bench.statistics.comparison import ArmScores, Comparison
from agentbench.bench.store.reader import Row
from agentbench.bench.suites.roc import auc, ranked_scores, roc_curve
from agentbench.bench.suites.scorer import OVERALL
from agentbench.core.image import Array
from agentbench.report.score_tables import arm_name, sources_of
from agentbench.report.table import printable

# This grey can be read on a white page and on a dark one. The colours are Okabe and Ito's.
INK = "#7d8790"
COLOURS = ("#0b8fd6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#9a8f00", "#8c6bb1")
STYLE: dict[Any, Any] = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon", "text.parse_math"), False),
    "font.size": 9,
    "svg.hashsalt": "agentbench",
}
CALIBRATION_BINS = 5
_drawing = threading.Lock()

Series = list[tuple[str, str, list[Row]]]


def plots(comparison: Comparison, formats: Sequence[str] = ("svg", "png")) -> dict[str, dict[str, bytes]]:
    """By title, then by format."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    drawn: dict[str, dict[str, bytes]] = {}
    with _drawing, rc_context(STYLE):
        for title, draw in _wanted(comparison):
            figure = Figure(figsize=(4.6, 3.6))
            draw(axes := figure.add_subplot(title=printable(title)))
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), fontsize=8)
            for kind in formats:
                figure.savefig(
                    buffer := io.BytesIO(), format=kind, dpi=200, bbox_inches="tight", transparent=kind == "svg"
                )
                drawn.setdefault(title, {})[kind] = buffer.getvalue()
    return drawn


def _wanted(comparison: Comparison) -> Iterator[tuple[str, Callable[[Any], None]]]:
    metered = [s for s in comparison.standings if s.entry.arm.is_metered]
    if scored := [s for s in metered if s.scores[OVERALL].value is not None and not s.entry.arm.control]:
        yield (
            "Score against tokens",
            partial(_budget, scored, ("input_tokens", "output_tokens"), "Tokens for each case"),
        )
        yield ("Score against tool calls", partial(_budget, scored, ("tool_calls",), "Tool calls for each case"))
    for source in [] if comparison.is_funbench else sources_of(comparison.entries):
        diagnosed = _series(comparison.entries, source, lambda row: row.reference.glaucoma is not None)
        if ranked := [
            one for one in diagnosed if not np.isnan(_chances(one[2])).all() and 0 < _truth(one[2]).mean() < 1
        ]:
            yield f"ROC, {source}", partial(_roc, ranked)
            yield f"Calibration, {source}", partial(_calibration, ranked)
        if measured := _series(
            comparison.entries, source, lambda r: None not in (r.reference.vertical_cdr, r.findings.vertical_cdr)
        ):
            yield f"Bland-Altman, {source}", partial(_agreement, measured)


def _series(entries: Sequence[ArmResults], source: str, wanted: Callable[[Row], bool]) -> Series:
    return [
        (printable(arm_name(entry)), COLOURS[index % len(COLOURS)], rows)
        for index, entry in enumerate(entries)
        if (rows := [row for row in entry.rows if row.reference.source == source and wanted(row)])
    ]


def _truth(rows: Sequence[Row]) -> Array:
    return np.array([bool(row.reference.glaucoma) for row in rows])


def _chances(rows: Sequence[Row]) -> Array:
    return np.array([row.findings.glaucoma_probability for row in rows], float)


def _budget(standings: Sequence[ArmScores], spent: tuple[str, ...], label: str, axes: Any) -> None:
    """One line for each arm, through the budgets that it ran under."""
    lines: dict[str, list[tuple[float | None, ...]]] = {}
    for standing in standings:
        entry, score = standing.entry, standing.scores[OVERALL]
        name = arm_name(entry).replace(f" {entry.arm.budget_name}", "")
        lines.setdefault(name, []).append((entry.mean(*spent), score.value, score.low, score.high))
    for index, (name, points) in enumerate(lines.items()):
        x, y, low, high = np.array(sorted(points, key=lambda point: point[0] or 0), float).T
        colour = COLOURS[index % len(COLOURS)]
        axes.errorbar(
            x, y, (y - low, high - y), marker="o", color=colour, capsize=2, elinewidth=0.7, label=printable(name)
        )
    axes.set(xlabel=label, ylabel="Overall score, with its 95% interval", ylim=(0, 1.02))
    axes.set_xlim(left=-0.02 * (right := max(1, axes.get_xlim()[1])), right=right * 1.03)


def _roc(series: Series, axes: Any) -> None:
    for name, colour, rows in series:
        scores = ranked_scores(truth := _truth(rows), _chances(rows))
        false, true = roc_curve(truth, scores, np.ones((1, len(rows))))
        axes.plot(false[0], true[0], color=colour, label=f"{name}, AUC {auc(truth, scores)[0]:.3f}")
    axes.plot([0, 1], [0, 1], ":", color=INK)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity")


def _calibration(series: Series, axes: Any) -> None:
    """The probability is for equal priors, so the two diagnoses are weighted alike."""
    for name, colour, rows in series:
        known = ~np.isnan(chances := _chances(rows))
        truth, chances = _truth(rows)[known], chances[known]
        weights = 1 / np.bincount(truth, minlength=2)[truth.astype(int)]
        bins = np.minimum(chances * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        points = [
            [np.average(v[bins == b], weights=weights[bins == b]) for v in (chances, truth)] for b in np.unique(bins)
        ]
        axes.plot(*np.transpose(points), marker="o", color=colour, label=name)
    axes.plot([0, 1], [0, 1], ":", color=INK)
    axes.set(xlabel="Probability given", ylabel="Share with glaucoma, at equal priors")


def _agreement(series: Series, axes: Any) -> None:
    for name, colour, rows in series:
        ours, theirs = np.array([(row.findings.vertical_cdr, row.reference.vertical_cdr) for row in rows], float).T
        bias, reach = np.mean(ours - theirs), 1.96 * np.std(ours - theirs, ddof=min(1, len(rows) - 1))
        axes.scatter(
            (ours + theirs) / 2, ours - theirs, 10, colour, alpha=0.7, label=f"{name}, {bias:+.3f} ± {reach:.3f}"
        )
        for level, dashes in ((bias, "-"), (bias - reach, "--"), (bias + reach, "--")):
            axes.axhline(level, color=colour, linestyle=dashes, linewidth=0.7)
    axes.set(xlabel="Vertical CDR, mean of the arm's and the experts'", ylabel="The arm's less the experts'")
