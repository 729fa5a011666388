"""The two nodes of `react`: the model chooses, and the tools act."""

from langgraph.runtime import Runtime

from agentbench.agents.actions import next_action, perform
from agentbench.agents.findings import Examination
from agentbench.core.answer import Answer
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, NoModel
from agentbench.core.frozen import Frozen
from agentbench.core.model import Message, ToolRequest, ToolSpec

# A reply that asks for more at once is cut to this many.
MAX_CALLS_A_TURN = 16


class Round(Frozen):
    """The model's words and calls, and then what each gave. `view` names the tool whose picture it is shown."""

    text: str
    calls: tuple[ToolRequest, ...]
    results: tuple[str, ...] = ()
    view: str | None = None


class Loop(Examination, total=False):
    turns: tuple[Round, ...]


async def choose_action(state: Loop, runtime: Runtime[Context]) -> Loop:
    context, turns = runtime.context, state.get("turns", ())
    messages = [Message(context.case.question.prompt, (context.case.picture,))]
    latest_view = next((turn for turn in reversed(turns) if turn.view), None)
    for turn in turns:
        messages.append(Message(turn.text, role="assistant", tool_calls=turn.calls))
        for call, result in zip(turn.calls, turn.results, strict=True):
            messages.append(Message(result, role="tool", tool_call_id=call.id))
        if turn.view and turn is latest_view:
            view = await context.use(turn.view)
            messages.append(Message(view.caption, (view.picture,)))
    tools = [ToolSpec(name=tool.name, description=tool.description) for tool in context.tools.values()]
    try:
        reply = await next_action(context, messages, tools)
    except (BudgetExhausted, NoModel):
        # The bare question may still fit. If not, this says why there is no answer.
        return {"answer": await context.answer()}
    if reply.tool_calls:
        return {"turns": (*turns, Round(text=reply.text, calls=reply.tool_calls[:MAX_CALLS_A_TURN]))}
    return {"answer": Answer.read(reply.text, context.case.question, truncated=reply.truncated)}


async def use_tools(state: Loop, runtime: Runtime[Context]) -> Loop:
    *earlier, turn = state["turns"]
    outcomes = [(call.name, *await perform(runtime.context, call)) for call in turn.calls]
    view = next((name for name, _, shown in reversed(outcomes) if shown), None)
    return {"turns": (*earlier, turn.model_copy(update={"results": tuple(o[1] for o in outcomes), "view": view}))}
