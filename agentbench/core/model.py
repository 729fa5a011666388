"""What is sent to a model and what comes back, whatever serves it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import Field, field_validator

from agentbench.core.budget import Prices
from agentbench.core.files import json_digest
from agentbench.core.frozen import Frozen
from agentbench.core.image import Picture

Role = Literal["system", "user", "assistant", "tool"]
# `tools`: native tool calls. `choice`: a reply can be held to a list of strings.
Ability = Literal["tools", "choice"]


class ModelSettings(Frozen):
    """How to reach one model. The key itself is never here, only the name of its variable."""

    name: str
    base_url: tuple[str, ...] = ()
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    prices: Prices | None = None
    requests_per_minute: float | None = Field(default=None, gt=0)
    timeout: float = Field(default=180, gt=0)
    adapter: str | None = None
    engine: dict[str, Any] = Field(default_factory=dict)
    extra_body: dict[str, Any] = Field(default_factory=dict)

    @field_validator("base_url", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return () if value is None else (value,) if isinstance(value, str) else value

    @property
    def back_end(self) -> str:
        """A prefix such as `hf`, or a class of the user's as file.py:Class."""
        file, mark, rest = self.name.partition(".py:")
        return file + mark + rest.partition(":")[0] if mark else self.name.partition(":")[0]

    @property
    def target(self) -> str:
        return self.name[len(self.back_end) + 1 :]

    @property
    def label(self) -> str:
        """What arms call the model. Settings that can be swept show in it."""
        return f"{self.name}+{Path(self.adapter).resolve().name}" if self.adapter else self.name


class ToolSpec(Frozen):
    """A tool as a model is told of it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object", "properties": {}})


class ToolRequest(Frozen):
    """A call that a model asked for. `arguments` is its own text, which need not be JSON."""

    id: str
    name: str
    arguments: str = "{}"


@dataclass(frozen=True)
class Message:
    """Images come before the text, which FunBench's protocol and every prefix cache want."""

    text: str
    images: tuple[Picture, ...] = ()
    role: Role = "user"
    tool_calls: tuple[ToolRequest, ...] = ()
    tool_call_id: str | None = None


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    tools: tuple[ToolSpec, ...] = ()
    choices: tuple[str, ...] = ()

    @property
    def images(self) -> list[Picture]:
        return [image for message in self.messages for image in message.images]

    def digest(self, model: "Model") -> str:
        """Covers all that can change a reply."""
        messages = [{**vars(m), "images": [image.digest for image in m.images]} for m in self.messages]
        return json_digest([model.identity, {**vars(self), "messages": messages}])


class Reply(Frozen):
    """Token counts are None where the server did not report them. `seconds` is service time."""

    text: str
    truncated: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float = 0.0
    tool_calls: tuple[ToolRequest, ...] = ()
    reasoning: str = ""


class Model(Protocol):
    """A back end. Building one is quick and checks the settings; `start` does what is slow."""

    abilities: frozenset[Ability]

    def __init__(self, settings: ModelSettings) -> None: ...

    @property
    def identity(self) -> dict[str, Any]:
        """Stored with a run and part of every cache key, so it holds no secret."""

    async def start(self, send: "Send", *, probe_abilities: bool) -> None:
        """Load or reach the model. Trial calls go through `send`, which retries them and keeps the ledger."""

    def estimate_input(self, request: Request) -> int: ...

    async def complete(self, request: Request) -> Reply:
        """One attempt. Raises Outage if the service fails."""

    async def close(self) -> None: ...


class Send(Protocol):
    async def __call__(self, request: Request) -> Reply: ...
