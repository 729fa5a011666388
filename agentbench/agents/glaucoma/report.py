"""One examination as a person reads it: each step's findings, and where each came from."""

from dataclasses import dataclass

from agentbench.agents.evidence import SIGN_NAMES, cdr_text, cup_is_enlarged, quality_text
from agentbench.agents.findings import Findings
from agentbench.core.case import Question

DIAGNOSES = {True: "glaucoma", False: "no glaucoma", None: "no verdict"}


@dataclass(frozen=True)
class Line:
    text: str
    source: str = ""


@dataclass(frozen=True)
class Step:
    title: str
    lines: list[Line]


def six_steps(found: Findings, question: Question | None = None) -> list[Step]:
    """Empty for an arm that did not examine the disc."""
    examined = {"vertical_cdr", "report", "summary"} & {*found.sources, *found.not_assessed}
    if not examined and found.gradable is not False:
        return []

    def line(name: str, label: str, text: object) -> list[Line]:
        if text:
            return [Line(f"{label}: {text}" if label else str(text), found.sources.get(name, ""))]
        why = found.not_assessed.get(name)
        return (
            [Line(f"{label or 'This'}: not assessed, since {why}" if why != "withheld" else f"{label}: withheld")]
            if why
            else []
        )

    cdr = cdr_text(found)
    if (enlarged := cup_is_enlarged(found)) is not None:
        side = "above" if enlarged else "within"
        cdr += f"; the vertical is {side} the healthy limit of {found.cdr_cutoff:.2f}"
    widths = ", ".join(f"{name} {width:.2f}" for name, width in (found.rim_widths or {}).items())
    broken = found.isnt_violations
    rule = None if broken is None else f"broken, {', '.join(broken)}" if broken else "kept, within the tolerance"
    thin = ", ".join(f"{name} {level}" for name, level in (found.rim_status or {}).items() if level != "normal")
    chance = found.glaucoma_probability
    sides = {"The model's verdict": "glaucoma_by_model", "The evidence's verdict": "glaucoma_by_evidence"}
    steps = {
        "Image quality": line("gradable", "", ", ".join(filter(None, [found.modality, quality_text(found)])))
        + line("eye", "Eye side", None),
        "Cup-to-disc ratio": line("vertical_cdr", "CDR", cdr),
        "ISNT rule": [
            *line("rim_widths", "Rim widths in disc diameters", widths),
            *line("isnt_order", "Order", found.isnt_order),
            *line("isnt_violations", "Rule", rule),
            *line("rim_status", "Thinning", found.rim_status and (thin or "none")),
        ],
        "Signs": [
            one
            for sign, name in SIGN_NAMES.items()
            for one in line(sign, name[0].upper() + name[1:], (found.signs or {}).get(sign))
        ],
        "Summary": [
            *line("summary", "", found.summary),
            *line(
                "glaucoma_probability",
                "Probability of glaucoma, at equal priors",
                chance is not None and f"{chance:.2f}",
            ),
        ],
        "Classification": [
            *line(
                "glaucoma",
                "",
                found.glaucoma is not None
                and f"{DIAGNOSES[found.glaucoma].capitalize()}. {found.reason or ''}".strip(),
            ),
            *(
                Line(f"{label}: {DIAGNOSES[verdict]}")
                for label, name in sides.items()
                if found.reason and (verdict := getattr(found, name)) is not None
            ),
        ],
    }
    skipped = Line("not assessed, since the image is ungradable" if found.gradable is False else "not assessed")
    return [Step(f"{number}. {title}", lines or [skipped]) for number, (title, lines) in enumerate(steps.items(), 1)]


def write_report(found: Findings, question: Question | None = None) -> str:
    """The six steps as one text. Empty if there was no examination."""
    steps = six_steps(found, question)
    return "\n".join(f"Step {step.title}: {' '.join(line.text for line in step.lines)}" for step in steps)
