"""One model describes the image, and another answers from its words."""

from langgraph.graph import START, StateGraph

from agentbench.agents.baselines.describing import REASONER, VISION, Described, answer_from_words, describe
from agentbench.core.context import Context
from agentbench.graphs.workflow import Builder, Workflow


def build(options: object) -> Builder:
    graph = StateGraph(Described, context_schema=Context)
    return graph.add_sequence([describe, answer_from_words]).add_edge(START, "describe")


workflow = Workflow(
    "One model describes the image, and another answers from its words.",
    build,
    most_calls=lambda options: 2,
    roles=(VISION, REASONER),
)
