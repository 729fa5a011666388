"""One case's findings against the experts', step by step."""

from agentbench.agents.glaucoma.written_report import agrees_with, is_well_formed
from agentbench.bench.store.reader import Row
from agentbench.tools.glaucoma.geometry import dice, kendall_distance

# Each is a mean over the cases that have both a label and a finding.
MEAN_METRICS = {
    "gradable": "Judged gradable",
    "eye_accuracy": "Eye side right",
    "vertical_cdr_mae": "Vertical CDR MAE",
    "horizontal_cdr_mae": "Horizontal CDR MAE",
    "disc_dice": "Disc Dice",
    "cup_dice": "Cup Dice",
    "isnt_kendall": "ISNT Kendall distance",
    "well_formed": "Reports well formed",
    "agrees_with_measurements": "Quotes the evidence correctly",
    "rouge_lsum": "ROUGE-Lsum",
    "bertscore_f1": "BERTScore-F1",
}
SHARES = ("gradable", "eye_accuracy", "well_formed", "agrees_with_measurements")


def step_values(row: Row) -> dict[str, float]:
    """Kept with the row, since Dice is slow and every interval needs it again."""
    if not row.values:
        row.values.update({name: float(value) for name, value in _measure(row).items() if value is not None})
    return row.values


def _measure(row: Row) -> dict[str, float | None]:
    found, truth = row.findings, row.reference
    values: dict[str, float | None] = {"gradable": found.gradable}
    if truth.eye and found.eye and found.sources.get("eye") != "stated":
        values["eye_accuracy"] = found.eye == truth.eye
    for name in ("vertical_cdr", "horizontal_cdr"):
        if None not in (pair := (getattr(found, name), getattr(truth, name))):
            values[f"{name}_mae"] = abs(pair[0] - pair[1])
    if found.outline and truth.outline:
        values["disc_dice"] = dice(found.outline.disc, truth.outline.disc)
        values["cup_dice"] = dice(found.outline.cup, truth.outline.cup) if truth.outline.cup else None
    if found.isnt_order and truth.isnt_order and len(set(found.isnt_order)) == len(set(truth.isnt_order)):
        values["isnt_kendall"] = kendall_distance(found.isnt_order, truth.isnt_order)
    if found.report is not None:
        values["well_formed"] = is_well_formed(found.report)
    written = (
        found.report
        if found.sources.get("report")
        else found.sources.get("summary") == "model's opinion" and found.summary
    )
    if isinstance(written, str) and found.sources.get("gradable") == "measured":
        # A whole report that quotes nothing has failed to quote; a summary need not quote.
        agrees = agrees_with(written, found)
        values["agrees_with_measurements"] = agrees if found.report is None else bool(agrees)
    return values


def label_pairs(row: Row, name: str) -> list[tuple[str, str | None]]:
    """The expert's and the arm's rim status or signs, wherever the expert gave one."""
    ours = getattr(row.findings, name) or {}
    return [(state, ours.get(part)) for part, state in getattr(row.reference, name).items()]
