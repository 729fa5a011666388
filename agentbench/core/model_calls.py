"""One case's model calls: sized, reserved against the budget, sent and traced."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agentbench.core.budget import Reservation
from agentbench.core.case import Case
from agentbench.core.errors import NoModel, unknown
from agentbench.core.image import Picture
from agentbench.core.model import Message, Reply, Request, ToolSpec
from agentbench.core.model_client import ModelClient
from agentbench.core.recording import Conditions, Recording, current_step
from agentbench.core.trace import ModelCall, Turn

# FunBench's limit on new tokens.
PROTOCOL_TOKENS = 256
# Input tokens kept for the evidence that an agent adds to the question when it answers.
EVIDENCE_TOKENS = 400
# No tokenizer averages more than this, so a longer reply has ignored its limit.
MAX_CHARS_PER_TOKEN = 32
SEEDS_PER_REPEAT = 1000


class ModelCalls:
    def __init__(self, case: Case, conditions: Conditions, recording: Recording) -> None:
        self.case, self._conditions, self._recording = case, conditions, recording
        self._sampled: Counter[str] = Counter()

    def client(self, role: str | None) -> ModelClient | None:
        """The model in a role, or the arm's own. None where that is `none`."""
        if role is None:
            return self._conditions.client
        if role not in self._conditions.roles:
            raise unknown("role", role, self._conditions.roles)
        return self._conditions.roles[role]

    async def ask(
        self,
        prompt: str | Sequence[Message],
        *,
        role: str | None,
        images: Sequence[Picture] | None,
        max_tokens: int,
        temperature: float,
        tools: Sequence[ToolSpec],
        choices: Sequence[str],
        final: bool,
    ) -> Reply:
        if (client := self.client(role)) is None:
            raise NoModel
        if max_tokens < 1:
            raise ValueError("max_tokens must be at least 1")
        if isinstance(prompt, str):
            prompt = [Message(prompt, self.case.pictures if images is None else tuple(images))]
        meter = self._recording.meter
        with self._recording.watched():
            request = Request(
                await self._sized(prompt),
                max_tokens,
                temperature,
                tools=tuple(tools) if "tools" in client.model.abilities else (),
                choices=tuple(choices) if "choice" in client.model.abilities else (),
            )
            held = await self._reserve(client, request, final)
            request = replace(request, max_tokens=held.output_tokens, seed=self._seed(client, request))
            reply, cached = await client.send(request, self._recording.note)
        reply, notes = _within_limit(reply, held.output_tokens)
        spent = meter.settle(held, reply.input_tokens, reply.output_tokens)
        meter.usage.seconds += reply.seconds
        if reply.truncated and held.output_tokens < max_tokens:
            tokens_left = meter.left().get("output_tokens", max_tokens)
            meter.limits_hit.add("output_tokens" if tokens_left < max_tokens else "dollars")
        self._recording.sent.update({image.digest: image for image in request.images})
        self._recording.add(
            ModelCall(
                step=current_step(),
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
                role=role,
                notes=notes,
                left=meter.left(),
            )
        )
        return reply

    async def _reserve(self, client: ModelClient, request: Request, final: bool) -> Reservation:
        answer_input = None
        if not final:
            question = await self._sized([Message(self.case.question.prompt, self.case.pictures)])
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
