"""Finds the tools: every Tool that a module of this package defines is built in."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from agentbench.core.tool import Tool

# In the order of an examination, which is the order in which a model is offered their tools.
PACKAGES = ("imaging", "glaucoma", "retina")
# Views measure nothing, so they come last.
LAST_MODULE = "views"


@cache
def _built_in() -> dict[str, Tool[Any]]:
    packages = [import_module(f"agentbench.tools.{name}") for name in PACKAGES]
    modules = [f"{p.__name__}.{module.name}" for p in packages for module in pkgutil.iter_modules(p.__path__)]
    tools: dict[str, Tool[Any]] = {}

    def add(tool: object) -> None:
        if isinstance(tool, Tool) and tool.name not in tools:
            for need in tool.needs:
                add(need)
            tools[tool.name] = tool

    for module in sorted(modules, key=lambda name: name.endswith(LAST_MODULE)):
        for value in vars(import_module(module)).values():
            add(value)
    return tools


def built_in_tools(weights: Path | None = None) -> dict[str, Tool[Any]]:
    """By name, each after those that it needs."""
    return dict(_built_in())
