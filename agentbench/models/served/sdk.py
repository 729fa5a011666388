"""Gives a provider's SDK our HTTP client, so that the size limit, key hiding and faults are the same for all."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import httpx2

from agentbench.core.errors import Outage
from agentbench.models.served.faults import HttpError
from agentbench.models.served.http import Http
from agentbench.models.served.wire import not_a_reply

T = TypeVar("T")
# aiohttp sets these itself.
CONNECTION_HEADERS = ("host", "content-length", "accept-encoding", "connection")


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, http: Http) -> None:
        self._http = http

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if name not in CONNECTION_HEADERS}
        content = await self._http.fetch(request.method, str(request.url), headers, await request.aread())
        return httpx2.Response(200, headers={"content-type": "application/json"}, content=content)


def sdk_client(http: Http) -> httpx2.AsyncClient:
    """The client to hand to an SDK."""
    return httpx2.AsyncClient(transport=_Transport(http), timeout=None, trust_env=False)


async def unwrapped(call: Awaitable[T]) -> T:
    """The result of an SDK's call. Where the SDK wraps one of our errors in its own, ours is raised."""
    try:
        return await call
    except Exception as error:
        if isinstance(error.__cause__, HttpError | Outage):
            raise error.__cause__ from None
        raise


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """The SDKs take a reply's shape on trust, so one of another shape shows as any of these errors."""
    try:
        yield
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise not_a_reply(kind, f"{type(error).__name__}: {error}") from None
