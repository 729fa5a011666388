"""Reads what a model wrote about an eye: a six-step report, an answer about signs, or a summary."""

from agentbench.agents.glaucoma.reading.agreement import agrees_with, contradictions
from agentbench.agents.glaucoma.reading.diagnosis import read_diagnosis
from agentbench.agents.glaucoma.reading.report import is_well_formed, read_report
from agentbench.agents.glaucoma.reading.signs import read_sign, read_signs
from agentbench.agents.glaucoma.reading.steps import split_steps

__all__ = [
    "agrees_with",
    "contradictions",
    "is_well_formed",
    "read_diagnosis",
    "read_report",
    "read_sign",
    "read_signs",
    "split_steps",
]
