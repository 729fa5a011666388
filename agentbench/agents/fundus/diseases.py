"""Answers whether the eye is diseased, with what, and the grade of its retinopathy."""

from collections.abc import Mapping

from langgraph.runtime import Runtime

from agentbench.agents.findings import Findings
from agentbench.agents.fundus.anatomy import matching
from agentbench.agents.fundus.consultation import Consultation
from agentbench.agents.fundus.lesions import ABSENCE
from agentbench.agents.fundus.topics import DISEASED, NOTHING, grade_in, is_yes_or_no, says
from agentbench.agents.verdict import Verdict, is_sure
from agentbench.core.case import LETTERS, Question
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined
from agentbench.tools.retina.diseases import AMD, ANY_DISEASE, WET_AMD, diseases_named, find_diseases, grade_retinopathy
from agentbench.tools.retina.lesions import segment_lesions

# Stages and kinds that no head was taught.
UNCOVERED = r"\b(early|intermediate|late|mild|moderate|severe)\b|proliferative|polypoidal|macular o?edema"
# Of five grades, one that is as likely as all the others together.
SURE_GRADE = 0.5


def chance_of(text: str, chances: Mapping[str, float]) -> float | None:
    """The probability of the disease that a text names, if a head covers it."""
    if says(UNCOVERED, text) or not (named := diseases_named(text)):
        return None
    if AMD in named and (WET_AMD in named or says(r"\bdry\b|non.?exudative|non.?neovascular", text)):
        if AMD not in chances or WET_AMD not in chances:
            return None
        # The kind is asked only of an eye that has the disease: the likelier kind takes its probability.
        return chances[AMD] if (chances[WET_AMD] >= 0.5) == (WET_AMD in named) else 0.0
    return chances.get(named[0]) if len(named) == 1 else None


def disease_verdict(question: Question, chances: Mapping[str, float], reason: str) -> Verdict | None:
    if is_yes_or_no(question):
        named = bool(diseases_named(question.text))
        if (chance := chance_of(question.text, chances) if named else chances.get(ANY_DISEASE)) is None:
            return None
        asks_for_disease = (named or says(DISEASED, question.text)) != says(ABSENCE, question.text)
        if not named and says(r"^is .*\b(normal|healthy)\b", question.text) and not says(r"\bor\b", question.text):
            asks_for_disease = False
        letters = matching(question, "^yes" if (chance >= 0.5) == asks_for_disease else "^no")
        return Verdict(letters=letters, reason=reason, sure=is_sure(chance))
    nothing, other = matching(question, NOTHING), matching(question, r"^other")
    offered = {
        letter: option for letter, option in zip(LETTERS, question.options, strict=False) if letter not in nothing
    }
    judged = {
        letter: chance for letter, option in offered.items() if (chance := chance_of(option, chances)) is not None
    }
    undecided = tuple(letter for letter in offered if letter not in judged)
    about_amd = AMD in diseases_named(question.text)
    sick = chances.get(AMD if about_amd else ANY_DISEASE)
    found = sorted((letter for letter in judged if judged[letter] >= 0.5), key=lambda letter: -judged[letter])
    if found and (sick is None or sick >= 0.5):
        more = [letter for letter in found[1:] if question.several and is_sure(judged[letter])]
        letters = tuple(sorted([found[0], *more]))
        return Verdict(letters=letters, reason=reason, sure=is_sure(judged[found[0]]), open=undecided)
    if sick is not None and sick >= 0.5:
        return Verdict(letters=other, reason=reason, sure=False, open=undecided) if other else None
    if not nothing or (sick is None and not judged):
        return None
    sure = is_sure(max(judged.values()) if sick is None else sick)
    return Verdict(letters=nothing[:1], reason=reason, sure=sure, open=undecided, found_nothing=not about_amd)


async def name_diseases(state: Consultation, runtime: Runtime[Context]) -> Consultation:
    try:
        found = await runtime.context.use(find_diseases)
    except (BudgetExhausted, Declined) as refusal:
        return {"findings": Findings.lacking(refusal, "diseases")}
    told = find_diseases.tell(found)
    return {
        "findings": Findings.by("predicted", diseases=found.probabilities),
        "evidence": (told,),
        "verdict": disease_verdict(runtime.context.case.question, found.probabilities, told),
    }


async def grade_disease(state: Consultation, runtime: Runtime[Context]) -> Consultation:
    try:
        lesions, found = (await runtime.context.use(segment_lesions), await runtime.context.use(grade_retinopathy))
    except (BudgetExhausted, Declined) as refusal:
        return {"findings": Findings.lacking(refusal, "dr_grade")}
    told, options = grade_retinopathy.tell(found), runtime.context.case.question.options
    letters = tuple(LETTERS[index] for index, option in enumerate(options) if grade_in(option) == found.grade)
    sure = max(found.probabilities) >= SURE_GRADE
    return {
        "findings": Findings.by("measured", lesions=lesions.found) | Findings.by("predicted", dr_grade=found.grade),
        "evidence": (segment_lesions.tell(lesions), told),
        "verdict": Verdict(letters=letters, reason=told, sure=sure) if len(letters) == 1 else None,
    }
