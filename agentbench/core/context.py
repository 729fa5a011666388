"""The one door from a node to models and tools. Budget, cache, retry and trace are all behind it."""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar, overload

from agentbench.core.answer import Answer
from agentbench.core.budget import Reservation
from agentbench.core.case import Case
from agentbench.core.errors import BudgetExhausted, NoModel, Outage, unknown
from agentbench.core.image import Picture
from agentbench.core.model import Ability, Message, Reply, Request, ToolSpec
from agentbench.core.model_client import ModelClient
from agentbench.core.recording import Conditions, Recording
from agentbench.core.tool import Result, Scene, Tool
from agentbench.core.tool_cache import Outcome
from agentbench.core.trace import ModelCall, Note, ToolCall, Turn

T = TypeVar("T")

# FunBench's limit on new tokens.
PROTOCOL_TOKENS = 256
# Input tokens kept for the evidence that an agent adds to the question when it answers.
EVIDENCE_TOKENS = 400
# No tokenizer averages more than this, so a longer reply has ignored its limit.
MAX_CHARS_PER_TOKEN = 32
SEEDS_PER_REPEAT = 1000


# LangGraph takes only a dataclass or the like as the type of a context.
@dataclass(init=False, eq=False, repr=False)
class Context:
    """A node's `runtime.context`: the `case`, `ask` and `answer` for the model, and `use` for a tool."""

    case: Case

    def __init__(self, case: Case, conditions: Conditions, recording: Recording) -> None:
        self.case = case
        self._conditions = conditions
        self._recording = recording
        self._outcomes: dict[str, Outcome] = {}
        self._sampled: Counter[str] = Counter()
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
        return {tool.name: tool for tool in self._conditions.tools}

    @property
    def left(self) -> dict[str, float]:
        """What remains of each limit that the budget sets."""
        return self._recording.meter.left()

    def note(self, text: str, *, step: str | None = None) -> None:
        """Write a line into the trace, under the current step unless another is named."""
        self._recording.add(Note(step=step or _current_step(), text=text))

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
        images: Sequence[Picture] | None = None,
        max_tokens: int = PROTOCOL_TOKENS,
        temperature: float = 0.0,
        tools: Sequence[ToolSpec] = (),
        choices: Sequence[str] = (),
        final: bool = False,
    ) -> Reply:
        """One model call. A text prompt goes with the case's picture unless `images` says otherwise.

        `tools` and `choices` are passed on where `abilities` has them. Only a `final` call may spend the call
        and the tokens that are kept for the answer. Raises BudgetExhausted.
        """
        if (client := self._conditions.client) is None:
            raise NoModel
        if max_tokens < 1:
            raise ValueError("max_tokens must be at least 1")
        if isinstance(prompt, str):
            prompt = [Message(prompt, (self.case.picture,) if images is None else tuple(images))]
        meter = self._recording.meter
        with self._watched():
            request = Request(
                await self._sized(prompt),
                max_tokens,
                temperature,
                tools=tuple(tools) if "tools" in self.abilities else (),
                choices=tuple(choices) if "choice" in self.abilities else (),
            )
            held = await self._reserve(client, request, final)
            request = replace(request, max_tokens=held.output_tokens, seed=self._seed(client, request))
            reply, cached = await client.send(request, self.note)
        reply, notes = _within_limit(reply, held.output_tokens)
        spent = meter.settle(held, reply.input_tokens, reply.output_tokens)
        meter.usage.seconds += reply.seconds
        if reply.truncated and held.output_tokens < max_tokens:
            tokens_left = self.left.get("output_tokens", max_tokens)
            meter.limits_hit.add("output_tokens" if tokens_left < max_tokens else "dollars")
        self._recording.sent.update({image.digest: image for image in request.images})
        self._recording.add(
            ModelCall(
                step=_current_step(),
                messages=tuple(map(_turn, request.messages)),
                max_tokens=held.output_tokens,
                offered=request.choices or tuple(tool.name for tool in request.tools),
                reply=reply.text,
                reasoning=reply.reasoning,
                tool_calls=tuple(f"{call.name}({call.arguments})" for call in reply.tool_calls),
                truncated=reply.truncated,
                input_tokens=spent.input_tokens,
                output_tokens=spent.output_tokens,
                seconds=reply.seconds,
                cached=cached,
                notes=notes,
                left=self.left,
            )
        )
        return reply

    async def answer(
        self,
        prompt: str | Sequence[Message] | None = None,
        *,
        images: Sequence[Picture] | None = None,
        max_tokens: int = PROTOCOL_TOKENS,
        temperature: float = 0.0,
    ) -> Answer:
        """The final call, with the case's own prompt by default, read as an answer to its question."""
        question = self.case.question
        try:
            reply = await self.ask(
                prompt or question.prompt, images=images, max_tokens=max_tokens, temperature=temperature, final=True
            )
        except NoModel:
            return Answer(status="ungradable", reply="No tool answers this question, and the arm has no model.")
        except BudgetExhausted as refusal:
            return Answer(status="budget_exhausted", reply=f"No answer: {refusal}.", by_model=())
        return Answer.read(reply.text, question, truncated=reply.truncated)

    @overload
    async def use(self, tool: Tool[Result], *, again: bool = False) -> Result: ...
    @overload
    async def use(self, tool: str, *, again: bool = False) -> Any: ...
    async def use(self, tool: Tool[Any] | str, *, again: bool = False) -> Any:
        """A tool's result. A case pays one call for it, and one for each tool that it needs.

        A result that the case already has is free, unless `again` makes the call anew, as for a model's request.
        Raises BudgetExhausted, or Declined for a picture outside the tool's domain.
        """
        if isinstance(tool, str):
            if tool in self._outcomes and not again:
                return self._outcomes[tool].result()
            if tool not in self.tools:
                raise unknown("tool", tool, self.tools)
            tool = self.tools[tool]
        return ((None if again else self._outcomes.get(tool.name)) or await self._call(tool)).result()

    def reject(self, name: str, reason: str) -> None:
        """Charge and trace a tool call that could not be made, such as one to an unknown tool."""
        with self._watched():
            self._recording.meter.reserve_tool()
        self._recording.add(ToolCall(step=_current_step(), tool=name, declined=reason, seconds=0, left=self.left))

    async def _reserve(self, client: ModelClient, request: Request, final: bool) -> Reservation:
        answer_input = None
        if not final:
            question = await self._sized([Message(self.case.question.prompt, (self.case.picture,))])
            answer_input = client.model.estimate_input(Request(question, 1)) + EVIDENCE_TOKENS
        return self._recording.meter.reserve_model(
            client.model.estimate_input(request), request.max_tokens, answer_input=answer_input
        )

    def _seed(self, client: ModelClient, request: Request) -> int:
        """Each repeat of a sampled request has its own seed, so that votes differ and yet can be replayed."""
        seed = self._conditions.seed * SEEDS_PER_REPEAT
        if not request.temperature:
            return seed
        self._sampled[key := request.digest(client.model)] += 1
        return (seed + self._sampled[key] + int(key[:8], 16)) % 2**31

    async def _call(self, wanted: Tool[Any]) -> Outcome:
        tool = self._conditions.tool_overrides.get(wanted.name, wanted)
        needed = []
        for need in tool.needs:
            needed.append(self._outcomes.get(need.name) or await self._call(need))
            needed[-1].result()
        with self._watched():
            self._recording.meter.reserve_tool()
        scene = Scene(self.case.picture, self.case.eye, self._conditions.weights)
        try:
            outcome = self._outcomes[tool.name] = await self._conditions.tool_cache.outcome(tool, scene, needed)
        except Outage as outage:
            self._recording.outage = outage
            raise
        self._recording.meter.usage.seconds += outcome.seconds
        self._recording.weights.update(tool.weights)
        if outcome.overlay:
            self._recording.overlays[outcome.overlay.digest] = outcome.overlay
        found = outcome.found
        self._recording.add(
            ToolCall(
                step=_current_step(),
                tool=tool.name,
                result=None if isinstance(found, str) else found.model_dump(mode="json"),
                declined=found if isinstance(found, str) else None,
                overlay=outcome.overlay.digest if outcome.overlay else None,
                seconds=outcome.seconds,
                left=self.left,
            )
        )
        return outcome

    async def _sized(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        """Every arm's model sees images at one size, whatever a node hands in."""
        if self._conditions.blind:
            return tuple(replace(message, images=()) for message in messages)
        size, stretch = self._conditions.image_size, self._conditions.stretch

        def prepare(image: Picture) -> Picture:
            sized = image.resized(size, stretch=stretch)
            sized.png()
            return sized

        async def prepared(image: Picture) -> Picture:
            work = image.derive(
                ("sent", size, stretch), lambda: asyncio.ensure_future(asyncio.to_thread(prepare, image))
            )
            return await asyncio.shield(work)

        return tuple([replace(m, images=tuple([await prepared(image) for image in m.images])) for m in messages])

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Time spent here is the service's, not the graph's. Refusals and outages are kept on the way out."""
        self._recording.waiting += 1
        try:
            yield
        except BudgetExhausted as refusal:
            self.note(f"call refused: {refusal}")
            raise
        except Outage as outage:
            # Kept, so that a node that swallows the exception cannot turn an outage into an answer.
            self._recording.outage = outage
            raise
        finally:
            self._recording.waiting -= 1


def _turn(message: Message) -> Turn:
    calls = [f"{call.name}({call.arguments})" for call in message.tool_calls]
    text = "\n".join([message.text, *calls]).strip() if calls else message.text
    return Turn(role=message.role, text=text, images=tuple(image.digest for image in message.images))


def _within_limit(reply: Reply, granted: int) -> tuple[Reply, tuple[str, ...]]:
    """A model that runs past its limit gains nothing by it: the excess is cut off."""
    notes = []
    if reply.input_tokens is None or reply.output_tokens is None:
        notes.append("usage was not reported, so the whole reservation is charged")
    keep = min(len(reply.text), granted * MAX_CHARS_PER_TOKEN)
    if reply.output_tokens and reply.output_tokens > granted:
        keep = min(keep, len(reply.text) * granted // reply.output_tokens)
    if keep < len(reply.text):
        notes.append(f"the reply ran past its {granted} tokens ({reply.output_tokens} reported) and was cut")
        reply = reply.model_copy(update={"text": reply.text[:keep], "truncated": True})
    return reply, tuple(notes)


def _current_step() -> str:
    from langgraph.config import get_config

    try:
        return str(get_config()["metadata"]["langgraph_node"])
    except (RuntimeError, KeyError):
        return "runner"
