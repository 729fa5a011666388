"""One examination as a person reads it: what each step found, against what norm, and what it means."""

from collections.abc import Iterator
from dataclasses import dataclass

from agentbench.agents.evidence import (
    DIAGNOSES,
    SIGN_NAMES,
    asymmetry_text,
    cdr_text,
    cup_is_enlarged,
    in_a_list,
    quality_text,
    rule_text,
    widths_text,
)
from agentbench.agents.findings import Findings
from agentbench.agents.glaucoma.steps import TITLES
from agentbench.agents.glaucoma.weighing import POLES, SPECIFIC_SIGNS, cup_is_borderline
from agentbench.agents.glaucoma.withholding import WITHHELD
from agentbench.core.case import Question
from agentbench.tools.imaging.quality import PHOTOGRAPHS

# A sign of each of these is left by steps 2 to 5, or by a model's report.
EXAMINED = {"vertical_cdr", "outline", "report", "summary"}
WHO_SAW = {"model's opinion": "In the model's unverified opinion", "predicted": "By the heads' prediction"}


@dataclass(frozen=True)
class Line:
    """A sentence or a few, and where their findings came from."""

    text: str
    source: str = ""
    warning: bool = False


@dataclass(frozen=True)
class Step:
    title: str
    lines: list[Line]


def six_steps(found: Findings, question: Question | None = None) -> list[Step]:
    """Empty if the disc was never examined. A glaucoma examination that stopped at step 1 has that step alone."""
    writers = (_quality, _cup, _rim, _signs, _summary, _classification)
    steps = [
        Step(f"{number}. {title}", list(write(found)) or [Line("Not assessed.")])
        for number, (title, write) in enumerate(zip(TITLES.values(), writers, strict=True), 1)
    ]
    if EXAMINED & {*found.sources, *found.not_assessed}:
        return steps
    stopped = found.gradable is False and (question is None or question.is_glaucoma)
    return steps[:1] if stopped else []


def write_report(found: Findings, question: Question | None = None) -> str:
    """The steps as one text, a paragraph each. Empty if there was no examination."""
    paragraphs = []
    for step in six_steps(found, question):
        paragraphs.append(f"Step {step.title}: {' '.join(line.text for line in step.lines)}")
    return "\n".join(paragraphs)


def _line(found: Findings, name: str, text: str) -> Line:
    return Line(text, found.sources.get(name, ""))


def _excuse(found: Findings, name: str, label: str) -> Iterator[Line]:
    why = found.not_assessed.get(name)
    if why:
        yield Line(f"{label}: withheld." if why == WITHHELD else f"{label}: not assessed, since {why}.")


def _quality(found: Findings) -> Iterator[Line]:
    if found.gradable is not None:
        kind = f"{found.modality} image" if found.modality in PHOTOGRAPHS else "image"
        text = f"The {kind} is {quality_text(found)}."
        if found.sources.get("gradable") == "measured":
            passed = "Focus, contrast and exposure are within their limits, so the disc's margin can be traced."
            text += f" {passed if found.gradable else 'The examination stops here.'}"
        yield _line(found, "gradable", text)
    if found.corrections:
        yield _line(found, "corrections", f"Corrected before measuring: {'; '.join(found.corrections)}.")
    yield from _excuse(found, "gradable", "Quality")
    yield from _excuse(found, "eye", "Eye side")


def _cup(found: Findings) -> Iterator[Line]:
    yield from _excuse(found, "vertical_cdr", "CDR")
    if ratios := cdr_text(found, intervals=True):
        yield _line(found, "vertical_cdr", f"CDR: {ratios}.")
    enlarged = cup_is_enlarged(found)
    if enlarged is not None:
        meaning = "is enlarged, as when rim tissue is lost" if enlarged else "is of normal size"
        text = f"Most healthy eyes stay under {found.cdr_cutoff:.2f} vertically, so the cup {meaning}."
        if cup_is_borderline(found):
            text += " That limit lies inside the interval, so this is borderline."
        yield Line(text)


def _rim(found: Findings) -> Iterator[Line]:
    if found.rim_widths:
        yield _line(found, "rim_widths", f"Rim widths in disc diameters: {widths_text(found)}.")
    if found.isnt_order:
        yield _line(
            found, "isnt_order", f"The order is {found.isnt_order}; a healthy rim narrows from I to S, N and T."
        )
    yield from _excuse(found, "isnt_order", "Order")
    if rule := rule_text(found):
        yield _line(found, "isnt_violations", f"ISNT rule {rule}.")
    if found.isnt_rules and not all(found.isnt_rules.values()):
        yield Line("A broken rule is common in health, so by itself it counts for little.")
    if found.rim_status:
        yield _line(found, "rim_status", _thinning(found))
    yield from _excuse(found, "rim_status", "Thinning")


def _thinning(found: Findings) -> str:
    limits = found.rim_limits or {}
    thin = {name: level for name, level in (found.rim_status or {}).items() if level != "normal"}
    if not thin:
        norm = ", and above the limit that healthy eyes set" if limits else ""
        return f"The rim is of normal width in every quadrant that was assessed{norm}."
    parts = []
    for name, level in thin.items():
        parts.append(f"{name} {level} (limit {limits[name]:.2f})" if name in limits else f"{name} {level}")
    text = f"Thinning: {', '.join(parts)}."
    if not limits:
        return text
    at_the_poles = {thin.get(pole) for pole in POLES}
    if "severe" in at_the_poles:
        return f"{text} Such loss at a pole of the disc is the pattern of glaucoma."
    if "mild" in at_the_poles:
        return f"{text} Glaucoma strikes first at the poles of the disc, but some healthy eyes show as much."
    return f"{text} The poles, where glaucoma strikes first, are spared."


def _signs(found: Findings) -> Iterator[Line]:
    signs = found.signs or {}
    for source in dict.fromkeys(found.sources.get(sign, "") for sign in signs):
        own = {sign: state for sign, state in signs.items() if found.sources.get(sign, "") == source}
        states = ", ".join(f"{SIGN_NAMES[sign]} {state}" for sign, state in own.items())
        opening = "By the rim's profile" if source == "measured" else WHO_SAW.get(source, "Given")
        yield Line(f"{opening}: {states}.", source)
    if found.notch_quadrant:
        yield _line(found, "notch_quadrant", f"The {found.notch_quadrant} rim dips below this eye's own usual width.")
    present = {sign for sign, state in signs.items() if state == "present"}
    if present & set(SPECIFIC_SIGNS):
        yield Line("Such focal damage is rare in a healthy eye.")
    elif present:
        yield Line("Healthy eyes often show as much, so this is weak evidence.")
    elif set(signs.values()) == {"absent"}:
        yield Line("That is as in a healthy disc.")
    for why in dict.fromkeys(found.not_assessed[sign] for sign in SIGN_NAMES if sign in found.not_assessed):
        names = in_a_list([name for sign, name in SIGN_NAMES.items() if found.not_assessed.get(sign) == why])
        yield Line(f"Withheld: {names}." if why == WITHHELD else f"Not assessed, since {why}: {names}.")


def _summary(found: Findings) -> Iterator[Line]:
    if fellow := asymmetry_text(found):
        yield _line(found, "cdr_asymmetry", f"The fellow eye's vertical CDR is {fellow}.")
    yield from _excuse(found, "cdr_asymmetry", "Asymmetry")
    if found.summary:
        yield _line(found, "summary", found.summary)
    if found.contradictions:
        yield Line(f"The model's text contradicts the measurements: {'; '.join(found.contradictions)}.", warning=True)
    if found.glaucoma_probability is not None:
        yield _line(found, "glaucoma_probability", " ".join(_probability(found)))
    yield from _excuse(found, "glaucoma_probability", "Probability of glaucoma")


def _probability(found: Findings) -> Iterator[str]:
    chance = f"{found.glaucoma_probability:.2f}"
    # A composed summary ends with the number, unless a later node has changed it.
    if found.sources.get("summary") != "composed" or chance not in (found.summary or ""):
        yield f"The automated probability is {chance}."
    if parts := found.probability_parts:
        yield (
            f"It joins the measurements, which give {parts['measurements']:.2f}, "
            f"and a network that reads the disc's appearance, which gives {parts['network']:.2f}."
        )
    yield "It assumes that glaucoma is as common as health, so it is not this patient's risk."
    if found.clinical_for or found.clinical_against or found.cdr_asymmetry is not None:
        yield "It rests on this eye's disc alone."


def _classification(found: Findings) -> Iterator[Line]:
    if found.glaucoma is not None:
        yield _line(found, "glaucoma", f"{DIAGNOSES[found.glaucoma].capitalize()}. {found.reason or ''}".strip())
    if found.glaucoma_by_model is not None and found.glaucoma_by_evidence is not None:
        by_model, by_evidence = DIAGNOSES[found.glaucoma_by_model], DIAGNOSES[found.glaucoma_by_evidence]
        yield Line(f"The model's verdict: {by_model}. The evidence's verdict: {by_evidence}.")
