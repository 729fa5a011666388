"""The six steps as one text: how it is asked for, written from findings, and read back."""

from collections.abc import Collection

from agentbench.agents.evidence import SIGN_NAMES, cdr_text, quality_text, signs_text, status_text
from agentbench.agents.findings import Findings
from agentbench.agents.glaucoma.reading import agrees_with, is_well_formed, read_report, split_steps
from agentbench.tools.glaucoma.geometry import ISNT

__all__ = [
    "REPORT_TOKENS",
    "agrees_with",
    "is_well_formed",
    "read_report",
    "request_report",
    "split_steps",
    "write_report",
]

TITLES = ("Image quality", "CDR", "ISNT", "Signs", "Summary", "Diagnosis")
REPORT_TOKENS = 320


def request_report(withheld: Collection[str] = ()) -> str:
    rim = {
        "isnt_order": "order <the letters I, S, N, T, thickest rim first, joined by '>'>",
        "rim_status": ", ".join(f"{name} <thinning>" for name in ISNT) + " (normal/mild/severe)",
    }
    signs = ", ".join(f"{name} <state>" for name in SIGN_NAMES.values()) + " (absent/present/uncertain)"
    forms = (
        "gradable/ungradable, left/right eye",
        "" if "cdr" in withheld else "vertical <ratio>, horizontal <ratio>",
        "; ".join(form for name, form in rim.items() if name not in withheld),
        "" if "signs" in withheld else signs,
        "<one or two sentences>",
        "glaucoma/no glaucoma",
    )
    lines = [
        f"Step {number} {title}: {form}" if form else f"Step {number}: not assessed"
        for number, (title, form) in enumerate(zip(TITLES, forms, strict=True), 1)
    ]
    return "Does this eye have glaucoma? Examine it and fill in this form.\n" + "\n".join(lines)


def write_report(found: Findings) -> str:
    rim = "; ".join(filter(None, [found.isnt_order and f"order {found.isnt_order}", status_text(found)]))
    diagnosis = {True: "glaucoma", False: "no glaucoma", None: ""}[found.glaucoma]
    texts = (quality_text(found), cdr_text(found), rim, signs_text(found), found.summary, diagnosis)
    return "\n".join(
        f"Step {number} {title}: {text or 'not assessed'}"
        for number, (title, text) in enumerate(zip(TITLES, texts, strict=True), 1)
    )
