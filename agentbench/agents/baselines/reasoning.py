"""Baselines that spend the budget on more tokens: reason and then answer, or vote."""

from collections import Counter

from langgraph.runtime import Runtime
from pydantic import Field

from agentbench.agents.findings import Examination
from agentbench.core.case import Question
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, NoModel
from agentbench.core.frozen import Frozen
from agentbench.core.model_calls import PROTOCOL_TOKENS
from agentbench.core.reader import without_reasoning

THINK = "Before you choose, describe what you see in the image that bears on this, step by step."
THINK_AND_ANSWER = "Think it through briefly first, and end with a line of the form 'Answer: <your choice>'."
# Fewer tokens than this cannot hold a reason and an answer.
SHORTEST_VOTE = 32


class Reasoning(Examination, total=False):
    thoughts: str


class ThinkOptions(Frozen):
    thinking_tokens: int = Field(default=512, ge=1)


class VoteOptions(Frozen):
    votes: int = Field(default=8, ge=1, le=256)
    temperature: float = Field(default=0.7, gt=0, le=2)


def _open_prompt(question: Question) -> str:
    """The prompt without the line that asks for a bare letter."""
    lines = [line for line in question.prompt.splitlines() if "letter" not in line or question.text in line]
    return "\n".join([*lines, *["Several options may apply."] * question.several])


async def reason(state: Reasoning, runtime: Runtime[Context], *, options: ThinkOptions) -> Reasoning:
    prompt = f"{_open_prompt(runtime.context.case.question)}\n{THINK}"
    try:
        reply = await runtime.context.ask(prompt, max_tokens=options.thinking_tokens)
    except (BudgetExhausted, NoModel):
        return {}
    return {"thoughts": without_reasoning(reply.text).strip() or reply.reasoning or reply.text}


async def answer_after(state: Reasoning, runtime: Runtime[Context]) -> Reasoning:
    """A budget of one call has to hold the reasoning and the answer."""
    question = runtime.context.case.question
    if "thoughts" not in state:
        return {"answer": await runtime.context.answer(f"{_open_prompt(question)}\n{THINK_AND_ANSWER}")}
    return {"answer": await runtime.context.answer(f"Your reasoning so far: {state['thoughts']}\n\n{question.prompt}")}


async def vote(state: Examination, runtime: Runtime[Context], *, options: VoteOptions) -> Examination:
    """The commonest of several sampled answers. Of two that tie, the one that came first."""
    context = runtime.context
    tokens = context.left.get("output_tokens", options.votes * PROTOCOL_TOKENS)
    votes = max(1, int(min(options.votes, context.left.get("model_calls", options.votes), tokens // SHORTEST_VOTE)))
    prompt, answers = f"{_open_prompt(context.case.question)}\n{THINK_AND_ANSWER}", []
    for _ in range(votes):
        share = max(1, min(PROTOCOL_TOKENS, int(tokens // votes)))
        answers.append(await context.answer(prompt, max_tokens=share, temperature=options.temperature))
        if answers[-1].status in ("budget_exhausted", "ungradable") or context.left.get("seconds", 1) <= 0:
            break
    if not (tally := Counter(answer.letters for answer in answers if answer.letters)):
        return {"answer": answers[0]}
    context.note("votes: " + ", ".join(f"{count} for {','.join(letters)}" for letters, count in tally.most_common()))
    winner = next(answer for answer in answers if answer.letters == tally.most_common(1)[0][0])
    return {"answer": winner.model_copy(update={"from_reply": False})}
