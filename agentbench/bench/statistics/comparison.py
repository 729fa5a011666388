"""Each arm's scores with intervals, and its paired differences from a baseline."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentbench.bench.statistics.arm_results import ArmResults, Scores
from agentbench.bench.statistics.caveats import caveats
from agentbench.bench.statistics.resampling import RESAMPLES, Draws, Estimate, Resampler, differences, estimates, holm
from agentbench.bench.store.reader import Row
from agentbench.bench.suites.scorer import Key
from agentbench.core.errors import InputError, unknown

# Shown beside a class's H, and not tested on their own.
UNTESTED_FAMILIES = ("sensitivity", "specificity")


@dataclass(frozen=True)
class ArmScores:
    entry: ArmResults
    scores: dict[Key, Estimate]
    chance: Scores


@dataclass(frozen=True)
class Contrast:
    """An arm less its baseline, on the cases that both have. `fixed` and `broke` are case ids."""

    entry: ArmResults
    baseline: ArmResults
    pairs: list[tuple[Row, Row]]
    gaps: dict[Key, Estimate]
    p: dict[Key, float]
    p_holm: dict[Key, float] = field(default_factory=dict)

    @property
    def fixed(self) -> list[str]:
        return [ours.id for ours, theirs in self.pairs if ours.correct and theirs.correct is False]

    @property
    def broke(self) -> list[str]:
        return [ours.id for ours, theirs in self.pairs if theirs.correct and ours.correct is False]


@dataclass(frozen=True)
class Comparison:
    standings: list[ArmScores]
    contrasts: list[Contrast]
    warnings: list[str]
    resamples: int

    @property
    def entries(self) -> list[ArmResults]:
        return [standing.entry for standing in self.standings]

    @property
    def is_funbench(self) -> bool:
        return self.entries[0].info.data.kind == "funbench"


def compare(
    entries: Sequence[ArmResults], baseline: str | None = None, resamples: int = RESAMPLES, seed: int = 0
) -> Comparison:
    resampler = Resampler([row for entry in entries for row in entry.rows], entries[0].scorer_type, resamples, seed)
    whole = {entry: resampler.draw(entry.rows) for entry in entries}
    standings = [ArmScores(entry, estimates(whole[entry]), entry.score(None)[0]) for entry in entries]
    contrasts, warnings = [], caveats(entries)

    def drawn(entry: ArmResults, rows: list[Row]) -> Draws:
        return whole[entry] if len(rows) == len(entry.rows) else resampler.draw(rows)

    for entry in entries:
        if (other := _baseline_of(entry, entries, baseline)) is entry:
            continue
        by_id = {row.id: row for row in other.rows}
        pairs = [(row, by_id[row.id]) for row in entry.rows if row.id in by_id]
        if entry.run is not other.run:
            _refuse_other_images(entry, other, pairs)
        if len(pairs) < max(len(entry.rows), len(other.rows)):
            warnings.append(f"{entry.label} and {other.label} are paired on the {len(pairs)} cases that both have.")
        if pairs:
            ours, theirs = (list(side) for side in zip(*pairs, strict=True))
            gaps = differences(drawn(entry, ours), drawn(other, theirs))
            tested = {
                key: gap for key, gap in gaps.items() if gap.value is not None and key[0] not in UNTESTED_FAMILIES
            }
            p = resampler.p_values(ours, theirs)
            contrasts.append(Contrast(entry, other, pairs, tested, {key: p[key] for key in tested}))
    tests = Counter(key[0] for contrast in contrasts for key in contrast.p if key[0] not in ("subtask", "class"))
    if (most := max(tests.values(), default=0)) > 0.05 * resamples:
        warnings.append(
            f"Corrected for {most} tests, no p can reach 0.05 with these resamples; give --resamples {most * 100}."
        )
    return Comparison(standings, _corrected(contrasts), warnings, resamples)


def _baseline_of(entry: ArmResults, entries: Sequence[ArmResults], wanted: str | None) -> ArmResults:
    """A control's is its plain arm. By default another arm's is `single_shot`, with the most in common."""
    if entry.arm.parent:
        return next(other for other in entries if other.run is entry.run and other.arm.label == entry.arm.parent)
    plain = [other for other in entries if other.arm.parent is None]
    named = [other for other in plain if wanted == other.label]
    named = named or [other for other in plain if (wanted or "single_shot") in (other.arm.graph, other.arm.label)]
    if wanted and not named:
        raise unknown("baseline", wanted, [other.label for other in plain])

    def likeness(other: ArmResults) -> tuple[bool, ...]:
        return tuple(getattr(other.arm, name) == getattr(entry.arm, name) for name in ("model", "mode", "budget"))

    nearest = max(named or plain[:1], key=likeness)
    return (named or plain)[0] if nearest is entry else nearest


def _refuse_other_images(entry: ArmResults, other: ArmResults, pairs: Sequence[tuple[Row, Row]]) -> None:
    """Two data sets can both have an image 001.jpg."""
    if entry.rows and other.rows and not pairs:
        raise InputError(f"{entry.label} and {other.label} ran on different data, with no case in common")
    for ours, theirs in pairs:
        truths = [set(row.question.texts_of(row.reference.truth or ())) for row in (ours, theirs)]
        if truths[0] != truths[1] or ours.reference.cluster != theirs.reference.cluster:
            raise InputError(f"{entry.label} and {other.label} ran on different data: {ours.id} differs between them")


def _corrected(contrasts: list[Contrast]) -> list[Contrast]:
    """Holm's correction within each family of keys, over every contrast: all tasks, say, or one source's metrics."""
    adjusted: list[dict[Key, float]] = [{} for _ in contrasts]
    for family in {key[0] for contrast in contrasts for key in contrast.p}:
        tests = [(index, key) for index, contrast in enumerate(contrasts) for key in contrast.p if key[0] == family]
        for (index, key), p in zip(tests, holm([contrasts[index].p[key] for index, key in tests]), strict=True):
            adjusted[index][key] = p
    return [replace(contrast, p_holm=p) for contrast, p in zip(contrasts, adjusted, strict=True)]
