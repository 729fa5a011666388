"""The chat-completions format: requests into it, and replies out of it, trusting nothing in them."""

import base64
import json
from dataclasses import dataclass
from typing import Any

from agentbench.core.errors import Outage
from agentbench.core.files import storable
from agentbench.core.image import Picture
from agentbench.core.model import Message, Reply, Request, ToolRequest

CHOICE_FIELD = "choice"


@dataclass
class Dialect:
    """What a server turned out to want. `choice_as` is vLLM's own field, or a JSON schema."""

    limit_field: str = "max_tokens"
    refused: frozenset[str] = frozenset()
    choice_as: str = "structured_outputs"

    def learn(self, complaint: str, sent: dict[str, Any]) -> bool:
        """Adapt to a refusal of the body that was sent. False if it was about something else."""
        if "max_tokens" in sent and "max_completion_tokens" in complaint and "context" not in complaint:
            self.limit_field = "max_completion_tokens"
            return True
        for name in ("temperature", "seed", "top_p"):
            if name in sent and name in complaint:
                self.refused |= {name}
                return True
        return False


def request_body(model: str, request: Request, dialect: Dialect) -> dict[str, Any]:
    sampling = {"temperature": request.temperature, "top_p": 1.0, "seed": request.seed}
    body = {
        "model": model,
        "messages": [_message(message) for message in request.messages],
        dialect.limit_field: request.max_tokens,
        **{name: value for name, value in sampling.items() if name not in dialect.refused},
    }
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
    if request.choices and dialect.choice_as == "structured_outputs":
        body["structured_outputs"] = {"choice": list(request.choices)}
    elif request.choices:
        schema = {
            "type": "object",
            "properties": {CHOICE_FIELD: {"type": "string", "enum": list(request.choices)}},
            "required": [CHOICE_FIELD],
            "additionalProperties": False,
        }
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": CHOICE_FIELD, "strict": True, "schema": schema},
        }
    return body


def _message(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.images:
        wire["content"] = [
            *({"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images),
            {"type": "text", "text": message.text},
        ]
    if message.tool_calls:
        wire["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _valid(call)}}
            for call in message.tool_calls
        ]
    if message.tool_call_id is not None:
        wire["tool_call_id"] = message.tool_call_id
    return wire


def _valid(call: ToolRequest) -> str:
    """Servers parse the arguments of earlier calls, and refuse the whole request if a model broke them."""
    try:
        return call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def data_url(image: Picture) -> str:
    return image.derive("data url", lambda: f"data:image/png;base64,{base64.b64encode(image.png()).decode()}")


def read_completion(raw: bytes, request: Request, seconds: float) -> Reply:
    try:
        body = json.loads(raw)
        choice = body["choices"][0]
        message, usage = choice["message"], body.get("usage") or {}
        reply = Reply(
            text=_chosen(_text(message.get("content")), request),
            truncated=choice.get("finish_reason") == "length",
            input_tokens=_count(usage.get("prompt_tokens")),
            output_tokens=_count(usage.get("completion_tokens")),
            seconds=round(seconds, 4),
            tool_calls=tuple(_call(index, call) for index, call in enumerate(message.get("tool_calls") or ())),
            reasoning=_text(message.get("reasoning") or message.get("reasoning_content")),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        excerpt = raw[:200].decode(errors="replace")
        raise Outage(f"the server's reply is not a chat completion: {excerpt!r}", retry=True) from None
    if choice.get("finish_reason") in ("abort", "error"):
        raise Outage("the server gave up on the request", retry=True)
    if refusal := _text(message.get("refusal")):
        return reply.model_copy(update={"text": reply.text or refusal})
    return reply


def _text(content: object) -> str:
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content)
    return "" if content is None else storable(str(content))


def _chosen(text: str, request: Request) -> str:
    if request.choices and text.lstrip().startswith("{"):
        try:
            return _text(json.loads(text)[CHOICE_FIELD])
        except (ValueError, KeyError):
            pass
    return text


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**40 else None


def _call(index: int, call: dict[str, Any]) -> ToolRequest:
    function = call.get("function") or {}
    arguments = function.get("arguments") or "{}"
    return ToolRequest(
        id=_text(call.get("id")) or f"call_{index}",
        name=_text(function.get("name")),
        arguments=_text(arguments if isinstance(arguments, str) else json.dumps(arguments)),
    )
