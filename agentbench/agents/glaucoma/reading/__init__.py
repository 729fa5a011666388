"""Reads what a model wrote about an eye: a six-step report, an answer about a sign, or a summary."""

from agentbench.agents.findings import Findings
from agentbench.agents.glaucoma import written_report
from agentbench.agents.glaucoma.written_report import agrees_with, is_well_formed, read_diagnosis, split_steps
from agentbench.core.reader import read_reply
from agentbench.tools.glaucoma.heads import Sign
from agentbench.tools.glaucoma.rim import Presence

__all__ = [
    "agrees_with",
    "contradictions",
    "is_well_formed",
    "read_diagnosis",
    "read_report",
    "read_sign",
    "split_steps",
]


def read_report(text: str, *, truncated: bool = False) -> Findings:
    return written_report.read_report(text)


def read_sign(text: str, sign: Sign, *, truncated: bool = False) -> Presence | None:
    letters = read_reply(text, ("Yes", "No", "Uncertain"), truncated=truncated)
    states: dict[str, Presence] = {"A": "present", "B": "absent", "C": "uncertain"}
    return states[letters[0]] if letters else None


def contradictions(text: str, found: Findings) -> list[str]:
    return ["a finding is not as measured"] if agrees_with(text, found) is False else []
