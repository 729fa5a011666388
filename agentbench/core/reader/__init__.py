"""The strict reader: takes from a reply what a person would read in it, and otherwise nothing."""

from agentbench.core.reader.choice import read_reply
from agentbench.core.reader.thinking import has_thinking, without_reasoning

__all__ = ["has_thinking", "read_reply", "without_reasoning"]
