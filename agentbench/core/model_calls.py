"""One case's model calls: sized, reserved against the budget, sent and traced."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import replace

from agentbench.core.budget import PROTOCOL_TOKENS, Wish
from agentbench.core.case import Case
from agentbench.core.errors import NoModel, Outage, Refused, unknown
from agentbench.core.model import Message, Reply, Request
from agentbench.core.model_client import ModelClient
from agentbench.core.model_exchange import Exchange
from agentbench.core.model_images import blank_like, sized_messages
from agentbench.core.model_probabilities import (
    STATED_TOKENS_PER_OPTION,
    asking_for_stated,
    labels_of,
    takes_probabilities,
    with_stated,
)
from agentbench.core.model_sender import charged_output
from agentbench.core.model_thinking import Thinking, stopped, thinking_tokens, within_limits, without_thought
from agentbench.core.recording import Conditions, Recording

# Input tokens kept for the evidence that an agent adds to the question when it answers.
EVIDENCE_TOKENS = 400
SEEDS_PER_REPEAT = 1000


class ModelCalls:
    def __init__(self, case: Case, conditions: Conditions, recording: Recording) -> None:
        self._case = case
        self._conditions = conditions
        self._recording = recording
        self._sampled: Counter[str] = Counter()
        self._longest_thought: Counter[ModelClient] = Counter()
        self._reserving = asyncio.Lock()

    def client(self, role: str | None) -> ModelClient | None:
        """The model in a role, or the arm's own. None where that is `none`."""
        if role is None:
            return self._conditions.client
        if role not in self._conditions.roles:
            raise unknown("role", role, self._conditions.roles)
        return self._conditions.roles[role]

    def affordable(self, role: str | None, visible_tokens: int) -> int:
        """How many more calls on the case's question the budget pays for in full."""
        client = self.client(role)
        if client is None:
            return 0
        outputs = visible_tokens + self._allowance(client)
        return self._recording.meter.affordable_calls(self._question_tokens(client), outputs, client.prices)

    async def ask(self, role: str | None, wanted: Request, max_visible: int | None, share: float, final: bool) -> Reply:
        """Make the call that a node wants, as far as the model's abilities and the budget allow."""
        client = self.client(role)
        if client is None:
            raise NoModel
        question = self._case.question
        may_answer = (final or bool(wanted.tools)) and takes_probabilities(question)
        is_plain = not (wanted.temperature or wanted.choices or wanted.schema)
        probability = client.model.settings.probability if may_answer and is_plain else "none"
        with self._recording.watched():
            request = await self._fitted(client, wanted)
            if probability == "logprobs":
                request = replace(request, labels=labels_of(question))
            if probability == "stated":
                request = replace(request, messages=asking_for_stated(request.messages, question))
                max_visible = max_visible and max_visible + STATED_TOKENS_PER_OPTION * len(question.options)
            request = replace(request, seed=self._seed(client, request))
            made = await self._call(client, request, max_visible, share, final)
            limited = within_limits(made.reply, made.held.output_tokens, max_visible)
            reply = stopped(limited, wanted.stop)
            self._record(role, client, made, reply)
            if reply.refusal:
                raise Refused(reply.refusal)
        return with_stated(reply, question) if probability == "stated" else reply

    async def _fitted(self, client: ModelClient, wanted: Request) -> Request:
        """The request with its images at the arm's size, and without what this model cannot take."""
        abilities = client.abilities
        sees = "images" in abilities
        if wanted.images and not sees:
            self._recording.note(f"{client.label} is text-only, so it is sent no image")
        return replace(
            wanted,
            messages=await sized_messages(wanted.messages, self._conditions, sees),
            tools=wanted.tools if "tools" in abilities else (),
            choices=wanted.choices if "choice" in abilities else (),
            schema=wanted.schema if "schema" in abilities else None,
        )

    async def _call(
        self, client: ModelClient, request: Request, max_visible: int | None, share: float, final: bool
    ) -> Exchange:
        """Reserve and send."""
        meter, thinking = self._recording.meter, client.thinking
        allowance = self._allowance(client)
        wish = Wish(
            input_tokens=client.model.estimate_input(request),
            max_tokens=None if thinking else max_visible,
            share=share,
            whole=allowance and allowance + (max_visible or PROTOCOL_TOKENS),
            least=thinking.tokens + 1 if thinking and not final else 1,
            prices=client.prices,
        )
        async with AsyncExitStack() as turn:
            await turn.enter_async_context(self._reserving)
            held = meter.reserve_model(wish, kept=None if final else self._kept_for_answer(client))
            # A call that holds all that is left makes the next wait, since it will give most of it back.
            if wish.max_tokens is not None or held.bound == "max_tokens":
                await turn.aclose()
            # A stop sequence at the server could end the thought.
            sent = replace(request, max_tokens=held.output_tokens, stop=() if thinking else request.stop)
            try:
                reply, cached = await client.send(sent, self._recording.note)
            except Outage:
                meter.release(held)
                raise
        reply = without_thought(reply, thinking)
        thought = thinking_tokens(reply, may_hide=thinking is not None)
        if thought != (reply.thinking_tokens or 0):
            reply = reply.model_copy(update={"thinking_tokens": thought})
        if thought and thinking is None and reply.truncated and held.bound == "max_tokens" and max_visible:
            client.thinking = client.thinking or Thinking(0)
            client.warn("thinks, although it did not in its trial. Calls that this cut off were made again.")
            self._recording.note("the model was cut off while it thought, so it is asked again with room for that")
            meter.release(held)
            return await self._call(client, request, max_visible, share, final)
        return Exchange(sent, held, reply, cached)

    def _allowance(self, client: ModelClient) -> int:
        return client.thinking.allowance(self._longest_thought[client]) if client.thinking else 0

    def _question_tokens(self, client: ModelClient) -> int:
        sees = "images" in client.abilities and not self._conditions.blind
        images = tuple(blank_like(picture, self._conditions) for picture in self._case.pictures) if sees else ()
        return client.model.estimate_input(Request((Message(self._case.question.prompt, images),), 1))

    def _kept_for_answer(self, client: ModelClient) -> tuple[int, int]:
        """The input tokens to keep for the answer, and the thinking tokens, whichever of the arm's models gives it."""
        clients = filter(None, [self._conditions.client, *self._conditions.roles.values()])
        return self._question_tokens(client) + EVIDENCE_TOKENS, max(map(self._allowance, clients))

    def _seed(self, client: ModelClient, request: Request) -> int:
        """Each repeat of a sampled request has its own seed, so that votes differ and yet can be replayed."""
        seed = self._conditions.seed * SEEDS_PER_REPEAT
        if not request.temperature:
            return seed
        key = request.digest(client.model.settings.name)
        self._sampled[key] += 1
        return (seed + self._sampled[key] + int(key[:8], 16)) % 2**31

    def _record(self, role: str | None, client: ModelClient, made: Exchange, used: Reply) -> None:
        """Charge a call and trace it. `used` is as much of its reply as the node gets."""
        meter, reply = self._recording.meter, made.reply
        outputs = charged_output(reply, made.held.output_tokens)
        spent = meter.settle(made.held, reply.input_tokens, outputs, reply.cached_input_tokens)
        meter.usage.seconds += reply.seconds
        if used.truncated:
            had_room = used.text != reply.text and outputs < made.held.output_tokens
            meter.limits_hit.add("max_tokens" if had_room else made.held.bound)
        self._longest_thought[client] = max(self._longest_thought[client], reply.thinking_tokens or 0)
        self._recording.sent.update({image.digest: image for image in made.request.images})
        self._recording.add(made.event(used, spent, role, client.label, meter.left()))
