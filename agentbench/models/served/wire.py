"""What the providers' formats have in common."""

import base64
import json
from typing import Any

from agentbench.core.errors import Outage
from agentbench.core.image import Picture
from agentbench.core.model import Request, ToolRequest

CHOICE_FIELD = "choice"
# The likeliest tokens asked for in each place. OpenAI and vLLM allow 20, and some others only 5.
TOP_LOGPROBS = 10
FEW_LOGPROBS = 5


def base64_png(image: Picture) -> str:
    return image.derive("base64", lambda: base64.b64encode(image.png()).decode())


def arguments_of(call: ToolRequest) -> dict[str, Any]:
    """An earlier call's arguments. Servers parse them, and refuse the whole request if a model broke them."""
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def schema_of(request: Request) -> dict[str, Any] | None:
    """The JSON schema that holds a reply to the request's choices or schema."""
    if not request.choices:
        return request.schema
    return {
        "type": "object",
        "properties": {CHOICE_FIELD: {"type": "string", "enum": list(request.choices)}},
        "required": [CHOICE_FIELD],
        "additionalProperties": False,
    }


def chosen(text: str, request: Request) -> str:
    """The bare choice, where a schema made the model wrap it."""
    if not request.choices or not text.lstrip().startswith("{"):
        return text
    try:
        return str(json.loads(text)[CHOICE_FIELD])
    except (ValueError, KeyError, RecursionError):
        return text


def not_a_reply(kind: str, detail: str) -> Outage:
    """For a 200 whose body is something else, as a restarting proxy can send."""
    return Outage(f"the server's reply is not {kind}: {' '.join(detail.split())[:200]!r}", retry=True)
