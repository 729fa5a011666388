"""Says in a few lines what was read, so that a misread file shows before the run is paid for."""

from collections import Counter
from collections.abc import Iterator, Sequence

from agentbench.bench.items import Dataset, Item
from agentbench.core.words import counted, some

LISTED_CLASSES = 12
# Characters of a class's name.
CLASS_WIDTH = 40


def what_was_read(dataset: Dataset) -> list[str]:
    """Cases, patients, classes and what models are given, and then the notes on what was left out and why."""
    items = dataset.items
    return [f"Read {dataset.name}: {_sizes(items)}.", *_classes(items), *_given(items), *dataset.notes]


def _sizes(items: Sequence[Item]) -> str:
    words = counted(len(items), "case")
    if (images := len({item.path for item in items})) != len(items):
        words += f" on {counted(images, 'image')}"
    patients = {item.reference.cluster for item in items if item.reference.patient}
    if not patients:
        return f"{words}, no patient named"
    unnamed = sum(not item.reference.patient for item in items)
    words += f", {counted(len(patients), 'patient')}"
    return f"{words} and {counted(unnamed, 'case')} with none named" if unnamed else words


def _classes(items: Sequence[Item]) -> Iterator[str]:
    tasks = Counter(item.reference.task for item in items)
    if len(tasks) > 1:
        yield f"Tasks: {_tally(sorted(tasks.items()))}."
    elif classes := Counter(text for item in items for text in item.question.texts_of(item.reference.truth or ())):
        questions = {item.question.text for item in items}
        lead = items[0].question.text if len(questions) == 1 else "Answers:"
        yield f"{lead} {_tally(classes.most_common())}."
    if open_questions := sum(not item.question.options for item in items):
        yield f"Open questions: {open_questions:,}."
    if unlabelled := sum(item.reference.truth is None and not item.reference.expected for item in items):
        yield f"No label: {counted(unlabelled, 'case')}, whose answers are not scored."


def _given(items: Sequence[Item]) -> Iterator[str]:
    if masked := sum(item.masks is not None for item in items):
        yield f"Experts' masks: {counted(masked, 'case')}."
    if named := Counter(name for item in items for name in (*item.images, *item.clinical)):
        yield (
            "Every arm is also given: "
            + ", ".join(f"{name} in {counted(n, 'case')}" for name, n in named.items())
            + "."
        )


def _tally(counts: Sequence[tuple[str, int]]) -> str:
    return some((f"{name[:CLASS_WIDTH]} {count:,}" for name, count in counts), LISTED_CLASSES)


def missing_by_source(items: Sequence[Item]) -> dict[str, tuple[int, int]]:
    """For each source, the images that are missing and those that are wanted."""
    sources = {item.path: item.reference.source for item in items}
    missing = Counter(source for path, source in sources.items() if not path.is_file())
    return {source: (missing[source], count) for source, count in sorted(Counter(sources.values()).items())}
