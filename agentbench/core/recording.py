"""What an arm fixes for a case, and what the runner collects from it. Nodes see neither."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentbench.core.budget import Budget, Meter
from agentbench.core.errors import Outage
from agentbench.core.image import Picture
from agentbench.core.model_client import ModelClient
from agentbench.core.tool import Tool
from agentbench.core.tool_cache import ToolCache
from agentbench.core.trace import Event


@dataclass(frozen=True)
class Conditions:
    """`tool_overrides` replaces tools by name. A `blind` arm's model is sent no image."""

    budget: Budget
    image_size: int
    stretch: bool = False
    client: ModelClient | None = None
    weights: Path | None = None
    seed: int = 0
    tool_overrides: Mapping[str, Tool[Any]] = field(default_factory=dict)
    tools: tuple[Tool[Any], ...] = ()
    blind: bool = False
    tool_cache: ToolCache = field(default_factory=ToolCache)


@dataclass
class Recording:
    """`waiting` counts the model calls under way, whose time is the service's and not the graph's."""

    meter: Meter
    events: list[Event] = field(default_factory=list)
    sent: dict[str, Picture] = field(default_factory=dict)
    overlays: dict[str, Picture] = field(default_factory=dict)
    weights: set[str] = field(default_factory=set)
    outage: Outage | None = None
    waiting: int = 0
    listener: Callable[[Event], None] | None = None

    def add(self, event: Event) -> None:
        self.events.append(event)
        if self.listener:
            self.listener(event)
