"""One case in the terminal: its six-step report, and its trace."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from agentbench.bench.store.reader import Row, StoredRun, image_path
from agentbench.bench.suites.selection import case_names
from agentbench.core.case import listed
from agentbench.core.errors import unknown
from agentbench.core.trace import Event, ModelCall, Note, StepEnd, ToolCall
from agentbench.report.six_steps import six_steps
from agentbench.report.table import Table
from agentbench.report.terminal import show, show_table

LISTED_CASES = 40
# Longer lists, such as an outline's points, are given by their length.
LONGEST_LIST = 8


def answer_text(row: Row) -> str:
    chosen = ", ".join(row.question.texts_of(row.answer.letters))
    mark = {True: " (right)", False: " (wrong)", None: ""}[row.correct]
    return f"{chosen or row.answer.status.replace('_', ' ')}{mark}"


def show_report(label: str, row: Row) -> None:
    show(f"\n{label}: {row.id}", "bold")
    for step in six_steps(row.findings):
        show(step.title, "bold cyan")
        for line in step.lines:
            show(textwrap.indent(line.text, "   ") + (f"  [{line.source}]" if line.source else ""))
    show(f"{row.question.text} {answer_text(row)}", "bold")
    if not row.answer.letters:
        show(textwrap.indent(row.answer.reply, "   "))


def show_trace(run: StoredRun, case: str | None) -> None:
    cases = run.query("SELECT number, id, image FROM cases ORDER BY number")
    if case is None and len(cases) > 1:
        return _list_cases(run, cases)
    numbers = [number for number, name, image in cases if case is None or case in case_names(name, image)]
    numbers = numbers or [number for number, _, _ in cases if str(number) == case]
    if not numbers:
        raise unknown("case", str(case), [name for _, name, _ in cases[:5000]])
    for number in numbers:
        for index, arm in enumerate(run.info.arms):
            for row in run.rows(index, number):
                show(f"\n=== {arm.label}{' (privileged)' * bool(arm.privileges)}: {row.id}", "bold")
                show(f"{row.question.text} {listed(row.question.options)}\nbudget: {arm.budget}")
                for step, events in by_step(run.trace(index, number)):
                    show(f"\n--- {step}", "bold cyan")
                    show(
                        "\n".join(
                            text
                            for event in sorted(events, key=lambda e: e.kind != "step")
                            for text in _lines(run, event)
                        )
                    )
                show_report(arm.label, row)
    return None


def by_step(events: list[Event]) -> list[tuple[str, list[Event]]]:
    """Each pass through a node with its events. A note that names an earlier step joins that step."""
    passes: list[tuple[str, list[Event]]] = []
    for event in events:
        own = [pair[1] for pair in passes if pair[0] == event.step]
        is_open = [one for one in own if not any(isinstance(earlier, StepEnd) for earlier in one)]
        if is_open or (own and isinstance(event, Note) and event.text.startswith("the model wrote")):
            (is_open or own)[-1].append(event)
        else:
            passes.append((event.step, [event]))
    return passes


def abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: abridged(inner) for key, inner in value.items()}
    return f"{len(value)} values" if isinstance(value, list) and len(value) > LONGEST_LIST else value


def _lines(run: StoredRun, event: Event) -> Iterator[str]:
    def block(label: str, text: str) -> str:
        return f"{label}:\n{textwrap.indent(text, '  | ', lambda line: True)}"

    match event:
        case StepEnd():
            yield f"inputs: {', '.join(event.inputs)}\noutputs: {', '.join(event.outputs) or 'none'}"
        case Note():
            yield f"note: {event.text}"
        case ToolCall():
            found = f"declined, {event.declined}" if event.declined else json.dumps(abridged(event.result))
            yield f"tool {event.tool}: {found}"
            if event.overlay:
                yield f"  overlay: {image_path(run.images, f'{event.overlay}.jpg')}"
        case ModelCall():
            for turn in event.messages:
                yield block(f"prompt ({turn.role})", turn.text)
                yield from (f"  image: {image_path(run.images, f'{image}.png')}" for image in turn.images)
            if event.reasoning:
                yield block("reasoning", event.reasoning)
            marks = ["cut off"] * event.truncated + ["from the cache"] * event.cached + list(event.notes)
            facts = ", ".join([f"{event.input_tokens} tokens in", f"{event.output_tokens} out", *marks])
            yield block(f"reply ({facts})", "\n".join(filter(None, [event.reply, *event.tool_calls])))
    if isinstance(event, ModelCall | ToolCall):
        left = ", ".join(f"{name} {amount:g}" for name, amount in event.left.items()) or "no limit"
        yield f"  took {event.seconds:.2f} s; budget left: {left}"


def _list_cases(run: StoredRun, cases: list[Any]) -> None:
    records = [
        {"Number": str(number), "Case": name}
        | {arm.label: answer_text(row) for index, arm in enumerate(run.info.arms) for row in run.rows(index, number)}
        for number, name, _ in cases[:LISTED_CASES]
    ]
    note = f"Give a case's number, id or file name to see its steps: agentbench trace {run.folder} 0"
    show_table(Table.of(f"{len(records)} of {len(cases):,} cases", records, [note], labels=2))
