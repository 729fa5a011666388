"""The one door from a node to models and tools. Budget, cache, retry and trace are all behind it."""

import asyncio
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, overload

from agentbench.core.answer import Answer
from agentbench.core.case import Case
from agentbench.core.errors import BudgetExhausted, NoModel
from agentbench.core.image import Picture
from agentbench.core.model import Ability, Message, Reply, ToolSpec
from agentbench.core.model_calls import PROTOCOL_TOKENS, ModelCalls
from agentbench.core.recording import Conditions, Recording
from agentbench.core.tool import Result, Tool
from agentbench.core.tool_calls import ToolCalls

T = TypeVar("T")


# LangGraph takes only a dataclass or the like as the type of a context.
@dataclass(init=False, eq=False, repr=False)
class Context:
    """A node's `runtime.context`: the `case`, `ask` and `answer` for the model, and `use` for a tool."""

    case: Case

    def __init__(self, case: Case, conditions: Conditions, recording: Recording) -> None:
        self.case = case
        self._conditions = conditions
        self._recording = recording
        self._model_calls = ModelCalls(case, conditions, recording)
        self._tool_calls = ToolCalls(case, conditions, recording)
        self._loop = asyncio.get_running_loop()

    @property
    def has_model(self) -> bool:
        return self._conditions.client is not None

    @property
    def abilities(self) -> frozenset[Ability]:
        return self._conditions.client.model.abilities if self._conditions.client else frozenset()

    @property
    def tools(self) -> dict[str, Tool[Any]]:
        """The built-in tools and those that the user added to the run, by name."""
        return {tool.name: tool for tool in self._conditions.tools if tool.offered}

    @property
    def prompts(self) -> Path | None:
        """The folder of templates that replace the built-in ones."""
        return self._conditions.prompts

    @property
    def left(self) -> dict[str, float]:
        """What remains of each limit that the budget sets."""
        return self._recording.meter.left()

    def note(self, text: str, *, step: str | None = None) -> None:
        """Write a line into the trace, under the current step unless another is named."""
        self._recording.note(text, step)

    def wait(self, call: Coroutine[Any, Any, T]) -> T:
        """Finish `ask`, `answer` or `use` from a node that is not async."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return asyncio.run_coroutine_threadsafe(call, self._loop).result()
        call.close()
        raise RuntimeError("an async node must await its calls (ainvoke, not invoke)")

    async def ask(
        self,
        prompt: str | Sequence[Message],
        *,
        model: str | None = None,
        images: Sequence[Picture] | None = None,
        max_tokens: int = PROTOCOL_TOKENS,
        temperature: float = 0.0,
        tools: Sequence[ToolSpec] = (),
        choices: Sequence[str] = (),
        final: bool = False,
    ) -> Reply:
        """One model call. A text prompt goes with the case's picture unless `images` says otherwise.

        `model` names a role. Without it, the arm's own model is asked.
        `tools` and `choices` are passed on where `abilities` has them. Only a `final` call may spend the call
        and the tokens that are kept for the answer. Raises BudgetExhausted.
        """
        return await self._model_calls.ask(
            prompt,
            role=model,
            images=images,
            max_tokens=max_tokens,
            temperature=temperature,
            tools=tools,
            choices=choices,
            final=final,
        )

    async def answer(
        self,
        prompt: str | Sequence[Message] | None = None,
        *,
        model: str | None = None,
        images: Sequence[Picture] | None = None,
        max_tokens: int = PROTOCOL_TOKENS,
        temperature: float = 0.0,
    ) -> Answer:
        """The final call, with the case's own prompt by default, read as an answer to its question."""
        question = self.case.question
        try:
            reply = await self.ask(
                prompt or question.prompt,
                model=model,
                images=images,
                max_tokens=max_tokens,
                temperature=temperature,
                final=True,
            )
        except NoModel:
            return Answer(status="ungradable", reply="No tool answers this question, and the arm has no model.")
        except BudgetExhausted as refusal:
            return Answer(status="budget_exhausted", reply=f"No answer: {refusal}.", by_model=())
        return Answer.read(reply.text, question, truncated=reply.truncated)

    @overload
    async def use(
        self, tool: Tool[Result], *, again: bool = False, on: str | None = None, **arguments: Any
    ) -> Result: ...
    @overload
    async def use(self, tool: str, *, again: bool = False, on: str | None = None, **arguments: Any) -> Any: ...
    async def use(self, tool: Tool[Any] | str, *, again: bool = False, on: str | None = None, **arguments: Any) -> Any:
        """A tool's result. A case pays one call for it, and one for each tool that it needs.

        A result that the case already has is free, unless `again` makes the call anew, as for a model's request.
        `on` names one of the case's further images to measure in place of its picture.
        Raises BudgetExhausted, Declined for a picture outside the tool's domain, or InputError for a wrong argument.
        """
        return (await self._tool_calls.outcome(tool, arguments, on, again=again)).result()

    def reject(self, name: str, reason: str) -> None:
        """Charge and trace a tool call that could not be made, such as one to an unknown tool."""
        self._tool_calls.reject(name, reason)
