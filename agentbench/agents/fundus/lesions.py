"""Answers whether a lesion is there, where, how large and how many."""

import math
import re

from langgraph.runtime import Runtime

from agentbench.agents.findings import Findings
from agentbench.agents.fundus.anatomy import matching
from agentbench.agents.fundus.consultation import Consultation
from agentbench.agents.fundus.topics import NOTHING, is_yes_or_no, lesion_in, says
from agentbench.agents.verdict import Verdict
from agentbench.core.case import LETTERS, Letters, Question
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined
from agentbench.tools.retina.lesions import Burden, segment_lesions

SECTOR_WORDS = {"inferior": r"inferior|below", "superior": r"superior|above", "nasal": "nasal", "temporal": "temporal"}
ABSENCE = r"free (of|from)|absen|without|\black|\bno\b"


def holds(option: str, value: float) -> bool:
    """Whether a bin such as "Between 5 and 15" holds a value. As in FunBench, it includes its upper edge."""
    edges = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", option)]
    if len(edges) == 2:
        return edges[0] < value <= edges[1]
    if len(edges) != 1:
        return False
    if says(r"no more than|not more than|at most|up to|or (fewer|less)|≤|<=", option):
        return value <= edges[0]
    if says(r"(no|not) (less|fewer) than|at least|or more|≥|>=", option):
        return value >= edges[0]
    if says(r"(less|fewer|smaller) than|under|<", option):
        return value < edges[0]
    return value > edges[0] if says(r"than|over|above|>", option) else math.isclose(value, edges[0])


def lesion_letters(question: Question, burden: Burden) -> Letters:
    options = " | ".join(question.options)
    if is_yes_or_no(question):
        if says(r"\d|" + "|".join(SECTOR_WORDS.values()) + r"|macula|fovea|quadrant", question.text):
            return ()
        return matching(question, "^yes" if bool(burden.count) != says(ABSENCE, question.text) else "^no")
    if not burden.count and (none := matching(question, NOTHING)):
        return none
    if says("|".join(SECTOR_WORDS.values()), options):
        found = sorted({letter for name in burden.sectors or () for letter in matching(question, SECTOR_WORDS[name])})
        return tuple(found) if question.several or len(found) == 1 else ()
    in_discs = says(r"dis[ck] area", f"{options} {question.text}")
    if not in_discs and says(r"area|%|pixel|mm|µm|diameter|size|large", f"{options} {question.text}"):
        return ()
    if (value := burden.disc_areas if in_discs else burden.count) is None:
        return ()
    # A lesion that is there is more than nothing, however its size was rounded.
    value = max(value, 1e-9) if burden.count else value
    return tuple(LETTERS[index] for index, option in enumerate(question.options) if holds(option, value))[:1]


async def find_lesions(state: Consultation, runtime: Runtime[Context]) -> Consultation:
    question = runtime.context.case.question
    try:
        lesions = await runtime.context.use(segment_lesions)
    except (BudgetExhausted, Declined) as refusal:
        return {"findings": Findings.lacking(refusal, "lesions")}
    update: Consultation = {"findings": Findings.by("measured", lesions=lesions.found)}
    if (lesion := lesion_in(question.text)) in lesions.found and lesion:
        told = segment_lesions.tell(lesions.model_copy(update={"found": {lesion: lesions.found[lesion]}}))
        letters = lesion_letters(question, lesions.found[lesion])
        update |= {"evidence": (told,), "verdict": Verdict(letters=letters, reason=told) if letters else None}
    return update
