"""The baseline with the tools and no workflow: every measurement in one prompt."""

from contextlib import suppress

from langgraph.runtime import Runtime

from agentbench.agents.evidence import with_evidence
from agentbench.agents.fundus.consultation import Consultation
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined
from agentbench.tools.imaging.views import VIEWS


async def run_every_tool(state: Consultation, runtime: Runtime[Context]) -> Consultation:
    lines = []
    with suppress(BudgetExhausted):
        for tool in runtime.context.tools.values():
            if tool not in VIEWS:
                with suppress(Declined):
                    lines.append(tool.tell(await runtime.context.use(tool)))
    return {"evidence": tuple(lines)}


async def answer_from_tools(state: Consultation, runtime: Runtime[Context]) -> Consultation:
    prompt = with_evidence(state["evidence"], runtime.context.case.question.prompt)
    return {"answer": await runtime.context.answer(prompt)}
