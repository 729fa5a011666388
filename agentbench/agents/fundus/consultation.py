"""The first and last nodes of `fundus_agent`: read the question, and answer it from what was gathered."""

from langgraph.runtime import Runtime

from agentbench.agents.evidence import with_evidence
from agentbench.agents.findings import Examination
from agentbench.agents.fundus.topics import Topic, topic_of
from agentbench.agents.glaucoma.assess_image import first_look
from agentbench.agents.options import AgentOptions
from agentbench.agents.verdict import Verdict, decide
from agentbench.core.context import Context


class Consultation(Examination, total=False):
    topic: Topic
    evidence: tuple[str, ...]
    verdict: Verdict | None


async def read_question(state: Consultation, runtime: Runtime[Context]) -> Consultation:
    topic = topic_of(runtime.context.case.question)
    runtime.context.note(f"topic: {topic}")
    if topic in ("other", "glaucoma"):
        return {"topic": topic}
    return {"topic": topic, "findings": await first_look(runtime.context)}


async def conclude(state: Consultation, runtime: Runtime[Context], *, options: AgentOptions) -> Consultation:
    context, evidence, verdict = runtime.context, state.get("evidence", ()), state.get("verdict")
    if verdict is None:
        context.note("no tool answers this question for this image, so it goes to the model")
    answer = await decide(context, options.decider, verdict, with_evidence(evidence, context.case.question.prompt))
    return {"answer": answer.model_copy(update={"direct": not evidence and context.has_model})}
