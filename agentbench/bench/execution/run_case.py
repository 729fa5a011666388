"""The one function that turns a case and an arm into a result: locally, on a cluster and on resume."""

import asyncio
import traceback
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langsmith import tracing_context

from agentbench.agents.findings import Findings
from agentbench.agents.langchain import opening_message
from agentbench.bench.store.schema import Result
from agentbench.core.answer import Answer
from agentbench.core.case import LETTERS, Case, Question
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined, NoModel
from agentbench.core.files import storable
from agentbench.core.recording import Conditions, Recording
from agentbench.core.trace import Note, StepEnd
from agentbench.graphs.workflow import Runnable

# Far more steps than any budget pays for, and few enough that an idle loop ends within a second or so.
CONFIG: RunnableConfig = {"recursion_limit": 400, "configurable": {"thread_id": "case"}}
WATCHDOG_TICK_SECONDS = 0.25
MAX_REPLY_CHARS = 200_000


class Hung(Exception):
    def __init__(self, timeout: float) -> None:
        super().__init__(f"the graph was still working after {timeout:g} s, not counting its model calls")


async def run_case(
    graph: Runnable, case: Case, conditions: Conditions, recording: Recording, timeout: float
) -> tuple[Result, bool]:
    """The result, and whether the graph had to be abandoned while it was still working."""
    state: dict[str, Any] = {}
    findings, hung = None, False
    try:
        try:
            await _watched(_drive(graph, Context(case, conditions, recording), recording, state), recording, timeout)
        finally:
            if (found := state.get("findings")) is not None:
                findings = Findings.model_validate(found.model_dump() if isinstance(found, Findings) else found)
        answer = _answer_in(state, case.question)
    except BudgetExhausted as refusal:
        answer = Answer(status="budget_exhausted", reply=f"No answer: {refusal}.")
    except (Declined, NoModel) as refusal:
        answer = Answer(status="ungradable", reply=f"No answer: {refusal}.")
    except Exception as error:  # a graph may raise anything, and fails only its own case by it
        answer, hung = Answer(status="failed", reply=_cause(error)), isinstance(error, Hung)
    if recording.outage:
        answer, findings = Answer(status="error", reply=str(recording.outage)), None
    if answer.status in ("failed", "error"):
        recording.add(Note(step="runner", text=answer.reply))
    result = Result(
        answer=answer,
        usage=recording.meter.usage,
        findings=None if findings == Findings() else findings,
        limits_hit=tuple(sorted(recording.meter.limits_hit)),
        overshoot=recording.meter.overshoot() or None,
        weights=tuple(sorted(recording.weights)),
    )
    return result, hung


async def _watched(work: Any, recording: Recording, timeout: float) -> None:
    task, busy = asyncio.ensure_future(work), 0.0
    try:
        while not (await asyncio.wait([task], timeout=WATCHDOG_TICK_SECONDS))[0]:
            busy += 0 if recording.waiting else WATCHDOG_TICK_SECONDS
            if busy >= timeout:
                raise Hung(timeout)
    finally:
        task.cancel()
    if task.cancelled():
        raise RuntimeError("the graph cancelled itself")
    task.result()


async def _drive(graph: Runnable, context: Context, recording: Recording, state: dict[str, Any]) -> None:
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


def _answer_in(state: dict[str, Any], question: Question) -> Answer:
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


def _cause(error: Exception) -> str:
    """With the last line that ran outside the libraries, which is the user's own."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not {"site-packages", "asyncio", "concurrent"} & set(Path(frame.filename).parts)
        and frame.filename != __file__
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return storable(f"{type(error).__name__}: {str(error)[:2000]}{place}")
