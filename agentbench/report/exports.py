"""A run as rows for other programs, and as upstream's answer tree."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agentbench.bench.statistics.arm_results import ArmResults
from agentbench.bench.statistics.attribution import first_wrong_step
from agentbench.bench.statistics.caveats import caveats
from agentbench.bench.store.reader import StoredRun
from agentbench.bench.suites.funbench.answer_trees import write_tree
from agentbench.bench.suites.scorer import OVERALL
from agentbench.core.errors import InputError
from agentbench.core.files import write_whole
from agentbench.report.score_tables import arm_name
from agentbench.report.table import csv_text, printable

# Too long for a cell. JSON Lines has them.
NOT_IN_A_TABLE = ("outline", "rim_profile")
# These move the options or the truth, so their letters mean nothing against the released annotations.
NOT_IN_A_TREE = ("permute", "mirror")


def case_records(run: StoredRun) -> Iterator[dict[str, Any]]:
    for index, arm in enumerate(run.info.arms):
        for row in run.rows(index):
            answer, reference = row.answer, row.reference
            yield {
                "graph": arm.graph,
                "model": arm.model,
                "task": reference.task,
                "image": reference.image,
                "status": answer.status,
                "reply": answer.reply,
                "answer": list(answer.letters),
                "usage": asdict(row.result.usage),
                "findings": row.findings.model_dump(mode="json"),
                "arm": arm.label,
                "mode": arm.mode,
                "control": arm.control,
                "privileged": bool(arm.privileges),
                "case": row.id,
                "number": row.number,
                "subtask": reference.subtask,
                "source": reference.source,
                "patient": reference.patient,
                "question": row.question.text,
                "options": list(row.question.options),
                "truth": reference.truth and list(reference.truth),
                "correct": row.correct,
                "model_answer": None if answer.by_model is None else list(answer.by_model),
                "evidence_answer": None if answer.by_evidence is None else list(answer.by_evidence),
                "direct": answer.direct,
                "first_wrong_step": first_wrong_step(row),
                "limits_hit": list(row.result.limits_hit),
                "overshoot": row.result.overshoot,
                "trained_on": list(row.result.trained_on),
                "columns": reference.columns,
            }


def flat(record: dict[str, Any]) -> dict[str, Any]:
    """Usage and findings become columns, and a manifest's own columns keep a prefix."""
    own = {f"columns.{name}": text for name, text in record["columns"].items()}
    findings = {name: value for name, value in record["findings"].items() if name not in NOT_IN_A_TABLE}
    rest = {name: value for name, value in record.items() if name not in ("usage", "findings", "columns")}
    return {**rest, **record["usage"], **findings, **own}


def jsonl_lines(run: StoredRun) -> Iterator[str]:
    return (json.dumps(record) + "\n" for record in case_records(run))


def csv_lines(run: StoredRun) -> Iterator[str]:
    def cell(value: Any) -> object:
        if isinstance(value, list) and all(isinstance(part, str) and "," not in part for part in value):
            return ",".join(value)
        return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value

    own = {name for (text,) in run.query("SELECT reference FROM cases") for name in json.loads(text).get("columns", ())}
    columns: list[str] = []
    for record in map(flat, case_records(run)):
        if not columns:
            columns = [name for name in record if not name.startswith("columns.")] + [
                f"columns.{n}" for n in sorted(own)
            ]
            yield csv_text([columns])
        yield csv_text([[cell(record.get(name)) for name in columns]])


def file_name(text: str) -> str:
    return re.sub(r"[^\w.+=-]+", "_", text).strip("._")[:120] or "_"


def write_trees(entries: Sequence[ArmResults], out: Path) -> list[Path]:
    """One tree for each arm, at answers/test/<arm>/<mode>, with its eval.xlsx."""
    if entries[0].info.data.kind != "funbench":
        raise InputError(f"{entries[0].run.folder}: only a run on FunBench questions has an answer tree")
    folders: list[Path] = []
    for entry in (entry for entry in entries if entry.arm.control not in NOT_IN_A_TREE):
        arm = entry.arm
        label = arm.label.replace(f" {arm.mode}", "").replace(arm.model, "").strip()
        name = file_name(f"{arm.model.rpartition(':')[2].rpartition('/')[2]} {'' if label == 'single_shot' else label}")
        folder = out / "answers" / "test" / name / arm.mode
        folders.append(folder.parent.with_name(f"{name}_{entry.index}") / arm.mode if folder in folders else folder)
        if any(folders[-1].glob("*")):
            raise InputError(f"{folders[-1]}: holds an answer tree already; give a new --out")
        write_tree(folders[-1], entry.rows)
        write_whole(folders[-1] / "eval.xlsx", _workbook(entry))
    return folders


def _workbook(entry: ArmResults) -> bytes:
    import openpyxl

    (scores, sizes), book = entry.scored, openpyxl.Workbook()
    means = {"overall": scores[OVERALL]} | {
        name: v for kind in ("level", "task") for (k, name), v in scores.items() if k == kind
    }
    detail: list[list[object]] = [["task", "class", "n", "sensitivity", "specificity", "H"]]
    for (kind, name), value in scores.items():
        if kind == "subtask":
            detail.append([name, "(all)", sizes[kind, name], None, None, value])
        elif kind == "class":
            detail.append(
                [
                    *name.split(": ", 1),
                    sizes[kind, name],
                    scores["sensitivity", name],
                    scores["specificity", name],
                    value,
                ]
            )
    notes: list[list[object]] = [[note] for note in caveats([entry])]
    sheets: dict[str, list[list[object]]] = {
        "overall": [["model", *means], [arm_name(entry), *means.values()], [], *notes],
        "detail": detail,
    }
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([printable(value) if isinstance(value, str) else value for value in row])
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()
