"""What a reader must know before quoting a score, in so many words."""

from collections.abc import Iterator, Sequence

from agentbench.bench.statistics.arm_results import ArmResults
from agentbench.bench.store.schema import ANSWER_TREE, PROBE
from agentbench.bench.suites.funbench.sources import RELEASED_QUESTIONS
from agentbench.core.registry import DEFAULT_MODEL

LISTED = 5
SMALL_MODEL = "So small a model shows the workflow and is no clinician. agentbench is no medical device."
# One source under the names that FunBench and the weights' cards give it.
SAME_SOURCE = {"oia-odir": "odir"}


def caveats(entries: Sequence[ArmResults]) -> list[str]:
    """Each is said once, with the arms that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for entry in entries:
        for text in _of_arm(entry):
            about.setdefault(text, []).append(entry.label)
    said = [text if len(arms) == len(entries) else f"{some(arms)}: {text}" for text, arms in about.items()]
    return [*_mismatches(entries), *said]


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(names[:LISTED]) + more


def _of_arm(entry: ArmResults) -> Iterator[str]:
    info, arm, rows = entry.info, entry.arm, entry.rows
    if entry.missing:
        yield f"INCOMPLETE: {entry.missing} of {arm.cases} cases have no result. Run the same command again to resume."
    yield from info.data.notes
    if entry.coverage is not None and entry.coverage < 1:
        yield (
            f"{len(rows):,} of FunBench's {RELEASED_QUESTIONS:,} questions ({entry.coverage:.1%}): not a "
            "FunBench score."
        )
    if info.data.name == "own questions":
        yield "These questions were built from a manifest in FunBench's format: not a FunBench score."
    if entry.bad_input:
        yield f"Left out of every arm as unreadable: {some(entry.bad_input)}"
    if arm.mode == "emode2":
        yield (
            "Privileged: E-mode II's descriptions derive from the label. Its overall score is not comparable "
            "with E-mode III's."
        )
    if arm.control == "oracle":
        yield "Privileged: the tools returned the experts' masks."
    if entry.trained_on:
        by = ", ".join(sorted({name.partition(".")[0] for row in rows for name in row.result.trained_on}))
        yield f"{entry.trained_on} of the {entry.images} scored images were trained on ({by}), which flatters a score."
    used = {name for row in rows for name in row.result.weights}
    trained = {source.lower() for name in used & info.weights.keys() for source in info.weights[name].sources}
    if shared := sorted(
        s for s in {row.reference.source for row in rows} if SAME_SOURCE.get(s.lower(), s.lower()) in trained
    ):
        yield f"The tools were trained on images from {some(shared)}, which is under test."
    sides = [
        max(row.result.preview.width, row.result.preview.height)
        for row in rows
        if row.result.preview and row.result.usage.tool_calls
    ]
    if info.image_size and arm.model != "none" and max(sides, default=0) > info.image_size:
        yield f"The tools saw the original images, up to {max(sides)} px; the model saw {info.image_size} px."
    if any(row.reference.side_is_ours and row.findings.isnt_order for row in rows):
        yield "The experts' rim order rests on our own reading of the eye side, which the data do not give."
    if over := sum(bool(row.result.overshoot) for row in rows):
        yield f"{over} cases overshot a limit that can only be estimated or measured afterwards."
    if info.data.kind == "funbench":
        scores = entry.scored[0]
        files = [name for (kind, name), value in scores.items() if kind == "subtask" and value is None]
        classes = [
            n for (kind, n), v in scores.items() if kind == "class" and v is None and n.partition(": ")[0] not in files
        ]
        if files or classes:
            yield f"Undefined for want of negatives, and left out of the means: {some([*files, *classes])}."
    if entry.reading:
        yield (
            f"The official reader guessed {entry.reading.guessed} answers, and {entry.reading.differing} "
            "differ from the strict reading."
        )
        if entry.reading.kept:
            yield f"{entry.reading.kept} answers were not read from a reply, so no reader applies to them."
    if arm.model.startswith(DEFAULT_MODEL) and arm.graph != PROBE:
        yield SMALL_MODEL


def _mismatches(entries: Sequence[ArmResults]) -> Iterator[str]:
    plain = [entry for entry in entries if entry.arm.control is None]
    asked = [entry for entry in plain if entry.arm.is_metered]
    aspects = {
        "data": {f"{e.info.data.name} ({e.info.data.cases} cases, {e.info.data.digest[:6]})" for e in plain},
        "mode": {entry.arm.mode for entry in plain},
        "budget": {str(entry.arm.budget) for entry in asked},
        "image size": {f"{entry.info.image_size} px" for entry in asked},
        "reader": {entry.info.reader for entry in plain},
    }
    for aspect, values in aspects.items():
        if len(values) > 1:
            yield f"The arms differ in {aspect}, so they are not like for like: {'; '.join(sorted(values))}."
    if asked and any(entry.arm.graph == ANSWER_TREE for entry in plain):
        yield "An answer tree does not record its budget or image size, so it may not be like for like."
