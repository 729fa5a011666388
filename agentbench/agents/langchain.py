"""A LangChain chat model and LangChain tools that pass through the running case's context."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.runtime import get_runtime

from agentbench.agents.actions import next_action, perform
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted
from agentbench.core.image import Picture, load_picture
from agentbench.core.model import Message, Role, ToolRequest, ToolSpec
from agentbench.core.model_calls import PROTOCOL_TOKENS
from agentbench.core.tool import Tool
from agentbench.tools.catalogue import built_in_tools

# Stands for the case's picture in a graph's state, which holds no pixels.
CASE_IMAGE = "agentbench:case"
ROLES: dict[str, Role] = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}


def opening_message(prompt: str) -> HumanMessage:
    return HumanMessage([{"type": "image", "url": CASE_IMAGE}, {"type": "text", "text": prompt}])


def _context() -> Context:
    try:
        context = get_runtime(Context).context
    except (RuntimeError, KeyError, AttributeError):
        context = None
    if not isinstance(context, Context):
        raise RuntimeError("agentbench's chat model and tools work only inside a graph that agentbench runs")
    return context


class ChatModel(BaseChatModel):
    """The arm's model, whichever it is. Its calls are budgeted, cached, retried and traced."""

    max_tokens: int = PROTOCOL_TOKENS
    temperature: float = 0.0

    @property
    def _llm_type(self) -> str:
        return "agentbench"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:
        functions = (convert_to_openai_tool(tool)["function"] for tool in tools)
        specs = [{"description": "", **{key: f[key] for key in ToolSpec.model_fields if key in f}} for f in functions]
        return self.bind(tools=specs)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return _context().wait(self._agenerate(messages, **kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        context, tools = _context(), [ToolSpec(**spec) for spec in kwargs.get("tools", ())]
        sent = [part for message in messages for part in await _converted(context, message)]
        sent.sort(key=_order(sent))
        limit, temperature = (kwargs.get("max_tokens", self.max_tokens), kwargs.get("temperature", self.temperature))
        reply = await next_action(context, sent, tools, limit, temperature)
        calls = []
        for call in reply.tool_calls:
            arguments = _parsed(call.arguments)
            if call.name not in {tool.name for tool in tools}:
                try:
                    context.reject(call.name[:80], "there is no such tool")
                except BudgetExhausted:
                    continue
            calls.append({"id": call.id, "name": call.name, "args": arguments})
        message = AIMessage(reply.text, tool_calls=calls, response_metadata={"truncated": reply.truncated})
        return ChatResult(generations=[ChatGeneration(message=message)])


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        parsed = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"unreadable_arguments": arguments[:200]}


def _order(messages: Sequence[Message]) -> Any:
    """Servers want a turn's tool results together, so a view waits until after the last of them."""
    turn, places = 0, {}
    for message in messages:
        turn += message.role == "assistant"
        places[id(message)] = (turn, message.role != "assistant", turn > 0 and message.role != "tool")
    return lambda message: places[id(message)]


async def _converted(context: Context, message: BaseMessage) -> list[Message]:
    calls = tuple(
        ToolRequest(id=call["id"] or "", name=call["name"], arguments=json.dumps(call["args"]))
        for call in getattr(message, "tool_calls", ())
    )
    images = tuple(_picture(context, dict(block)) for block in message.content_blocks if block["type"] == "image")
    if not isinstance(message, ToolMessage):
        return [Message(str(message.text), images, ROLES.get(message.type, "user"), calls)]
    if isinstance(message.artifact, dict) and message.artifact.get("view"):
        images += ((await context.use(message.artifact["view"])).picture,)
    result = Message(str(message.text), role="tool", tool_call_id=message.tool_call_id)
    return [result, Message(result.text, images)] if images else [result]


def _picture(context: Context, block: dict[str, Any]) -> Picture:
    url = block.get("url", "")
    if url == CASE_IMAGE:
        return context.case.picture
    if data := block.get("base64") or (url.startswith("data:") and url.partition(",")[2]):
        return load_picture(base64.b64decode(data))
    raise ValueError("an image in a message must be the case's own, or given as base64")


def langchain_tools(*own: Tool[Any]) -> list[BaseTool]:
    """The built-in tools and any of your own, for a LangChain agent. Each examines the running case."""
    return [_wrapped(tool) for tool in (*built_in_tools().values(), *own) if tool.offered]


def _wrapped(tool: Tool[Any]) -> BaseTool:
    async def call(**arguments: Any) -> tuple[str, dict[str, str | None]]:
        request = ToolRequest(id="", name=tool.name, arguments=json.dumps(arguments))
        text, view = await perform(_context(), request, tool)
        return text, {"view": tool.name if view else None}

    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema={"type": "object", "properties": {}},
        func=lambda **arguments: _context().wait(call(**arguments)),
        coroutine=call,
        response_format="content_and_artifact",
    )
