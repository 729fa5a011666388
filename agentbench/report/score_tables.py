"""The tables that `run` and `score` end with."""

from collections.abc import Sequence
from typing import Any

from agentbench.bench.experiment.estimate import Cost
from agentbench.bench.statistics.arm_results import ArmResults, share
from agentbench.bench.statistics.caveats import caveats
from agentbench.bench.store.reader import StoredRun
from agentbench.bench.suites.glaucoma.scorer import DIAGNOSIS_METRICS, METRICS
from agentbench.bench.suites.scorer import OVERALL, Key
from agentbench.core.answer import STATUSES
from agentbench.report.table import NOTHING, Table, number

H_NOTE = "H is the harmonic mean of sensitivity and specificity. A case with no answer counts as wrong."
MAIN_METRICS = [name for name in DIAGNOSIS_METRICS if name != "recall"]
STEP_METRICS = [name for name in METRICS if name not in DIAGNOSIS_METRICS]


def arm_name(entry: ArmResults) -> str:
    """With the marks that must stand beside its score wherever that is shown."""
    marks = ["privileged"] * bool(entry.arm.privileges) + ["incomplete"] * bool(entry.missing)
    return f"{entry.label} ({', '.join(marks)})" if marks else entry.label


def verdict_cells(entry: ArmResults) -> dict[str, str]:
    verdicts = entry.verdicts or {}
    return {
        "Model alone": number(verdicts.get("model")),
        "Evidence alone": number(verdicts.get("evidence")),
        "Overruled": number(verdicts.get("overruled"), ".0%"),
        "Direct to model": number(entry.direct or None, ".0%"),
    }


def sources_of(entries: Sequence[ArmResults]) -> list[str]:
    return sorted({row.reference.source for entry in entries for row in entry.rows})


def keys_of(entries: Sequence[ArmResults], family: str) -> list[Key]:
    return sorted({key for entry in entries for key in entry.scored[0] if key[0] == family})


def ranking_notes(entries: Sequence[ArmResults], keys: Sequence[Key]) -> list[str]:
    ranked = any(key[1] == "auc" and entry.scored[0].get(key) is not None for key in keys for entry in entries)
    return ["AUC is of the arm's probability of glaucoma, which in a built-in graph comes from the tools."] * ranked


def score_tables(entries: Sequence[ArmResults]) -> list[Table]:
    def cells(entry: ArmResults, keys: dict[str, Key]) -> dict[str, str]:
        return {"Arm": arm_name(entry)} | {name: number(entry.scored[0].get(key)) for name, key in keys.items()}

    if entries[0].info.data.kind == "funbench":
        levels = {"Overall": OVERALL} | {key[1]: key for key in keys_of(entries, "level")}
        tasks = {key[1]: key for key in keys_of(entries, "task")}
        main = [cells(e, levels) | verdict_cells(e) | {"Coverage": number(e.coverage, ".1%")} for e in entries]
        tables = [Table.of("Scores (H)", main, [H_NOTE]), Table.of("Tasks (H)", [cells(e, tasks) for e in entries])]
    else:
        main = [cells(entry, {"Balanced accuracy": OVERALL}) | verdict_cells(entry) for entry in entries]
        tables = [Table.of("Scores", main, ["Each is a balanced accuracy. A case with no answer counts as wrong."])]
        for source in sources_of(entries):
            for title, names in (("diagnosis", MAIN_METRICS), ("steps", STEP_METRICS)):
                keys = {METRICS[name]: (source, name) for name in names}
                notes = ranking_notes(entries, list(keys.values()))
                tables.append(Table.of(f"{source}: {title}", [cells(entry, keys) for entry in entries], notes))
    return [*(table for table in tables if table.columns[1:]), spending_table(entries)]


def spending_cells(entry: ArmResults) -> dict[str, str]:
    if not entry.arm.is_metered:
        return {}
    return {
        "Model calls": number(entry.mean("model_calls"), ".1f"),
        "Tool calls": number(entry.mean("tool_calls"), ".1f"),
        "Tokens in": number(entry.mean("input_tokens"), ",.0f"),
        "Tokens out": number(entry.mean("output_tokens"), ",.0f"),
        "Seconds": number(entry.mean("seconds"), ".2f"),
        "Dollars in all": number(entry.usage["dollars"] or None, ".4f"),
    }


def status_shares(entry: ArmResults) -> dict[str, str]:
    cut_short = sum(row.answer.status == "budget_exhausted" or bool(row.result.limits_hit) for row in entry.rows)
    unread = entry.statuses["unreadable"] + entry.statuses["truncated"]
    shares = {
        "Unreadable": unread,
        "Budget exhausted": entry.statuses["budget_exhausted"],
        "Hit a limit": cut_short or None,
        "Ungradable": entry.statuses["ungradable"] or None,
        "Failed": entry.statuses["failed"] or None,
    }
    return {
        name: number(None if count is None else share(count, len(entry.rows)), ".0%") for name, count in shares.items()
    }


def spending_table(entries: Sequence[ArmResults]) -> Table:
    records = [
        {"Arm": arm_name(entry), "Cases": f"{entry.statuses.total():,}"}
        | {status: f"{entry.statuses[status]:,}" if entry.statuses[status] else NOTHING for status in STATUSES}
        | spending_cells(entry)
        for entry in entries
    ]
    return Table.of("Statuses, and spending for each case", records)


def ledger_lines(run: StoredRun) -> list[str]:
    return [
        f"Really spent on {model}: {spent.requests:,} requests ({spent.failures:,} failed, {spent.cache_hits:,} more "
        f"from the cache), {spent.input_tokens:,} tokens in, {spent.output_tokens:,} out"
        + (f", ${spent.dollars:.4f}." if spent.dollars else ".")
        for model, spent in run.ledger().items()
    ]


def estimate_table(estimates: Sequence[Cost]) -> Table:
    def count(value: int | None) -> str:
        return "no bound" if value is None else f"{value:,}"

    records = [
        {
            "Arm": one.arm.label,
            "Cases": count(one.arm.cases),
            "Model calls": count(one.model_calls),
            "Tokens in": count(one.input_tokens),
            "Tokens out": count(one.output_tokens),
            "Dollars": number(one.dollars, ",.2f"),
        }
        for one in estimates
    ]
    note = (
        "Calls and output tokens are the most that each arm can use. Input tokens are a rough estimate for "
        "that many calls."
    )
    return Table.of("Dry run: nothing was called or stored", records, [note])


def scores_json(entries: list[ArmResults]) -> dict[str, Any]:
    return {"arms": [entry.summary() for entry in entries], "warnings": caveats(entries)}
