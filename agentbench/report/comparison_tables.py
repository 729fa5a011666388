"""The tables and the JSON of `compare`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from agentbench.bench.statistics.attribution import attribution
from agentbench.bench.statistics.comparison import ArmScores, Comparison, Contrast
from agentbench.bench.statistics.groups import Group
from agentbench.bench.statistics.ranks import rank_correlations
from agentbench.bench.statistics.statements import statements
from agentbench.bench.suites.glaucoma.scorer import METRICS
from agentbench.bench.suites.scorer import OVERALL, Key
from agentbench.report.score_tables import (
    H_NOTE,
    MAIN_METRICS,
    STEP_METRICS,
    arm_name,
    keys_of,
    ranking_notes,
    sources_of,
    spending_cells,
    status_shares,
    verdict_cells,
)
from agentbench.report.table import NOTHING, Table, interval, number

DEPTHS = ("level", "task", "subtask", "class")
CLUSTER_NOTE = "95% intervals in brackets, from {:,} resamples clustered by patient, or else by image."
PAIRED_NOTE = "Each arm less its baseline, on the cases that both have. p is Holm-corrected among the rows of one kind."


def comparison_tables(comparison: Comparison, depths: Sequence[str] = ("level", "task")) -> list[Table]:
    tables = [_leaderboard(comparison)]
    if comparison.is_funbench:
        tables += [_by_key(comparison, f"By {depth} (H)", keys_of(comparison.entries, depth)) for depth in depths]
    else:
        for source in sources_of(comparison.entries):
            for title, names in (("diagnosis", MAIN_METRICS), ("each step against the experts", STEP_METRICS)):
                tables.append(_by_key(comparison, f"{source}: {title}", [(source, name) for name in names]))
    for name in dict.fromkeys(contrast.entry.arm.table for contrast in comparison.contrasts):
        own = [contrast for contrast in comparison.contrasts if contrast.entry.arm.table == name]
        tables += _paired(comparison, name or "Paired differences", own, depths)
    blamed = [
        {"Arm": arm_name(entry)} | {s: str(n) for s, n in attribution(entry).items()} for entry in comparison.entries
    ]
    steps = sorted({step for record in blamed for step in record} - {"Arm"})
    note = "A step that the experts did not label cannot be blamed."
    rows = [[record["Arm"], *(record.get(step, "0") for step in steps)] for record in blamed] if steps else []
    tables.append(Table("Wrong answers, by the first step that went wrong", ["Arm", *steps], rows, [note]))
    ranks = [
        {"Modes": " and ".join(one.modes), "Models": str(one.spearman.n), "Spearman": interval(one.spearman)}
        for one in rank_correlations(comparison.entries)
    ]
    tables.append(
        Table.of("Rank correlation between modes", ranks, ["The 95% interval is over models, and needs four."])
    )
    return [table for table in tables if table.rows]


def _leaderboard(comparison: Comparison) -> Table:
    def place(standing: ArmScores) -> float:
        return 1 if (score := standing.scores[OVERALL].value) is None else -score

    records = [
        {
            "Arm": arm_name(entry := standing.entry),
            "H" if comparison.is_funbench else "Balanced accuracy": interval(standing.scores[OVERALL]),
            "Chance": number(standing.chance[OVERALL]),
            "Cases": f"{len(entry.rows):,}",
            "Coverage": number(entry.coverage, ".1%"),
            **verdict_cells(entry),
            **status_shares(entry),
            **spending_cells(entry),
        }
        for standing in sorted(comparison.standings, key=place)
    ]
    notes = [CLUSTER_NOTE.format(comparison.resamples), "Calls, tokens and seconds are for each case."]
    return Table.of("Leaderboard", records, [*notes, *[H_NOTE] * comparison.is_funbench])


def _name(comparison: Comparison, key: Key) -> str:
    return key[1] if comparison.is_funbench or key == OVERALL else METRICS[key[1]]


def _by_key(comparison: Comparison, title: str, keys: Sequence[Key]) -> Table:
    records = []
    for key in keys:
        having = [
            s
            for s in comparison.standings
            if key in s.scores and (comparison.is_funbench or s.scores[key].value is not None)
        ]
        if not having:
            continue
        counts = sorted({standing.scores[key].n for standing in having})
        record = {
            key[0].capitalize() if comparison.is_funbench else "Metric": _name(comparison, key),
            "n": f"{counts[0]:,}" + (f" to {counts[-1]:,}" if counts[1:] else ""),
            "Chance": number(
                {"auc": 0.5, "isnt_kendall": 3}.get(key[1])
                if key[1] not in MAIN_METRICS[:4] and not comparison.is_funbench
                else having[0].chance.get(key)
            ),
        }
        for standing in comparison.standings:
            cell = interval(standing.scores.get(key))
            if key[0] == "class" and key in standing.scores:
                rates = (number(standing.scores[name, key[1]].value, ".2f") for name in ("sensitivity", "specificity"))
                cell += " Se {} Sp {}".format(*rates)
            record[arm_name(standing.entry)] = cell
        records.append(record)
    return Table.of(title, records, ranking_notes(comparison.entries, keys))


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _paired(
    comparison: Comparison, title: str, contrasts: Sequence[Contrast], depths: Sequence[str]
) -> Iterator[Table]:
    def cells(contrast: Contrast, key: Key) -> dict[str, str]:
        p = contrast.p_holm.get(key)
        return {"Difference": interval(contrast.gaps.get(key), "+.3f"), "p": NOTHING if p is None else _p(p)}

    overall = [
        {"Arm": arm_name(contrast.entry), "Baseline": arm_name(contrast.baseline), **cells(contrast, OVERALL)}
        | {
            "Cases": f"{len(contrast.pairs):,}",
            "Fixed": f"{len(contrast.fixed):,}",
            "Broke": f"{len(contrast.broke):,}",
        }
        for contrast in contrasts
    ]
    yield Table.of(title, overall, [PAIRED_NOTE], labels=2)
    shown = ("balanced_accuracy", "sensitivity", "specificity", "auc", *STEP_METRICS[1:])
    details = [
        {"Arm": arm_name(contrast.entry), "Of": key[1] if comparison.is_funbench else f"{key[0]}: {METRICS[key[1]]}"}
        | cells(contrast, key)
        for contrast in contrasts
        for key in sorted(contrast.gaps, key=lambda key: key[1] if comparison.is_funbench else key[0])
        if (key[0] in depths if comparison.is_funbench else key[1] in shown)
    ]
    yield Table.of(f"{title}, in detail", details, labels=2)


def group_table(column: str, groups: Sequence[Group]) -> Table:
    records = [
        {
            column: one.name,
            "Arm": one.arm,
            "Cases": f"{one.cases:,}",
            "Share right": number(one.right),
            "Score": interval(one.score),
        }
        for one in groups
    ]
    return Table.of(f"By {column}", records, labels=2)


def comparison_json(comparison: Comparison, groups: dict[str, list[Group]]) -> dict[str, Any]:
    def nested(values: dict[Key, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        families: dict[str, dict[str, Any]] = {}
        for (family, name), value in values.items():
            families.setdefault(family, {})[name] = value
        return families

    arms = [
        standing.entry.summary()
        | {
            "scores": nested(
                {key: asdict(one) | {"chance": standing.chance.get(key)} for key, one in standing.scores.items()}
            )
        }
        | {"first_wrong_step": attribution(standing.entry)}
        for standing in comparison.standings
    ]
    differences = [
        {
            "arm": one.entry.label,
            "baseline": one.baseline.label,
            "n": len(one.pairs),
            "fixed": one.fixed,
            "broke": one.broke,
        }
        | {
            "scores": nested(
                {key: asdict(gap) | {"p": one.p[key], "p_holm": one.p_holm[key]} for key, gap in one.gaps.items()}
            )
        }
        for one in comparison.contrasts
    ]
    return {
        "arms": arms,
        "differences": differences,
        "groups": {column: list(map(asdict, members)) for column, members in groups.items()},
        "rank_correlations": list(map(asdict, rank_correlations(comparison.entries))),
        "statements": statements(comparison),
        "warnings": comparison.warnings,
        "resamples": comparison.resamples,
    }
