"""Step 6: the diagnosis, or the answer to whatever else was asked, with the evidence in hand."""

from langgraph.runtime import Runtime

from agentbench.agents.evidence import evidence_lines, with_evidence
from agentbench.agents.findings import Examination, Findings
from agentbench.agents.fundus.anatomy import anatomy_verdict, matching, modality_verdict
from agentbench.agents.fundus.diseases import disease_verdict
from agentbench.agents.fundus.topics import topic_of
from agentbench.agents.options import AgentOptions
from agentbench.agents.verdict import Verdict, decide
from agentbench.core.answer import Answer
from agentbench.core.case import Letters, Question
from agentbench.core.context import Context


async def classify(state: Examination, runtime: Runtime[Context], *, options: AgentOptions) -> Examination:
    context, found = runtime.context, state["findings"]
    question = context.case.question
    if not found.gradable:
        context.note("the image could not be examined, so the question goes to the model unaided")
        answer = await context.answer()
        return {"answer": answer.model_copy(update={"direct": context.has_model})}
    lines = evidence_lines(found)
    if found.sources.get("summary") == "model's opinion":
        lines.append(f"Your own summary: {found.summary}")
    verdict = await _verdict(context, found)
    prompt = with_evidence(lines, question.prompt)
    answer = await decide(context, options.decider, verdict, prompt, state.get("answer"))
    if not question.is_glaucoma:
        return {"answer": answer}
    return {"answer": answer, "findings": _diagnosis(question, answer, verdict, found)}


def _diagnosis(question: Question, answer: Answer, verdict: Verdict | None, found: Findings) -> Findings:
    def meaning(letters: Letters | None) -> bool | None:
        return question.texts_of(letters) == ("Yes",) if letters else None

    evidence, grounds = found.sources.get("glaucoma_probability", "measured"), verdict.reason if verdict else ""
    model_decided = verdict is None or answer.reply != grounds
    reason = f"{grounds} The model decided.".strip() if model_decided else grounds
    return (
        Findings.by("model's opinion", glaucoma_by_model=meaning(answer.by_model))
        | Findings.by(evidence, glaucoma_by_evidence=meaning(answer.by_evidence))
        | Findings.by("model's opinion" if model_decided else evidence, glaucoma=meaning(answer.letters))
        | Findings(reason=reason if answer.letters else None)
    )


async def _verdict(context: Context, found: Findings) -> Verdict | None:
    question = context.case.question
    match topic_of(question):
        case "modality":
            return modality_verdict(question, found)
        case "anatomy":
            return await anatomy_verdict(context, found)
        case topic if found.glaucoma_probability is not None and (topic == "glaucoma" or matching(question, "glaucom")):
            reason = f"The evidence gives a probability of glaucoma of {found.glaucoma_probability:.2f}."
            return disease_verdict(question, {"glaucoma": found.glaucoma_probability}, reason)
    return None
