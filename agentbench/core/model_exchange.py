"""One request with its reply, and how it appears in the trace."""

from dataclasses import dataclass

from agentbench.core.budget import Reservation
from agentbench.core.model import Message, Reply, Request
from agentbench.core.recording import current_step
from agentbench.core.trace import ModelCall, Turn


@dataclass(frozen=True)
class Exchange:
    """What was sent, what the budget held for it, and the whole reply, which may be from the cache."""

    request: Request
    held: Reservation
    reply: Reply
    cached: bool

    def event(self, used: Reply, spent: Reservation, role: str | None, model: str, left: dict[str, float]) -> ModelCall:
        """`used` is as much of the reply as the node got."""
        request, reply = self.request, self.reply
        notes = []
        if reply.input_tokens is None or reply.output_tokens is None:
            notes.append("usage was not reported, so a high estimate is charged")
        if used.truncated and used.text != reply.text:
            notes.append(f"the reply ran past its limit ({reply.output_tokens} tokens reported) and was cut")
        if reply.refusal:
            notes.append(f"refused: {reply.refusal}")
        return ModelCall(
            step=current_step(),
            messages=tuple(map(_turn, request.messages)),
            max_tokens=request.max_tokens,
            offered=request.choices or tuple(tool.name for tool in request.tools),
            reply=used.text,
            reasoning=reply.reasoning,
            tool_calls=tuple(map(str, reply.tool_calls)),
            truncated=used.truncated,
            input_tokens=spent.input_tokens,
            output_tokens=spent.output_tokens,
            thinking_tokens=min(reply.thinking_tokens or 0, spent.output_tokens),
            cached_input_tokens=reply.cached_input_tokens,
            seconds=reply.seconds,
            cached=self.cached,
            role=role,
            model=model,
            answered_as=reply.model,
            sampling=reply.sampling or {},
            dollars=spent.dollars,
            notes=tuple(notes),
            left=left,
        )


def _turn(message: Message) -> Turn:
    text = "\n".join([message.text, *map(str, message.tool_calls)]).strip() if message.tool_calls else message.text
    return Turn(role=message.role, text=text, images=tuple(image.digest for image in message.images))
