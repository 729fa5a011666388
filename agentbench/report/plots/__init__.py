"""The figures of a comparison, ready for a paper."""

import io
import threading
import warnings
from collections.abc import Sequence
from typing import Any

from agentbench.bench.statistics.comparison import Comparison
from agentbench.report.plots.budgets import budget_plots
from agentbench.report.plots.curves import curve_plots
from agentbench.report.plots.differences import difference_plots
from agentbench.report.plots.style import STYLE, Plot, shown

PNG_DPI = 300
# The heights of an axis's numbers, and of each line of its label.
TICKS_INCHES, LINE_INCHES = 0.3, 0.16
# With no date in them, the same runs give the same files.
METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_drawing = threading.Lock()


def plots(comparison: Comparison, formats: Sequence[str] = ("pdf", "svg", "png")) -> dict[str, dict[str, bytes]]:
    """By title, then by format."""
    from matplotlib import rc_context

    wanted = [*difference_plots(comparison), *budget_plots(comparison), *curve_plots(comparison)]
    with _drawing, rc_context(STYLE), warnings.catch_warnings():
        # A name may be in a script that the font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return {plot.title: _drawn(plot, formats) for plot in wanted}


def _drawn(plot: Plot, formats: Sequence[str]) -> dict[str, bytes]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=plot.inches)
    FigureCanvasAgg(figure)
    axes = figure.add_axes((0, 0, 1, 1), title=shown(plot.title))
    plot.draw(axes)
    handles, labels = axes.get_legend_handles_labels()
    if labels:
        order = sorted(range(len(labels)), key=labels.__getitem__) if plot.is_by_step else range(len(labels))
        label_lines = axes.get_xlabel().count("\n") + 1
        below_the_label = -(TICKS_INCHES + LINE_INCHES * label_lines) / plot.inches[1]
        axes.legend(
            [handles[index] for index in order],
            [labels[index] for index in order],
            loc="upper center",
            bbox_to_anchor=(0.5, below_the_label),
            ncols=2 if plot.is_by_step else 1,
            handlelength=1.2 if plot.is_by_step else 3,
        )
    extent = figure.get_tightbbox().padded(0.05)
    files = {}
    for kind in formats:
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, dpi=PNG_DPI, bbox_inches=extent, metadata=METADATA.get(kind))
        files[kind] = buffer.getvalue()
    return files
