"""How far a run's judge agrees with grades that the user gives."""

from collections import Counter
from pathlib import Path

from agentbench.bench.store.reader import StoredRun
from agentbench.bench.store.regrade import regrade
from agentbench.bench.suites.judge import NOTE, Place, free_text_rows
from agentbench.bench.suites.table import TableRow, read_table
from agentbench.core.errors import InputError, unknown
from agentbench.core.words import counted

# No export has a column of this name, so the judge's own grades cannot be handed back to it by mistake.
GRADE_COLUMN = "is_right"
GRADES = {
    **dict.fromkeys(("yes", "y", "true", "1", "correct", "right"), True),
    **dict.fromkeys(("no", "n", "false", "0", "incorrect", "wrong"), False),
}
AGREEMENT = "Against the grades in"


def read_grades(run: StoredRun, path: Path) -> dict[Place, bool]:
    """The user's grades of free-text answers. Rows about other questions, and rows with no grade, are passed over."""
    arms = {arm.label: place for place, arm in enumerate(run.info.arms)}
    cases = dict(run.query("SELECT id, number FROM cases"))
    free_text = {place for place, _ in free_text_rows(run)}
    grades: dict[Place, bool] = {}
    for row in read_table(path, GRADE_COLUMN):
        grade = row.choice(GRADE_COLUMN, GRADES)
        if grade is None:
            continue
        place = _named(row, "case", cases), _named(row, "arm", arms)
        if place in free_text and grades.setdefault(place, grade) != grade:
            raise row.error("an earlier row gives this answer the other grade")
    if not grades:
        raise InputError(f"{path}: no row grades a free-text answer of this run")
    return grades


def _named(row: TableRow, column: str, known: dict[str, int]) -> int:
    name = row.typed.get(column)
    if name is None and len(known) == 1:
        return next(iter(known.values()))
    if name is None:
        raise row.error(f"the {column} cell is empty; name it as agentbench export does")
    if name not in known:
        raise row.error(str(unknown(column, name, known)))
    return known[name]


def note_agreement(folder: Path, grades: dict[Place, bool], source: str) -> str:
    """A sentence on the agreement, which is also added to the run's note on its judge."""
    run = StoredRun(folder)
    judged = {place: row.result.grade.correct for place, row in free_text_rows(run) if row.result.grade}
    pairs = Counter((judged[place], grade) for place, grade in grades.items() if place in judged)
    if not pairs:
        raise InputError(f"{folder}: the judge has graded none of the answers in {source}; give --role judge=MODEL")
    sentence = f"{AGREEMENT} {source}, {_in_words(pairs)}"
    earlier = next((note for note in run.info.notes if note.startswith(NOTE)), NOTE)
    regrade(folder, {}, f"{earlier.partition(AGREEMENT)[0].strip()} {sentence}")
    return sentence


def _in_words(pairs: Counter[tuple[bool, bool]]) -> str:
    """`pairs` counts the judge's grade beside the user's."""
    from scipy.stats import binomtest

    total = pairs.total()
    agreed = pairs[True, True] + pairs[False, False]
    interval = binomtest(agreed, total).proportion_ci(method="wilson")
    by_judge = (pairs[True, True] + pairs[True, False]) / total
    by_user = (pairs[True, True] + pairs[False, True]) / total
    by_chance = by_judge * by_user + (1 - by_judge) * (1 - by_user)
    kappa = f"{(agreed / total - by_chance) / (1 - by_chance):.2f}" if by_chance < 1 else "undefined"
    return (
        f"the judge agrees on {agreed:,} of {counted(total, 'answer')} ({agreed / total:.0%}, 95% interval "
        f"{interval.low:.0%} to {interval.high:.0%}; Cohen's kappa {kappa}). "
        f"It passed {pairs[True, False]:,} that those grades fail, and failed {pairs[False, True]:,} that they pass."
    )
