"""Compare agent workflows with single-shot multimodal models on fundus images, under one budget.

The public API is what `__all__` names. Each name loads on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentbench.agents.langchain import ChatModel, langchain_tools
    from agentbench.api import load_run, run
    from agentbench.core.answer import Answer
    from agentbench.core.context import Context
    from agentbench.core.errors import BudgetExhausted, Declined, InputError
    from agentbench.core.tool import Scene, Tool

__all__ = [
    "Answer",
    "BudgetExhausted",
    "ChatModel",
    "Context",
    "Declined",
    "InputError",
    "Scene",
    "Tool",
    "langchain_tools",
    "load_run",
    "run",
]
_HOMES = {
    "agents.langchain": ("ChatModel", "langchain_tools"),
    "core.answer": ("Answer",),
    "core.context": ("Context",),
    "core.errors": ("BudgetExhausted", "Declined", "InputError"),
    "core.tool": ("Scene", "Tool"),
    "api": ("load_run", "run"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"agentbench.{module}"), name)
    raise AttributeError(f"module 'agentbench' has no attribute {name!r}")
