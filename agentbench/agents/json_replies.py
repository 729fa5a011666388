"""JSON schemas for a model's reply, and the JSON in what it wrote."""

import json
from collections.abc import Iterable, Mapping
from typing import Any


def one_of(choices: Iterable[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(choices)}


def object_of(properties: Mapping[str, Any]) -> dict[str, Any]:
    """With every property required and no other allowed, as strict servers demand."""
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties),
        "additionalProperties": False,
    }


def object_in(text: str) -> dict[str, Any] | None:
    """The JSON object that opens at the first brace, whatever prose or code fence lies around it."""
    if "{" not in text:
        return None
    try:
        found, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        return None
    return dict(found)
