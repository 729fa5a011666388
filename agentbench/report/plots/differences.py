"""Forest plots of the paired differences, and where each arm wins or fails by step."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from agentbench.bench.statistics.attribution import attribution
from agentbench.bench.statistics.comparison import Comparison, Contrast
from agentbench.bench.statistics.scored import Estimate
from agentbench.bench.statistics.statements import p_text
from agentbench.bench.suites.scorer import OVERALL, Key
from agentbench.report.plots.style import COLOURS, FAINT, INK, Plot, look, name_of, shown, with_rows
from agentbench.report.table import interval

# Beyond this many rows, a figure is no longer read, and the table serves.
MAX_DETAIL_ROWS = 160
# A bar's part that is a smaller share of the axis than this has no room for its count.
MIN_LABELLED_SHARE = 0.045
HATCHES = ("", "///", "...")


def difference_plots(comparison: Comparison) -> Iterator[Plot]:
    contrasts = [contrast for contrast in comparison.contrasts if OVERALL in contrast.gaps]
    if contrasts:
        yield Plot("Paired differences", partial(_forest, contrasts), with_rows(1.3 * len(contrasts)))
    keys = comparison.scorer.heat_keys(comparison.keys)
    keys = [key for key in keys if key != OVERALL and any(key in contrast.gaps for contrast in contrasts)]
    if 0 < len(keys) * len(contrasts) <= MAX_DETAIL_ROWS:
        rows = len(keys) * (0.5 + 0.4 * len(contrasts))
        yield Plot(
            "Paired differences in detail", partial(_detailed_forest, comparison, contrasts, keys), with_rows(rows)
        )
    blamed = [attribution(entry.outcomes) for entry in comparison.entries]
    steps = sorted({step for counts in blamed for step in counts})
    if steps:
        draw = partial(_wrong_steps, comparison, blamed, steps)
        yield Plot("First wrong step", draw, with_rows(len(blamed)), is_by_step=True)
    if any(contrast.fixed or contrast.broke for contrast in contrasts):
        draw = partial(_wins, contrasts, steps)
        yield Plot("Wins and losses by step", draw, with_rows(1.3 * len(contrasts)), is_by_step=True)


def _pair_name(contrast: Contrast) -> str:
    return f"{name_of(contrast.entry)}\nagainst {name_of(contrast.baseline)}"


def _rows(axes: Any, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _point(axes: Any, gap: Estimate, row: float, **style: Any) -> None:
    if gap.low is not None:
        axes.plot([gap.low, gap.high], [row, row], color=style["color"], linewidth=1.2)
    axes.plot(gap.value, row, linestyle="", markersize=4.5, **style)


def _forest(contrasts: Sequence[Contrast], axes: Any) -> None:
    for row, contrast in enumerate(contrasts):
        gap = contrast.gaps[OVERALL]
        _point(axes, gap, row, color=INK, marker="s")
        text = f"{interval(gap, '+.3f')}\n{p_text(contrast.p_holm[OVERALL])}, n = {gap.n:,}"
        axes.text(1.03, row, text, transform=axes.get_yaxis_transform(), va="center", fontsize=8)
    _rows(axes, list(map(_pair_name, contrasts)))
    axes.axvline(0, color=FAINT, linewidth=0.8, zorder=0)
    axes.set_xlabel(f"{contrasts[0].entry.scorer.headline.label}, arm \u2212 baseline (95% interval)")


def _detailed_forest(comparison: Comparison, contrasts: Sequence[Contrast], keys: Sequence[Key], axes: Any) -> None:
    for index, contrast in enumerate(contrasts):
        style = look(comparison.entries.index(contrast.entry))
        offset = 0.75 * ((index + 0.5) / len(contrasts) - 0.5)
        for row, key in enumerate(keys):
            if key in contrast.gaps:
                _point(axes, contrast.gaps[key], row + offset, **style)
        axes.plot([], [], markersize=4.5, label=_pair_name(contrast).replace("\n", " "), **style)
    for row in range(0, len(keys), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", linewidth=0, zorder=-1)
    _rows(axes, [shown(comparison.scorer.label(key)) for key in keys])
    axes.axvline(0, color=FAINT, linewidth=0.8, zorder=0)
    is_thin = any(contrast.gaps[key].low is None for contrast in contrasts for key in keys if key in contrast.gaps)
    axes.set_xlabel("Arm \u2212 baseline (95% interval)" + "\n(no line: too few cases for an interval)" * is_thin)


def _stack(
    axes: Any, counts: Sequence[Mapping[str, int]], steps: Sequence[str], unit: Sequence[float], span: float
) -> None:
    """A bar for each row, in parts by step. `unit` is the length of one case in each row, and may be negative."""
    starts = [0.0] * len(counts)
    for index, step in enumerate(steps):
        lengths = [own.get(step, 0) * length for own, length in zip(counts, unit, strict=True)]
        if not any(lengths):
            continue
        is_named = shown(step) in axes.get_legend_handles_labels()[1]
        bars = axes.barh(
            range(len(counts)),
            lengths,
            height=0.62,
            left=starts,
            color=COLOURS[index % len(COLOURS)],
            hatch=HATCHES[index // len(COLOURS) % len(HATCHES)],
            edgecolor="white",
            linewidth=0.6,
            label=None if is_named else shown(step),
        )
        texts = [f"{own.get(step, 0):,}" for own in counts]
        room = [
            abs(length) / span >= MIN_LABELLED_SHARE * len(text) ** 0.7
            for length, text in zip(lengths, texts, strict=True)
        ]
        labels = [text * fits for text, fits in zip(texts, room, strict=True)]
        axes.bar_label(bars, labels, label_type="center", color="white", fontsize=7.5)
        starts = [start + length for start, length in zip(starts, lengths, strict=True)]


def _wrong_steps(comparison: Comparison, blamed: Sequence[Mapping[str, int]], steps: Sequence[str], axes: Any) -> None:
    judged = [sum(outcome.correct is not None for outcome in entry.outcomes) for entry in comparison.entries]
    unit = [100 / max(1, cases) for cases in judged]
    span = max(sum(counts.values()) * length for counts, length in zip(blamed, unit, strict=True))
    _stack(axes, blamed, steps, unit, span)
    _rows(axes, list(map(name_of, comparison.entries)))
    axes.set(xlabel="Wrong answers, % of the cases (counts in the bars)", xlim=(0, 1.03 * span))


def _wins(contrasts: Sequence[Contrast], steps: Sequence[str], axes: Any) -> None:
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    reach = 1.05 * max(max(len(contrast.fixed), len(contrast.broke)) for contrast in contrasts)
    _stack(axes, [contrast.fixed_by_step for contrast in contrasts], steps, [1] * len(contrasts), 2 * reach)
    _stack(axes, [contrast.broke_by_step for contrast in contrasts], steps, [-1] * len(contrasts), 2 * reach)
    _rows(axes, list(map(_pair_name, contrasts)))
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, symmetric=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda cases, _: f"{abs(cases):,.0f}"))
    label = "\u2190 Cases broken    Cases fixed \u2192\nby the first wrong step of the arm that errs"
    axes.set(xlabel=label, xlim=(-reach, reach))
