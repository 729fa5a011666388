"""Results by source, by patient, or by any manifest column."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentbench.bench.statistics.arm_results import ArmResults, share
from agentbench.bench.statistics.resampling import Estimate, Resampler, estimates
from agentbench.bench.store.reader import Row
from agentbench.bench.suites.scorer import OVERALL
from agentbench.core.errors import unknown

FIELDS = ("source", "patient", "split", "eye")
# With more groups than this, each is too small for a score with an interval.
MAX_SCORED_GROUPS = 50


@dataclass(frozen=True)
class Group:
    name: str
    arm: str
    cases: int
    right: float | None
    score: Estimate


def _group_of(row: Row, column: str) -> str:
    if column == "patient":
        return row.reference.cluster
    return str((getattr(row.reference, column) if column in FIELDS else row.reference.columns.get(column)) or "(none)")


def by_column(entries: Sequence[ArmResults], column: str, resamples: int, seed: int) -> list[Group]:
    known = {name for entry in entries for row in entry.rows for name in row.reference.columns}
    if column not in (*FIELDS, *known):
        raise unknown("column", column, ["class", *FIELDS, *known])
    members: dict[tuple[str, int], list[Row]] = {}
    for index, entry in enumerate(entries):
        for row in entry.rows:
            members.setdefault((_group_of(row, column), index), []).append(row)
    scored, groups = column != "patient" and len({name for name, _ in members}) <= MAX_SCORED_GROUPS, []
    for (name, index), rows in sorted(members.items()):
        score, marks = Estimate(None), [row.correct for row in rows if row.correct is not None]
        if scored:
            score = estimates(Resampler(rows, entries[index].scorer_type, resamples, seed).draw(rows))[OVERALL]
        groups.append(Group(name, entries[index].label, len(rows), share(sum(marks), len(marks)), score))
    return groups
