"""A debate of two models under one budget: the arm's own, and the one in the role `rival`.

agentbench run --graph 'examples/two_models.py:make[rounds=2]' --model openai:ONE --role rival=openai:OTHER
"""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from agentbench import Answer, Context


class State(TypedDict, total=False):
    said: list[str]
    answer: Answer


async def speak(state: State, runtime: Runtime[Context]) -> State:
    context, said = runtime.context, state.get("said", [])
    task = "Dispute the last speaker where the image allows." if said else "Give your answer and your reason."
    prompt = "\n".join([context.case.preamble + context.case.question.text, *said, task])
    reply = await context.ask(prompt, model="rival" if len(said) % 2 else None, max_tokens=None, share=0.5)
    return {"said": [*said, f"Speaker {len(said) % 2 + 1}: {reply.text}"]}


async def conclude(state: State, runtime: Runtime[Context]) -> State:
    return {"answer": await runtime.context.answer("\n".join([*state["said"], runtime.context.case.question.prompt]))}


def make(rounds: int = 1) -> StateGraph:
    def next_node(state: State) -> str:
        return "speak" if len(state["said"]) < 2 * rounds else "conclude"

    graph = StateGraph(State, context_schema=Context).add_node(speak).add_node(conclude).add_edge(START, "speak")
    return graph.add_conditional_edges("speak", next_node, ["speak", "conclude"])
