"""Weighs the findings for and against glaucoma, and words the summary and the reason for a diagnosis."""

from collections.abc import Iterator
from dataclasses import dataclass

from agentbench.agents.evidence import CDR_ASYMMETRY, DIAGNOSES, SIGN_NAMES, cup_is_enlarged, in_a_list
from agentbench.agents.findings import Findings
from agentbench.agents.glaucoma.clinical import PRESSURE
from agentbench.agents.verdict import UNCERTAIN_BAND, is_sure
from agentbench.core.answer import DecidedBy
from agentbench.tools.glaucoma.geometry import Quadrant

# Signs that few healthy eyes have. Atrophy and bayoneting are common in age, myopia and large cups.
SPECIFIC_SIGNS = ("notching", "rnfl_defect", "disc_haemorrhage")
# Glaucoma thins the rim first at the poles of the disc.
POLES: tuple[Quadrant, ...] = ("inferior", "superior")


@dataclass(frozen=True)
class Argument:
    """A finding that speaks for glaucoma, or against it. A `strong` one is hard to square with the opposite."""

    text: str
    for_glaucoma: bool
    strong: bool = False


def disc_arguments(found: Findings) -> list[Argument]:
    return [*_cup(found), *_rim(found), *_signs(found)]


def arguments(found: Findings) -> list[Argument]:
    """From the disc, the fellow eye and the clinical data."""
    return [*disc_arguments(found), *_patient(found)]


def _cup(found: Findings) -> Iterator[Argument]:
    enlarged = cup_is_enlarged(found)
    if enlarged is not None:
        text = "an enlarged cup" if enlarged else "a cup of normal size"
        yield Argument(text, enlarged, strong=not cup_is_borderline(found))


def cup_is_borderline(found: Findings) -> bool:
    """Whether the healthy limit lies inside the vertical CDR's interval."""
    if found.vertical_cdr_interval is None or found.cdr_cutoff is None:
        return False
    low, high = found.vertical_cdr_interval
    return low <= found.cdr_cutoff < high


def _rim(found: Findings) -> Iterator[Argument]:
    thin = {name: level for name, level in (found.rim_status or {}).items() if level != "normal"}
    if thin:
        at_a_pole = any(thin.get(pole) == "severe" for pole in POLES)
        yield Argument(f"a thin rim ({', '.join(thin)})", True, strong=at_a_pole)
    elif found.rim_status:
        yield Argument("a rim of normal width", False)
    rules = found.isnt_rules or {}
    # The fullest variant that could be tested. A rim that thins evenly keeps it, which is no comfort.
    rule = max(rules, key=len, default=None)
    if rule and not rules[rule]:
        yield Argument(f"a broken {rule} rule", True)
    elif rule and not thin:
        yield Argument(f"a kept {rule} rule", False)


def _signs(found: Findings) -> Iterator[Argument]:
    for sign, state in (found.signs or {}).items():
        verified = found.sources.get(sign) != "model's opinion"
        if state == "present":
            text = SIGN_NAMES[sign] if verified else f"{SIGN_NAMES[sign]} (unverified)"
            yield Argument(text, True, strong=verified and sign in SPECIFIC_SIGNS)
        elif state == "absent" and verified and sign in SPECIFIC_SIGNS:
            yield Argument(f"no {SIGN_NAMES[sign]}", False)


def _patient(found: Findings) -> Iterator[Argument]:
    """A cup that is much smaller than the fellow eye's speaks of that eye, and not of this one."""
    if found.cdr_asymmetry is not None:
        asymmetry = round(found.cdr_asymmetry, 2)
        if asymmetry >= CDR_ASYMMETRY:
            yield Argument("an asymmetry with the fellow eye", True, strong=True)
        elif asymmetry > -CDR_ASYMMETRY:
            yield Argument("symmetry with the fellow eye", False)
    for text in found.clinical_for or ():
        yield Argument(text, True, strong=PRESSURE in text)
    for text in found.clinical_against or ():
        yield Argument(text, False)


def _listed(points: list[Argument], for_glaucoma: bool, *, only_strong: bool = False) -> str:
    chosen = [point for point in points if point.for_glaucoma == for_glaucoma]
    return in_a_list([point.text for point in chosen if point.strong or not only_strong])


def composed_summary(found: Findings) -> str:
    """Step 5 without a model: what the disc shows, what the patient's data add, and whether the probability fits."""
    disc, patient = disc_arguments(found), list(_patient(found))
    if abnormal := _listed(disc, True):
        sentences = [f"The disc shows {abnormal}."]
    else:
        sentences = ["No assessed finding of the disc points to glaucoma." if disc else "The disc was not assessed."]
    if raising := _listed(patient, True):
        sentences.append(f"The risk is higher for {raising}.")
    if lowering := _listed(patient, False):
        sentences.append(f"It is reassuring to find {lowering}.")
    if found.glaucoma_probability is not None:
        sentences.append(_probability_against(disc, found.glaucoma_probability))
    return " ".join(sentences)


def _probability_against(disc: list[Argument], chance: float) -> str:
    opening = f"The automated probability of {chance:.2f}"
    if not is_sure(chance):
        return f"{opening} is too near an even chance to settle it."
    is_high = chance >= 0.5
    abnormal = [point for point in disc if point.for_glaucoma]
    if not disc:
        return f"{opening} stands alone."
    if is_high:
        return f"{opening} {'agrees' if abnormal else 'points the other way'}."
    if any(point.strong for point in abnormal):
        return f"{opening} points the other way."
    return (
        f"{opening} is low all the same, since healthy eyes often show as much." if abnormal else f"{opening} agrees."
    )


def is_suspect(found: Findings, glaucoma: bool) -> bool:
    """Borderline: the probability is uncertain, or an eye that is called healthy has a strong sign of disease."""
    chance = found.glaucoma_probability
    if chance is not None and not is_sure(chance):
        return True
    return not glaucoma and bool(_listed(arguments(found), True, only_strong=True))


def reason_for(found: Findings, glaucoma: bool, decided_by: DecidedBy | None) -> str:
    """Step 6's grounds: the findings for and against, who decided, and any conflict."""
    points = arguments(found)
    sentences = [
        f"For glaucoma: {_listed(points, True) or 'nothing that was assessed'}.",
        f"Against it: {_listed(points, False) or 'nothing that was assessed'}.",
        _who_decided(found.glaucoma_probability, glaucoma, decided_by),
    ]
    if conflict := _listed(points, not glaucoma, only_strong=True):
        sentences.append(f"This verdict is in conflict with {conflict}, so the disc needs a second look.")
    if is_suspect(found, glaucoma):
        sentences.append(
            f"The eye is a glaucoma suspect, and needs a visual field and OCT; it is scored as {DIAGNOSES[glaucoma]}."
        )
    return " ".join(sentences)


def _who_decided(chance: float | None, glaucoma: bool, decided_by: DecidedBy | None) -> str:
    if chance is None:
        return "The model decided, with no automated probability to go by."
    if decided_by == "model":
        relation = "in line with" if (chance >= 0.5) == glaucoma else "against"
        return f"The model decided, {relation} the automated probability of {chance:.2f}."
    low, high = UNCERTAIN_BAND
    place = "outside" if is_sure(chance) else "inside"
    return f"The automated probability of {chance:.2f} decides; it lies {place} the uncertain band of {low} to {high}."
