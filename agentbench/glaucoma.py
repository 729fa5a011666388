"""The six-step glaucoma workflow, to take apart: its state, its nodes, and a graph with your own nodes in it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.runnables import Runnable

from agentbench.agents.findings import Examination as State
from agentbench.agents.findings import Findings
from agentbench.agents.glaucoma.assess_image import assess_image
from agentbench.agents.glaucoma.check_isnt import check_isnt
from agentbench.agents.glaucoma.classify import classify
from agentbench.agents.glaucoma.evaluate_cdr import evaluate_cdr
from agentbench.agents.glaucoma.look_for_signs import look_for_signs
from agentbench.agents.glaucoma.own_nodes import OwnNode
from agentbench.agents.glaucoma.report import write_report
from agentbench.agents.glaucoma.steps import STEPS
from agentbench.agents.glaucoma.summarise import summarise
from agentbench.agents.options import AgentOptions
from agentbench.core.errors import InputError, unknown
from agentbench.graphs import glaucoma_cot
from agentbench.graphs.workflow import Builder
from agentbench.tools.glaucoma.geometry import Outline
from agentbench.tools.glaucoma.outline import DiscAndCup

__all__ = [
    "STEPS",
    "DiscAndCup",
    "Findings",
    "Outline",
    "State",
    "assess_image",
    "build",
    "check_isnt",
    "classify",
    "evaluate_cdr",
    "look_for_signs",
    "summarise",
    "write_report",
]


def build(
    *,
    replace: Mapping[str, OwnNode] | None = None,
    after: Mapping[str, OwnNode | Sequence[OwnNode]] | None = None,
    **options: Any,
) -> Builder:
    """Make the six steps as a StateGraph, with your nodes in place of some steps or after them.

    Both mappings are keyed by a name in STEPS. `options` are glaucoma_cot's, such as decider="model".
    Raises InputError for an unknown step or option.
    """
    replace = replace or {}
    added = {step: _listed(nodes) for step, nodes in (after or {}).items()}
    placed = [(step, node) for step, nodes in added.items() for node in nodes]
    for step, node in [*replace.items(), *placed]:
        if step not in STEPS:
            raise unknown("step", str(step), STEPS)
        if not callable(node) and not isinstance(node, Runnable):
            raise InputError(f"the node for {step} is a {type(node).__name__}, not a function")
    checked = glaucoma_cot.workflow.checked(options, "glaucoma.build")
    assert isinstance(checked, AgentOptions)
    return glaucoma_cot.build(checked, replace, added)


def _listed(nodes: OwnNode | Sequence[OwnNode]) -> list[OwnNode]:
    return list(nodes) if isinstance(nodes, Sequence) else [nodes]
