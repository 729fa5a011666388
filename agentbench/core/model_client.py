"""A model with what a whole run shares: the reply cache, rate limit, retries, and ledger of real spending."""

import asyncio
import random
import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from agentbench.core.budget import Prices
from agentbench.core.errors import Outage
from agentbench.core.model import Model, Reply, Request

ATTEMPTS = 5
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.4, 120.0


class ReplyCache:
    """Replies kept across runs. A cache that cannot be read or written only costs calls: it never raises."""

    def __init__(self, path: Path) -> None:
        self._db: sqlite3.Connection | None = None
        with suppress(OSError, sqlite3.Error):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
            self._db.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT) WITHOUT ROWID"
            )

    def get(self, key: str) -> Reply | None:
        with suppress(sqlite3.Error, ValueError):
            if self._db and (row := self._db.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()):
                return Reply.model_validate_json(row[0])
        return None

    def put(self, key: str, reply: Reply) -> None:
        with suppress(sqlite3.Error):
            if self._db:
                self._db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (key, reply.model_dump_json()))

    def close(self) -> None:
        if self._db:
            self._db.close()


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
        return Ledger(**{name: value + getattr(other, name) for name, value in asdict(self).items()})


@dataclass
class ModelClient:
    model: Model
    prices: Prices | None = None
    cache: ReplyCache | None = None
    requests_per_minute: float | None = None
    seats: AbstractAsyncContextManager[None] = field(default_factory=nullcontext)
    ledger: Ledger = field(default_factory=Ledger)
    _next_start: float = 0.0
    _fatal: Outage | None = None
    _asked: dict[str, asyncio.Event] = field(default_factory=dict)

    async def start(self, *, probe_abilities: bool) -> None:
        async def send(request: Request) -> Reply:
            return await self._live(request, lambda text: None)

        await self.model.start(send, probe_abilities=probe_abilities)

    def spent(self) -> Ledger:
        """The ledger since it was last asked for."""
        ledger, self.ledger = self.ledger, Ledger()
        return ledger

    async def send(self, request: Request, note: Callable[[str], None]) -> tuple[Reply, bool]:
        """The reply, and whether it came from the cache."""
        if self.cache is None:
            return await self._live(request, note), False
        key = request.digest(self.model)
        if reply := self.cache.get(key):
            self.ledger.cache_hits += 1
            return reply, True
        if key in self._asked:
            await self._asked[key].wait()
            return await self.send(request, note)
        # The questions on one image ask for the same findings at the same time.
        self._asked[key] = asyncio.Event()
        try:
            self.cache.put(key, reply := await self._live(request, note))
        finally:
            self._asked.pop(key).set()
        return reply, False

    async def _live(self, request: Request, note: Callable[[str], None]) -> Reply:
        reply = await self._with_retries(request, note)
        inputs = self.model.estimate_input(request) if reply.input_tokens is None else reply.input_tokens
        outputs = request.max_tokens if reply.output_tokens is None else reply.output_tokens
        self.ledger.input_tokens += inputs
        self.ledger.output_tokens += outputs
        self.ledger.dollars += self.prices.of(inputs, outputs) if self.prices else 0
        return reply

    async def _with_retries(self, request: Request, note: Callable[[str], None]) -> Reply:
        attempt = 0
        while True:
            attempt += 1
            try:
                return await self._attempt(request)
            except Outage as outage:
                if not outage.retry or attempt == ATTEMPTS:
                    raise
                backoff = FIRST_WAIT_SECONDS * 2 ** (attempt - 1) * random.uniform(1, 1.3)
                wait = min(LONGEST_WAIT_SECONDS, backoff if outage.wait is None else outage.wait)
                note(f"attempt {attempt} failed, retrying in {wait:.1f} s: {outage}")
                await asyncio.sleep(wait)

    async def _attempt(self, request: Request) -> Reply:
        async with self.seats:
            await self._turn()
            if self._fatal:
                raise Outage(str(self._fatal), fatal=True)
            self.ledger.requests += 1
            try:
                return await self.model.complete(request)
            except Outage as outage:
                self.ledger.failures += 1
                if outage.fatal:
                    self._fatal = outage
                raise

    async def _turn(self) -> None:
        """Spaces requests evenly, which keeps under a limit however the server counts its minute."""
        if self.requests_per_minute:
            now = time.monotonic()
            start = max(now, self._next_start)
            self._next_start = start + 60 / self.requests_per_minute
            await asyncio.sleep(start - now)
