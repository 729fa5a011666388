"""Sends requests to a back end: waits out its outages, and keeps the ledger of real spending."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from agentbench.core.budget import Prices
from agentbench.core.errors import InputError, Outage, Refused
from agentbench.core.files import storable
from agentbench.core.model import Reply, Request
from agentbench.core.model_back_end import BackEnd
from agentbench.core.model_gate import Gate, backoff

# A request that fails this often while others are answered has a fault of its own.
LONE_FAILURES = 8
# Before the first reply, an address that gives no HTTP status is taken to be wrong after this many attempts.
FIRST_ATTEMPTS = 2
# A reply without usage is charged at least this many tokens, and one for so many bytes: twice what English takes.
UNREPORTED_TOKENS = 256
UNREPORTED_BYTES_PER_TOKEN = 2


@dataclass
class Ledger:
    """What was really spent: preflights and failed attempts count, and cache hits do not."""

    requests: int = 0
    failures: int = 0
    cache_hits: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0

    def __add__(self, other: "Ledger") -> "Ledger":
        return Ledger(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@dataclass
class _Failures:
    """One request's failed attempts. `alone` counts those while others were answered, as `replies` shows."""

    replies: int
    count: int = 0
    alone: int = 0
    since: float | None = None


class Sender:
    """`first_wait` is the seconds before a first retry."""

    def __init__(self, model: BackEnd, gate: Gate, prices: Prices | None, first_wait: float) -> None:
        self.ledger = Ledger()
        self._model = model
        self._gate = gate
        self._prices = prices
        self._first_wait = first_wait

    async def send(self, request: Request, note: Callable[[str], None]) -> Reply:
        """The reply, after as many attempts as the outage takes. A refusal comes back as a reply."""
        failures = _Failures(self._gate.replies)
        while True:
            async with self._gate.turn():
                sent_at = time.monotonic()
                try:
                    reply = await self._attempt(request)
                except Outage as outage:
                    self.ledger.failures += 1
                    wait = self._wait_after(outage, failures, sent_at)
                    note(f"attempt {failures.count} failed, retrying in {wait:.1f} s: {outage}")
                else:
                    self._gate.answered(sent_at)
                    return self._charged(request, reply)
            await asyncio.sleep(wait)

    def _wait_after(self, outage: Outage, failures: _Failures, sent_at: float) -> float:
        """The seconds until this request's next attempt. Raises if there is to be none."""
        gate = self._gate
        if outage.fatal:
            gate.closed = outage
        failures.count += 1
        failures.since = failures.since or time.monotonic()
        is_wrong_address = not gate.replies and outage.status is None and failures.count >= FIRST_ATTEMPTS
        if not outage.retry or is_wrong_address:
            raise outage
        others_were_answered = failures.count > 1 and gate.replies > failures.replies
        failures.replies = gate.replies
        if others_were_answered:
            failures.alone += outage.status != 429
            if failures.alone >= LONE_FAILURES or time.monotonic() - failures.since > gate.patience:
                raise outage
        pause = gate.failed(outage, sent_at, self._first_wait)
        return backoff(self._first_wait, failures.count) if pause is None else pause

    async def _attempt(self, request: Request) -> Reply:
        self.ledger.requests += 1
        start = time.monotonic()
        try:
            reply = await self._model.complete(request)
        except Refused as refusal:
            reply = Reply(text="", refusal=storable(str(refusal)) or "no cause given", input_tokens=0, output_tokens=0)
        except (Outage, InputError):
            raise
        except Exception as error:  # a back end's fault is never the graph's wrong answer
            cause = storable(f"the model failed: {type(error).__name__}: {str(error)[:300]}")
            raise Outage(cause, retry=isinstance(error, ConnectionError | TimeoutError)) from None
        if not isinstance(reply, Reply):
            raise Outage(f"the back end gave a {type(reply).__name__}, not an agentbench.Reply", fatal=True)
        return reply if reply.seconds else reply.model_copy(update={"seconds": round(time.monotonic() - start, 4)})

    def _charged(self, request: Request, reply: Reply) -> Reply:
        inputs = self._model.estimate_input(request) if reply.input_tokens is None else reply.input_tokens
        outputs = charged_output(reply, request.max_tokens)
        self.ledger.input_tokens += inputs
        self.ledger.output_tokens += outputs
        if self._prices:
            self.ledger.dollars += self._prices.of(inputs, outputs, reply.cached_input_tokens)
        return reply


def charged_output(reply: Reply, granted: int) -> int:
    """The output tokens that a reply reported, or else a high estimate."""
    if reply.output_tokens is not None:
        return reply.output_tokens
    if reply.refusal:
        return 0
    if reply.truncated:
        return granted
    size = len((reply.visible + reply.reasoning).encode())
    return min(granted, max(UNREPORTED_TOKENS, size // UNREPORTED_BYTES_PER_TOKEN))
