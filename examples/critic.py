"""A critic after step 5. Its objection is a finding of your own, which step 6 is told of.

agentbench run --graph 'examples/critic.py:make[decider=model]' --graph 'glaucoma_cot[decider=model]'
"""

from langgraph.graph import StateGraph
from langgraph.runtime import Runtime

from agentbench import BudgetExhausted, Context, glaucoma

PROMPT = "A colleague wrote this about the image:\n{report}\n\nIn one sentence, what is its weakest point?"


async def critic(state: glaucoma.State, runtime: Runtime[Context]) -> dict:
    if not runtime.context.has_model:
        return {}
    try:
        reply = await runtime.context.ask(PROMPT.format(report=glaucoma.write_report(state["findings"])))
    except BudgetExhausted:
        return {}
    return {"findings": {"extra": {"objection": reply.text.strip()}}}


def make(decider: str = "guarded") -> StateGraph:
    return glaucoma.build(after={"summarise": critic}, decider=decider)
