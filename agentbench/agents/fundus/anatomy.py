"""Answers questions on the modality, the eye side, and where the disc and the fovea lie."""

import re
from contextlib import suppress

from langgraph.runtime import Runtime

from agentbench.agents.findings import Findings
from agentbench.agents.fundus.consultation import Consultation
from agentbench.agents.fundus.topics import SIDE_WORDS, says
from agentbench.agents.verdict import Verdict, is_sure
from agentbench.core.case import LETTERS, Letters, Question, other_eye
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted
from agentbench.tools.imaging.landmarks import locate_landmarks

ANY_FUNDUS = r"^(an? )?(fundus|retinal|ophthalmic|eye) (image|picture|scan)"
MODALITY_OPTIONS = {
    "colour fundus": r"^(?!.*(wide|angiogra|fluoresc)).*(fundus|retinal) photo|\bcfp\b",
    "OCT": r"^(?!.*angiogra).*(coherence tomograph|\boct\b)",
    "ultra-wide field": r"^(?!.*angiogra).*(ultra.?wide|\buwf\b)",
}


def matching(question: Question, pattern: str) -> Letters:
    return tuple(LETTERS[index] for index, option in enumerate(question.options) if says(pattern, option))


def modality_verdict(question: Question, found: Findings) -> Verdict | None:
    if found.modality not in MODALITY_OPTIONS:
        return None
    letters = matching(question, MODALITY_OPTIONS[found.modality]) or matching(question, ANY_FUNDUS)
    return Verdict(letters=letters, reason=f"The modality is {found.modality}.") if len(letters) == 1 else None


def side_verdict(question: Question, found: Findings, sure: bool) -> Verdict | None:
    """The disc is nasal to the fovea, so it lies on the picture's right in a right eye."""
    if found.eye is None:
        return None
    reason = f"This is a {found.eye} eye, with the disc to the {found.eye} of the fovea."
    text = question.text.lower()
    if disc := matching(question, r"\bdis[ck]\b|nerve head"):
        asked = [side for side in ("left", "right") if says(rf"\b{side}(?! eye)", text)]
        if len(asked) != 1 or says(r"\bnot\b", text):
            return None
        letters = disc if asked[0] == found.eye else matching(question, r"fovea|macula")
    elif says(r"\beyes?\b|lateral", " ".join([text, *question.options])) and not says(r"^(where|on which side)", text):
        letters = matching(question, SIDE_WORDS[found.eye])
    elif subject := re.search(r"\bdis[ck]\b|nerve head|(fovea|macula)", text):
        letters = matching(question, SIDE_WORDS[str(other_eye(found.eye) if subject[1] else found.eye)])
    else:
        return None
    return Verdict(letters=letters, reason=reason, sure=sure) if len(letters) == 1 else None


async def anatomy_verdict(context: Context, found: Findings) -> Verdict | None:
    with suppress(BudgetExhausted):
        sure = is_sure((await context.use(locate_landmarks)).right_eye_probability)
        return side_verdict(context.case.question, found, sure)
    return None


async def tell_modality(state: Consultation, runtime: Runtime[Context]) -> Consultation:
    verdict = modality_verdict(runtime.context.case.question, state["findings"])
    return {"verdict": verdict, "evidence": (verdict.reason,) if verdict else ()}


async def tell_side(state: Consultation, runtime: Runtime[Context]) -> Consultation:
    verdict = await anatomy_verdict(runtime.context, state["findings"])
    return {"verdict": verdict, "evidence": (verdict.reason,) if verdict else ()}
