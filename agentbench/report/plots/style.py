"""How every figure looks: dark ink on white, and a colour, a marker and a dash for each arm."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentbench.bench.statistics.arm_results import ArmResults
from agentbench.report.score_tables import arm_name
from agentbench.report.table import printable

INK, FAINT = "#1a1a1a", "#8c8c8c"
# The darker colours of Okabe and Ito's palette and of Paul Tol's, which readers with any colour vision tell apart.
COLOURS = ("#0072b2", "#d55e00", "#117733", "#1a1a1a", "#aa4499", "#997700", "#332288", "#882255")
MARKERS = "os^DvP<X>hp"
DASHES = ("-", (0, (5, 2)), (0, (1.5, 1.5)), (0, (6, 2, 1.5, 2)), (0, (3, 3)))
STYLE: dict[Any, Any] = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon", "text.parse_math"), False),
    "font.size": 9,
    "legend.fontsize": 8,
    "axes.titlesize": 10,
    "svg.hashsalt": "agentbench",
    # TrueType, since publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
}
SQUARE_INCHES, ROW_INCHES, LABEL_CHARS = 3.2, 0.3, 48


@dataclass(frozen=True)
class Plot:
    """`inches` is the size of the axes alone. Labels and the legend come on top."""

    title: str
    draw: Callable[[Any], None]
    inches: tuple[float, float] = (SQUARE_INCHES, SQUARE_INCHES)
    # Whether its legend is of steps, and not of arms.
    is_by_step: bool = False


def with_rows(count: float) -> tuple[float, float]:
    return SQUARE_INCHES, ROW_INCHES * (count + 0.6)


def look(index: int) -> dict[str, Any]:
    """No two of the first 88 arms share both colour and marker."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def dashes(index: int) -> Any:
    return DASHES[index % len(DASHES)]


def shown(text: str) -> str:
    """Matplotlib leaves a label that starts with an underscore out of a legend."""
    return textwrap.fill(printable(text), LABEL_CHARS).replace("_", " _", text.startswith("_"))


def name_of(entry: ArmResults) -> str:
    return shown(arm_name(entry))
