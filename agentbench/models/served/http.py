"""The one HTTP client behind every served model. It is aiohttp, which costs a fraction of the SDKs' own."""

from collections.abc import Mapping
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from agentbench.core.errors import Outage
from agentbench.models.served.faults import HttpError
from agentbench.models.served.secrets import Secrets

MAX_REPLY_BYTES = 4 * 2**20
CONNECT_SECONDS = 15


def too_large() -> Outage:
    return Outage(f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MB")


class Http:
    """Gives a reply's bytes, with no key in them. Errors may echo an address, so `in_errors` hides its parts too."""

    def __init__(self, in_replies: Secrets, in_errors: Secrets) -> None:
        self.keeps_connections = True
        self._in_replies = in_replies
        self._in_errors = in_errors
        self._proxy_for = cache(_proxy_for)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        )

    async def fetch(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None, *, spare_bytes: int = 0
    ) -> bytes:
        """Raises HttpError for an error status, and Outage for no connection or a reply past the limit."""
        content = bytearray()
        if not self.keeps_connections:
            headers = {**headers, "Connection": "close"}
        try:
            proxy = self._proxy_for(url)
            async with self._session.request(method, url, headers=headers, data=body, proxy=proxy) as response:
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES + spare_bytes:
                        response.close()
                        raise too_large()
        except (aiohttp.ClientError, OSError) as error:
            place = urlsplit(url).netloc
            cause = self._in_errors.hide(f"no connection to {place} ({str(error) or type(error).__name__})")
            raise Outage(cause, retry=True) from None
        if response.status >= 300:
            text = self._in_errors.hide_bytes(bytes(content)).decode(errors="replace")
            raise HttpError(response.status, text, response.headers)
        return self._in_replies.hide_bytes(bytes(content))

    async def close(self) -> None:
        await self._session.close()


def _proxy_for(url: str) -> str | None:
    """The environment's proxy. aiohttp would look it up anew for each request, in a thread."""
    parts = urlsplit(url)
    proxies = getproxies()
    if parts.hostname in ("127.0.0.1", "localhost", "::1") or proxy_bypass(parts.netloc):
        return None
    return proxies.get(parts.scheme)
