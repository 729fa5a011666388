"""Any OpenAI-compatible server, or several that serve the same model."""

import asyncio
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import openai

from agentbench.core.errors import InputError, Outage, unknown
from agentbench.core.image import Picture
from agentbench.core.model import Ability, Message, ModelSettings, Reply, Request, Send, ToolSpec
from agentbench.models.huggingface.checkpoint import adapter_identity
from agentbench.models.openai.wire import Dialect, read_completion, request_body
from agentbench.models.vllm.server import ADAPTER_NAME, vllm_command

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
MAX_REPLY_BYTES = 4 * 2**20
# For estimates only. Qwen-VL's 28 px patch is the densest in common use, and English runs near 4 characters.
PATCH_PX, CHARS_PER_TOKEN, TOKENS_PER_MESSAGE = 28, 3.5, 8
# How long a server that failed is passed over while others are up.
REST_SECONDS = 10
SPENT_QUOTA = ("insufficient_quota", "billing_hard_limit", "insufficient credit")


@dataclass
class _Server:
    client: openai.AsyncOpenAI
    busy: int = 0
    served: int = 0
    resting_until: float = 0.0


class ServedModel:
    def __init__(self, settings: ModelSettings) -> None:
        self.abilities: frozenset[Ability] = frozenset()
        self._settings = settings
        self._dialect = Dialect()
        self._variable = settings.api_key_env or DEFAULT_KEY_VARIABLE
        # A server that this run starts itself is never sent the user's key.
        self._key = "" if settings.back_end == "vllm" else os.environ.get(self._variable, "").strip()
        self._urls = settings.base_url or tuple(filter(None, [os.environ.get("OPENAI_BASE_URL")]))
        self._name = ADAPTER_NAME if settings.back_end == "vllm" and settings.adapter else settings.target
        self._servers: list[_Server] = []
        if settings.back_end == "vllm":
            vllm_command(settings)
        for url in self._urls:
            _check_url(url)
        if not self._key and settings.back_end != "vllm" and (settings.api_key_env or not self._urls):
            other = "" if self._urls else ", or give --base-url for a server of your own"
            raise InputError(f"{settings.name}: set its key in the variable {self._variable}{other}")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{settings.name}: the key in {self._variable} holds characters that no key has")
        if settings.back_end == "openai" and (settings.engine or settings.adapter):
            raise InputError(f"{settings.name}: engine and adapter are for hf: and vllm: models")

    @property
    def identity(self) -> dict[str, Any]:
        own_server = self._settings.back_end == "vllm"
        return {
            "name": self._settings.name,
            "servers": [] if own_server else sorted(self._urls),
            **self._settings.model_dump(include={"engine", "extra_body"}, exclude_defaults=True),
            **adapter_identity(self._settings),
            **({"refused": sorted(self._dialect.refused)} if self._dialect.refused else {}),
        }

    async def start(self, send: Send, *, probe_abilities: bool) -> None:
        self._servers = [
            _Server(openai.AsyncOpenAI(base_url=url, api_key=self._key or "none", max_retries=0, timeout=None))
            for url in self._urls or (None,)
        ]
        grey = Picture(np.full((64, 64, 3), 128, np.uint8))
        try:
            await send(Request((Message("Reply with the word ready.", (grey,)),), 16))
        except Outage as outage:
            if outage.fatal or outage.status not in (400, 404, 415, 422):
                raise
            names = await self._names()
            if names and self._name not in names:
                raise unknown(f"model at {self._servers[0].client.base_url}", self._name, names) from None
            raise InputError(f"{self._settings.name} refused a trial request with an image: {outage}") from None
        if probe_abilities:
            self.abilities = await self._probe(send)

    async def _names(self) -> list[str]:
        with suppress(openai.OpenAIError, TimeoutError, ValueError, AttributeError, TypeError):
            async with asyncio.timeout(10):
                return [model.id for model in (await self._servers[0].client.models.list()).data]
        return []

    async def _probe(self, send: Send) -> frozenset[Ability]:
        """Servers accept fields that they ignore, so only a reply that shows an ability proves it."""

        async def attempt(text: str, **offer: Any) -> Reply:
            try:
                return await send(Request((Message(text),), 256, **offer))
            except Outage as outage:
                if outage.fatal or outage.status is None or outage.status == 429:
                    raise
                return Reply(text="")

        found: set[Ability] = set()
        clock = ToolSpec(name="read_clock", description="Gives the time.")
        if (await attempt("Call read_clock to learn the time.", tools=(clock,))).tool_calls:
            found.add("tools")
        words = ("zq_seven", "zq_eight")
        for self._dialect.choice_as in ("structured_outputs", "json_schema"):
            if (await attempt("Name a colour.", choices=words)).text.strip() in words:
                found.add("choice")
                break
        return frozenset(found)

    def estimate_input(self, request: Request) -> int:
        return estimate_tokens(request)

    async def complete(self, request: Request) -> Reply:
        body = {**self._settings.extra_body, **request_body(self._name, request, self._dialect)}
        start = time.monotonic()
        server = min(self._servers, key=lambda one: (one.resting_until > start, one.busy, one.served))
        server.busy += 1
        server.served += 1
        try:
            async with asyncio.timeout(self._settings.timeout):
                # The SDK's typed call walks the whole body and reply, which costs more than all the rest.
                raw = await server.client.post("/chat/completions", body=body, cast_to=bytes)
            if len(raw) > MAX_REPLY_BYTES:
                raise Outage(f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MB")
            if self._key:
                raw = self._hidden(raw.decode(errors="replace")).encode()
            return read_completion(raw, request, time.monotonic() - start)
        except openai.APIStatusError as error:
            outage = self._refusal(error, body)
        except openai.APIError as error:
            cause = self._hidden(str(error.__cause__ or error) or type(error.__cause__).__name__)
            outage = Outage(f"no connection to {server.client.base_url} ({cause})", retry=True)
        except TimeoutError:
            outage = Outage(f"no reply within {self._settings.timeout:g} s", retry=True)
        finally:
            server.busy -= 1
        if outage.retry:
            server.resting_until = time.monotonic() + REST_SECONDS
        raise outage

    def _refusal(self, error: openai.APIStatusError, sent: dict[str, Any]) -> Outage:
        status, text = error.status_code, self._hidden(error.response.text)
        message = f"HTTP {status}: {' '.join(text.split())[:300]}"
        if status in (401, 403):
            return Outage(f"the server refused the key in {self._variable} (HTTP {status})", fatal=True)
        if status == 402 or any(word in text.lower() for word in SPENT_QUOTA):
            return Outage(f"the account's quota is spent ({message})", fatal=True)
        if status in (400, 422) and self._dialect.learn(text, sent):
            return Outage(message, retry=True, wait=0, status=status)
        retry = status in (408, 409, 425, 429) or status >= 500
        return Outage(message, retry=retry, wait=_retry_after(error.response.headers), status=status)

    def _hidden(self, text: str) -> str:
        """Servers echo keys in their errors. A placeholder such as EMPTY is no secret, and may be a word."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    async def close(self) -> None:
        for server in self._servers:
            await server.client.close()


def estimate_tokens(request: Request) -> int:
    text = sum(len(m.text) + sum(len(call.arguments) for call in m.tool_calls) for m in request.messages)
    text += sum(len(tool.model_dump_json()) for tool in request.tools)
    images = sum(math.ceil(i.width / PATCH_PX) * math.ceil(i.height / PATCH_PX) for i in request.images)
    return math.ceil(text / CHARS_PER_TOKEN) + images + TOKENS_PER_MESSAGE * len(request.messages)


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if re.search(r"[@?]", url):
        raise InputError("a base URL is stored with the run, so it may hold no password or query; use a key")
    if not usable:
        raise InputError(f"base URL {url!r}: expected an address such as http://localhost:8000/v1")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0.0, seconds)
    with suppress(KeyError, ValueError, TypeError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
