"""Lets any model choose its next tool: by native tool calls, or else by picking a name from a list."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentbench.agents.evidence import with_evidence
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined
from agentbench.core.model import Message, Reply, ToolRequest, ToolSpec
from agentbench.core.model_calls import PROTOCOL_TOKENS
from agentbench.core.reader import without_reasoning
from agentbench.core.tool import Tool, View

ANSWER = "answer"
CHOOSE = "Do not answer yet. Choose the next action:\n{menu}\n- answer: Give the answer now.\nReply with its name only."
CHOICE_TOKENS = 24
# These end a loop that no budget ends.
MAX_CALLS, MAX_REPEATS = 40, 3


async def next_action(
    context: Context,
    messages: Sequence[Message],
    tools: Sequence[ToolSpec],
    max_tokens: int = PROTOCOL_TOKENS,
    temperature: float = 0.0,
) -> Reply:
    """A reply with tool calls, or else the last word. Raises BudgetExhausted only if that cannot be paid for."""
    made = [(call.name, call.arguments) for message in messages for call in message.tool_calls]
    if len(made) >= MAX_CALLS or any(made.count(call) >= MAX_REPEATS for call in made):
        context.note("the model is going round in circles, so it must answer now")
    elif tools and context.left.get("tool_calls", 1) > 0:
        with suppress(BudgetExhausted):
            if "tools" in context.abilities:
                return await context.ask(messages, tools=tools, max_tokens=max_tokens, temperature=temperature)
            unused = [tool for tool in tools if tool.name not in dict(made)]
            if unused and (name := await _choose(context, messages, unused)) != ANSWER:
                return Reply(text="", tool_calls=(ToolRequest(id=f"call_{len(made)}", name=name),))
    reply = await context.ask(_flattened(messages), max_tokens=max_tokens, temperature=temperature, final=True)
    return reply.model_copy(update={"tool_calls": ()})


async def _choose(context: Context, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
    """A server that cannot hold a reply to the list may say anything. A made-up name is an unknown tool."""
    *earlier, last = _flattened(messages)
    menu = "\n".join(f"- {tool.name}: {tool.description}" for tool in tools)
    names = [*(tool.name for tool in tools), ANSWER]
    asked = replace(last, text=f"{last.text}\n\n{CHOOSE.format(menu=menu)}")
    reply = await context.ask([*earlier, asked], choices=names, max_tokens=CHOICE_TOKENS)
    words = re.findall(r"\w+", without_reasoning(reply.text))
    return next((word for word in words if word in names or "_" in word), ANSWER)[:80]


def _flattened(messages: Sequence[Message]) -> list[Message]:
    """The tool results moved into the question, for a model or a call that takes no tool messages."""
    names = {call.id: call.name for message in messages for call in message.tool_calls}
    if not names:
        return list(messages)
    start = next(index for index, message in enumerate(messages) if message.tool_calls)
    *earlier, question = messages[:start] or [Message("")]
    later = messages[start:]
    results = [f"{names.get(m.tool_call_id or '', 'tool')}: {m.text}" for m in later if m.role == "tool"]
    views = [image for message in later for image in message.images]
    remarks = [m.text for m in later if not (m.images or m.tool_calls or m.role == "tool")]
    text = "\n".join([with_evidence(results, question.text), *remarks])
    # Servers limit the images in a prompt, so only the latest view is kept.
    return [*earlier, replace(question, text=text, images=(*question.images, *views[-1:]))]


async def perform(context: Context, call: ToolRequest, tool: Tool[Any] | None = None) -> tuple[str, View | None]:
    """What to tell the model, and a view to show it. A call that cannot be made is charged all the same."""
    try:
        if (tool := tool or context.tools.get(call.name)) is None:
            context.reject(call.name[:80], problem := "there is no such tool")
        elif not _is_empty(call.arguments):
            context.reject(call.name, problem := "this tool takes no arguments")
        else:
            result = await context.use(tool, again=True)
            return tool.tell(result), result if isinstance(result, View) else None
    except (BudgetExhausted, Declined) as refusal:
        problem = str(refusal)
    return f"No result: {problem}.", None


def _is_empty(arguments: str) -> bool:
    try:
        return not json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return False
