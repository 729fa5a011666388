"""What the page shows, as JSON. The server hands these out, and an export carries them inside."""

import base64
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agentbench.bench.statistics.arm_results import ArmResults, arm_results, unique_labels
from agentbench.bench.statistics.attribution import first_wrong_step
from agentbench.bench.statistics.comparison import Comparison, compare
from agentbench.bench.statistics.statements import statements
from agentbench.bench.store.reader import Row, StoredRun, image_path
from agentbench.bench.suites.glaucoma.scorer import METRICS
from agentbench.core.answer import STATUSES
from agentbench.core.errors import InputError
from agentbench.core.trace import ToolCall
from agentbench.report.case_text import abridged, by_step
from agentbench.report.comparison_tables import comparison_tables
from agentbench.report.plots import plots
from agentbench.report.score_tables import arm_name, keys_of, sources_of
from agentbench.report.six_steps import six_steps
from agentbench.tools.glaucoma.geometry import Outline, meridians

IMAGE_NAME = re.compile(r"[0-9a-f]{32}\.(png|jpg)")
SEARCHED_CHARS = 400
NO_ANSWER = "(no answer)"
MAX_CONFUSED_CLASSES = 12


class Resources:
    """Cases go by their place in the runs' joint list of ids."""

    def __init__(self, runs: Sequence[StoredRun]) -> None:
        if len({run.info.data.kind for run in runs}) > 1:
            raise InputError("FunBench questions and glaucoma data are scored differently; view such runs apart")
        self._runs = runs
        self._arms = [(run, index) for run in runs for index in range(len(run.info.arms))]
        self._cases: dict[str, tuple[int, str, str]] = {}
        self._places: dict[StoredRun, list[int]] = {}
        for run in runs:
            cases = run.query("SELECT id, image, subtask FROM cases ORDER BY number")
            self._places[run] = [
                self._cases.setdefault(c, (len(self._cases), image, task))[0] for c, image, task in cases
            ]
        self._numbers = {run: {place: n for n, place in enumerate(places)} for run, places in self._places.items()}

    def __len__(self) -> int:
        return len(self._cases)

    def meta(self) -> dict[str, Any]:
        arms = [run.info.arms[index] for run, index in self._arms]
        return {
            "name": ", ".join(dict.fromkeys(run.info.data.name for run in self._runs)),
            "kind": self._runs[0].info.data.kind,
            "arms": [
                {
                    "label": label + " (privileged)" * bool(arm.privileges),
                    "edges": arm.edges,
                    "budget": arm.budget.model_dump(exclude_none=True),
                }
                for label, arm in zip(unique_labels(self._runs), arms, strict=True)
            ],
            "statuses": STATUSES,
            "cases": len(self),
            "done": sum(run.query("SELECT count(*) FROM results WHERE status != 'error'")[0][0] for run in self._runs),
            "total": sum(arm.cases for arm in arms),
        }

    def index(self, places: Sequence[int] | None = None) -> dict[str, Any]:
        """A column for each fact, which is small and quick to parse. An outcome is status, rightness and letters."""
        images, tasks, cases = dict[str, int](), dict[str, int](), list(self._cases.values())
        wanted = range(len(cases)) if places is None else places
        outcomes, codes = [], {status: str(code) for code, status in enumerate(STATUSES)}
        for run, arm in self._arms:
            column, own = [""] * len(cases), self._places[run]
            for number, status, correct, chosen in run.query(
                "SELECT number, status, correct, chosen FROM results WHERE arm = ?", arm
            ):
                column[own[number]] = f"{codes[status]}{'?' if correct is None else correct}{chosen}"
            outcomes.append([column[place] for place in wanted])
        return {
            "place": list(wanted),
            "image": [images.setdefault(cases[place][1], len(images)) for place in wanted],
            "task": [tasks.setdefault(cases[place][2], len(tasks)) for place in wanted],
            "images": list(images),
            "tasks": list(tasks),
            "outcomes": outcomes,
        }

    def texts(self, places: Sequence[int] | None = None) -> list[str]:
        """The question and the replies of each case, for searching."""
        texts = [""] * len(self)
        statements = (
            "SELECT number, json_extract(question, '$.text') FROM cases",
            f"SELECT number, substr(json_extract(result, '$.answer.reply'), 1, {SEARCHED_CHARS}) FROM results",
        )
        for run in self._runs:
            for number, text in (row for statement in statements for row in run.query(statement)):
                texts[self._places[run][number]] += f"{text or ''}\n".lower()
        return texts if places is None else [texts[place] for place in places]

    def overview(self) -> dict[str, Any]:
        comparison = compare(arm_results(self._runs))
        drawn = plots(comparison, ["svg"])
        return {
            "warnings": comparison.warnings,
            "statements": statements(comparison),
            "tables": list(map(asdict, comparison_tables(comparison, ("level", "task", "subtask")))),
            "heat": _heat_map(comparison),
            "confusions": [_confusions(entry) for entry in comparison.entries],
            "plots": {
                title: f"data:image/svg+xml;base64,{base64.b64encode(forms['svg']).decode()}"
                for title, forms in drawn.items()
            },
        }

    def case(self, place: int) -> list[dict[str, Any] | None]:
        """The case as each arm met it, or None where an arm has no result."""
        arms = []
        for run, arm in self._arms:
            rows = run.rows(arm, number) if (number := self._numbers[run].get(place)) is not None else []
            arms.append(_examination(run, arm, rows[0]) if rows else None)
        return arms

    def image(self, name: str) -> Path | None:
        """Only a stored image's own name leads to a file, and only to one that lies inside a run's images."""
        for run in self._runs if IMAGE_NAME.fullmatch(name) else ():
            path = image_path(run.images, name).resolve()
            if path.is_file() and path.is_relative_to(run.images):
                return path
        return None


def _heat_map(comparison: Comparison) -> dict[str, Any]:
    entries = comparison.entries
    shown = [
        (source, name)
        for source in sources_of(entries)
        for name in ("balanced_accuracy", "sensitivity", "specificity", "auc")
    ]
    keys = keys_of(entries, "task") if comparison.is_funbench else shown
    return {
        "columns": [key[1] if comparison.is_funbench else f"{METRICS[key[1]]}, {key[0]}" for key in keys],
        "rows": [[arm_name(entry), *map(entry.scored[0].get, keys)] for entry in entries],
    }


def _confusions(entry: ArmResults) -> dict[str, Any]:
    """For each task file of one-answer questions, the truth down the side and the choice along the top."""
    pairs: dict[str, Counter[tuple[str, str]]] = {}
    for row in (row for row in entry.rows if row.reference.truth and not row.question.several):
        name = row.reference.source if row.question.is_glaucoma else row.reference.subtask
        truth = row.question.texts_of(row.reference.truth or ())[0]
        pairs.setdefault(name, Counter())[truth, min(row.chosen, default=NO_ANSWER)] += 1
    matrices = {}
    for name, counts in sorted(pairs.items()):
        true = sorted({truth for truth, _ in counts})
        chosen = [*true, *sorted({choice for _, choice in counts} - set(true))]
        if len(true) <= MAX_CONFUSED_CLASSES:
            matrices[name] = {"true": true, "chosen": chosen, "counts": [[counts[t, c] for c in chosen] for t in true]}
    return matrices


def _shapes(outline: Outline | None, eye: Any) -> dict[str, Any] | None:
    if outline is None or len(outline.disc) < 3:
        return None
    spans = [outline.rim_span(degrees) for degrees in meridians(eye).values()] if outline.cup else []
    profile = [round(width, 3) for width in outline.rim_profile] if outline.cup else None
    return {
        **outline.model_dump(),
        "rim": spans,
        "profile": profile,
        "center": outline.center,
        "diameter": outline.diameter,
    }


def _examination(run: StoredRun, arm: int, row: Row) -> dict[str, Any]:
    found, result, trace = row.findings, row.result, run.trace(arm, row.number)
    maps = [event.overlay for event in trace if isinstance(event, ToolCall) and event.tool == "segment_lesions"]
    return {
        "question": asdict(row.question),
        "truth": row.reference.truth,
        "answer": row.answer.model_dump(),
        "correct": row.correct,
        "blame": first_wrong_step(row),
        "usage": asdict(result.usage),
        "limits": result.limits_hit,
        "trained": bool(result.trained_on),
        "preview": result.preview and result.preview.model_dump(),
        "lesions": next(filter(None, maps), None),
        "eye": found.eye,
        "disc": found.disc_center and found.disc_diameter and [*found.disc_center, found.disc_diameter],
        "fovea": found.fovea,
        "ours": _shapes(found.outline, found.eye),
        "expert": _shapes(row.reference.outline, found.eye),
        "expert_cdr": row.reference.vertical_cdr,
        "report": list(map(asdict, six_steps(found))),
        "steps": [
            {
                "name": step,
                "events": [
                    event.model_dump() | {"result": abridged(getattr(event, "result", None))} for event in events
                ],
            }
            for step, events in by_step(trace)
        ],
    }
