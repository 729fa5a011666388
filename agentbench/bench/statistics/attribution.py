"""For a wrong answer, the first step that went wrong."""

from collections import Counter

from agentbench.bench.statistics.arm_results import ArmResults
from agentbench.bench.store.reader import Row
from agentbench.bench.suites.glaucoma.step_scores import label_pairs, step_values

# About twice the error of one Drishti-GS expert against the other three, and an outline well short of theirs.
WRONG_CDR, WRONG_DISC_DICE = 0.12, 0.85
# The Kendall distance of a random order.
WRONG_ORDER = 3


def first_wrong_step(row: Row) -> str | None:
    """None for a right or unlabelled case. A step that no expert labelled cannot be blamed."""
    if row.correct is not False:
        return None
    answer, found, truth = row.answer, row.findings, row.reference.truth
    if answer.status == "failed":
        return "the graph failed"
    if row.question.is_glaucoma and row.result.findings:
        values = step_values(row)
        faults = {
            "1 quality": found.gradable is False,
            "2 CDR": values.get("vertical_cdr_mae", 0) > WRONG_CDR or values.get("disc_dice", 1) < WRONG_DISC_DICE,
            "3 ISNT": values.get("isnt_kendall", 0) >= WRONG_ORDER or _contradicts(row, "rim_status"),
            "4 signs": _contradicts(row, "signs"),
            "5 probability": answer.by_evidence not in (None, truth),
        }
        return next((step for step, is_wrong in faults.items() if is_wrong), "6 decision")
    if answer.by_evidence is not None:
        return "the decision, against right evidence" if answer.by_evidence == truth else "the tools' evidence"
    return "the model" if answer.letters else f"no answer ({answer.status})"


def _contradicts(row: Row, name: str) -> bool:
    pairs = label_pairs(row, name)
    return any(ours and "uncertain" not in (truth, ours) and truth != ours for truth, ours in pairs)


def attribution(entry: ArmResults) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, map(first_wrong_step, entry.rows))).items()))
