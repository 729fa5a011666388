"""An ophthalmologist's six steps, one node each."""

from functools import partial

from langgraph.graph import END, START, StateGraph

from agentbench.agents.findings import Examination
from agentbench.agents.glaucoma.assess_image import assess_image
from agentbench.agents.glaucoma.check_isnt import check_isnt
from agentbench.agents.glaucoma.classify import classify
from agentbench.agents.glaucoma.evaluate_cdr import evaluate_cdr
from agentbench.agents.glaucoma.look_for_signs import LOOKS, look_for_signs
from agentbench.agents.glaucoma.summarise import summarise
from agentbench.agents.options import AgentOptions
from agentbench.core.context import Context
from agentbench.graphs.workflow import Builder, Workflow


async def after_quality(state: Examination) -> str:
    if "answer" in state:
        return END
    return "evaluate_cdr" if state["findings"].gradable else "classify"


def build(options: AgentOptions) -> Builder:
    graph = StateGraph(Examination, context_schema=Context)
    graph.add_node(assess_image)
    steps = (evaluate_cdr, check_isnt, look_for_signs, summarise, classify)
    graph.add_sequence([(step.__name__, partial(step, options=options)) for step in steps])
    graph.add_edge(START, "assess_image")
    graph.add_conditional_edges("assess_image", after_quality, ["evaluate_cdr", "classify", END])
    graph.add_edge("classify", END)
    return graph


def most_calls(options: AgentOptions) -> int:
    """The signs that no tool gives, the summary and the answer."""
    return 1 if options.reasoner == "one_reply" else len(LOOKS) - options.measures + 2


workflow = Workflow("The six-step glaucoma examination, with measuring tools.", build, AgentOptions, most_calls)
