"""Takes an indicator out of the findings, for the paper's ablations."""

from agentbench.agents.findings import Findings
from agentbench.agents.options import AgentOptions, Indicator
from agentbench.tools.glaucoma.heads import SIGNS

WITHHELD = "withheld"
# Each indicator, and all the findings that would give it away.
FINDINGS_OF: dict[Indicator, tuple[str, ...]] = {
    "cdr": (
        "vertical_cdr",
        "horizontal_cdr",
        "vertical_cdr_interval",
        "horizontal_cdr_interval",
        "cdr_cutoff",
        "fellow_vertical_cdr",
        "cdr_asymmetry",
    ),
    "isnt_order": (
        "isnt_order",
        "rim_widths",
        "rim_profile",
        "isnt_violations",
        "isnt_rules",
        "isnt_tolerance",
        "isnt_broken_in_health",
    ),
    "rim_status": ("rim_status", "rim_limits"),
    "signs": ("signs", "notch_quadrant"),
    "probability": ("glaucoma_probability", "probability_parts"),
}
SHOWN_AS: dict[Indicator, tuple[str, ...]] = {"cdr": ("vertical_cdr", "horizontal_cdr"), "signs": SIGNS}


def withhold(found: Findings, options: AgentOptions) -> Findings:
    """The findings without the indicators that the options withhold."""
    for indicator in options.withhold:
        names = FINDINGS_OF[indicator]
        found = found.without(*names) | Findings.lacking(WITHHELD, *SHOWN_AS.get(indicator, names[:1]))
    return found
