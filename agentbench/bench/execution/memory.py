"""Bounds the work under way by the bytes of its pictures, since a case may hold 1 MB or 200."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# Seven 12-megapixel photographs. With the networks and their buffers, a process stays under 1.2 GB.
PICTURE_BYTES = 250 * 2**20


class MemoryLimit:
    def __init__(self, limit: int = PICTURE_BYTES) -> None:
        self._limit, self._held = limit, 0
        self._first_in_line = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def holding(self, size: int) -> AsyncIterator[None]:
        """Waits its turn for room. What is larger than the limit runs alone."""
        async with self._first_in_line:
            while self._held and self._held + size > self._limit:
                self._freed.clear()
                await self._freed.wait()
            self._held += size
        try:
            yield
        finally:
            self._held -= size
            self._freed.set()
