"""Lets requests through to one model: so many at once, so many a minute, and none during an outage."""

import asyncio
import random
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiolimiter import AsyncLimiter

from agentbench.core.errors import Outage

LONGEST_BACKOFF_SECONDS = 15.0
JITTER = 1.3
# So many failures in a row are an outage. Fewer are retried each on its own, unless the server asks for a pause.
OUTAGE_FAILURES = 3


def backoff(first_seconds: float, failures: int) -> float:
    """The wait after so many failures in a row. It doubles each time."""
    return min(LONGEST_BACKOFF_SECONDS, first_seconds * 2.0 ** min(failures - 1, 30) * random.uniform(1, JITTER))


class Gate:
    """The state of one model's service, which all of its requests share.

    An outage pauses every request, and then one goes ahead alone until it is answered. A rate limit also halves
    the concurrency, which grows back by one for each round of replies.
    """

    def __init__(
        self, concurrency: int, requests_per_minute: float | None, patience: float, said: Callable[[str], None]
    ) -> None:
        self.concurrency = self.limit = concurrency
        self.patience = patience
        self.replies = 0
        self.closed: Outage | None = None
        self._said = said
        # One at a time, evenly spaced, keeps under a limit however the server counts its minute.
        self._rate = AsyncLimiter(1, 60 / requests_per_minute) if requests_per_minute else None
        self._running = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._down_since: float | None = None
        self._paused_at = self._resume_at = 0.0
        self._pauses = self._failures_in_a_row = 0
        self._replies_at_this_limit = 0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait until a request may go. Raises the outage that has stopped the model, if one has."""
        await self._enter()
        try:
            if self._rate and not self.closed:
                await self._rate.acquire()
            while not self.closed and (pause := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            if self.closed:
                raise Outage(str(self.closed), fatal=True)
            yield
        finally:
            self._running -= 1
            self._admit()

    async def _enter(self) -> None:
        self._queue.append(place := asyncio.get_running_loop().create_future())
        self._admit()
        try:
            await place
        except asyncio.CancelledError:
            if not place.cancelled():
                self._running -= 1
                self._admit()
            raise

    def _admit(self) -> None:
        limit = self.limit if self._down_since is None else 1
        while self._queue and self._running < limit:
            place = self._queue.popleft()
            if not place.cancelled():
                self._running += 1
                place.set_result(None)

    def answered(self, sent_at: float) -> None:
        """Note a reply. One to a request that was sent before the pause says nothing of the service now."""
        self.replies += 1
        self._failures_in_a_row = 0
        if sent_at < self._paused_at:
            return
        if self._down_since is not None:
            self._said(f"answering again, {self.limit} at a time")
        self._down_since = None
        self._pauses = 0
        self._replies_at_this_limit += 1
        if self.limit < self.concurrency and self._replies_at_this_limit >= self.limit:
            self.limit += 1
            self._replies_at_this_limit = 0

    def failed(self, outage: Outage, sent_at: float, first_wait: float) -> float | None:
        """Note a passing fault, and give the seconds for which the model is paused, if it is.

        Raises once the outage has lasted for all of its patience.
        """
        self._failures_in_a_row += 1
        asks_for_pause = outage.status == 429 or outage.wait is not None
        if self._failures_in_a_row < OUTAGE_FAILURES and self._down_since is None and not asks_for_pause:
            return None
        now = time.monotonic()
        if sent_at < self._paused_at:
            return max(0.0, self._resume_at - now)
        if self._down_since is None:
            self._down_since = now
        down = now - self._down_since
        if down >= self.patience:
            self.closed = Outage(f"{outage}; gave up after waiting {down:.0f} s", fatal=True, status=outage.status)
            raise self.closed
        self._pauses += 1
        if outage.status == 429:
            self.limit = max(1, self.limit // 2)
            self._replies_at_this_limit = 0
        wait = backoff(first_wait, self._pauses)
        if outage.wait is not None:
            # A server that says "now" again and again is backed off from like any other.
            wait = outage.wait if self._pauses == 1 else max(wait, outage.wait)
        wait = min(wait, self.patience - down)
        self._paused_at = now
        self._resume_at = now + wait
        self._said(f"paused, waiting out an outage ({down:.0f} of at most {self.patience:g} s): {str(outage)[:80]}")
        return wait
