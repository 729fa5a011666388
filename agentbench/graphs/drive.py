"""Runs one graph on one case, and reads the answer from its state."""

from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langsmith import tracing_context

from agentbench.agents.findings import Findings
from agentbench.agents.langchain import opening_message
from agentbench.core.answer import Answer
from agentbench.core.case import LETTERS, Question
from agentbench.core.context import Context
from agentbench.core.files import storable
from agentbench.core.recording import Recording
from agentbench.core.trace import StepEnd
from agentbench.graphs.workflow import Runnable

# Far more steps than any budget pays for, and few enough that an idle loop ends within a second or so.
CONFIG: RunnableConfig = {"recursion_limit": 400, "configurable": {"thread_id": "case"}}
MAX_REPLY_CHARS = 200_000


async def drive(graph: Runnable, context: Context, recording: Recording, state: dict[str, Any]) -> None:
    """Fills `state` as the graph goes, so that what it found before a failure is kept."""
    start = {"messages": [opening_message(context.case.question.prompt)]} if "messages" in graph.channels else {}
    held: dict[tuple[str, ...], tuple[str, ...]] = {}
    # LangSmith would send patients' images away if its variables happened to be set.
    with tracing_context(enabled=False):
        stream: Any = graph.astream(start, CONFIG, context=context, stream_mode=["updates", "values"], subgraphs=True)
        async for place, kind, content in stream:
            if kind == "values":
                held[place] = _names(content)
                if not place:
                    state.update(content if isinstance(content, dict) else {"answer": content})
                continue
            for step, update in content.items():
                recording.add(StepEnd(step=step, inputs=("case", *held.get(place, ())), outputs=_names(update)))


def _names(values: Any) -> tuple[str, ...]:
    names: list[str] = []
    for key, value in values.items() if isinstance(values, dict) else ():
        if isinstance(value, Findings):
            names += [name for name, given in value if given is not None and name not in ("sources", "not_assessed")]
        else:
            names.append(str(key))
    return tuple(names)


def answer_in(state: dict[str, Any], question: Question) -> Answer:
    given, truncated = state.get("answer"), False
    if given is None and isinstance(last := (state.get("messages") or [None])[-1], AIMessage):
        given, truncated = str(last.text), bool(last.response_metadata.get("truncated"))
    if isinstance(given, str):
        return Answer.read(storable(given[:MAX_REPLY_CHARS]), question, truncated=truncated)
    if not isinstance(given, Answer):
        found = "no answer" if given is None else f"an answer of type {type(given).__name__}"
        raise TypeError(f"the graph ended with {found}; it must set 'answer' to text or to an agentbench.Answer")
    for letters in filter(None, (given.letters, given.by_model, given.by_evidence)):
        if not set(letters) <= set(LETTERS[: len(question.options)]) or (len(letters) > 1 and not question.several):
            raise ValueError(f"the graph chose {','.join(letters)}, which this question does not allow")
    if given.status in ("error", "bad_input"):
        raise ValueError(f"the status {given.status} leaves a case unscored, so only the runner may give it")
    letters = tuple(sorted(set(given.letters))) if given.status == "answered" else ()
    status = "unreadable" if given.status == "answered" and not letters else given.status
    return given.model_copy(update={"letters": letters, "status": status, "reply": storable(given.reply)})


def findings_in(state: dict[str, Any], recording: Recording) -> Findings | None:
    """What the graph found, checked. None if it found nothing."""
    found = state.get("findings")
    if found is None:
        return None
    findings = Findings.model_validate(found.model_dump() if isinstance(found, Findings) else found)
    return None if findings == Findings() else findings
