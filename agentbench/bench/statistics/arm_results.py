"""An arm's scorable results, with what must be said beside its score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from agentbench.bench.store.reader import Row, StoredRun
from agentbench.bench.store.schema import Arm, RunInfo
from agentbench.bench.suites.funbench.official_reader import Reading, reread
from agentbench.bench.suites.funbench.scorer import FunBenchScorer
from agentbench.bench.suites.funbench.sources import RELEASED_QUESTIONS
from agentbench.bench.suites.glaucoma.scorer import METRICS, GlaucomaScorer
from agentbench.bench.suites.scorer import OVERALL, Choose, Key, Scorer, final_answer
from agentbench.core.budget import Usage
from agentbench.core.errors import InputError, unknown

READERS = ("strict", "official")
Scores = dict[Key, float | None]


@dataclass(frozen=True, eq=False)
class ArmResults:
    """`rows` leaves out outages, and the cases whose image is corrupt in any arm."""

    label: str
    run: StoredRun
    index: int
    rows: list[Row]
    statuses: Counter[str]
    bad_input: tuple[str, ...]
    reading: Reading | None = None

    @property
    def info(self) -> RunInfo:
        return self.run.info

    @property
    def arm(self) -> Arm:
        return self.info.arms[self.index]

    @property
    def missing(self) -> int:
        return self.arm.cases - self.statuses.total() + self.statuses["error"]

    @property
    def scorer_type(self) -> type[Scorer]:
        return FunBenchScorer if self.info.data.kind == "funbench" else GlaucomaScorer

    def score(self, choose: Choose | None = final_answer) -> tuple[Scores, dict[Key, int]]:
        sheet = self.scorer_type(self.rows, np.zeros(len(self.rows), int), choose)
        values = sheet(np.ones((1, 1)))
        return {key: None if np.isnan(value[0]) else float(value[0]) for key, value in values.items()}, sheet.sizes

    @cached_property
    def scored(self) -> tuple[Scores, dict[Key, int]]:
        return self.score()

    @cached_property
    def verdicts(self) -> dict[str, float | None] | None:
        """The model's and the evidence's own score, for an arm that weighs the two."""
        answers = [row.answer for row in self.rows]
        if all(answer.by_evidence is None for answer in answers):
            return None
        # A model that was asked only where the evidence had nothing to say has no score of its own.
        is_weighed = any(answer.by_model is not None and answer.by_evidence is not None for answer in answers)
        asked = [answer for answer in answers if is_weighed and answer.by_model is not None]
        return {
            "model": self.score(lambda row: row.answer.by_model or ())[0][OVERALL] if asked else None,
            "evidence": self.score(lambda row: row.answer.by_evidence or ())[0][OVERALL],
            "overruled": share(sum(bool(a.by_model) and a.by_model != a.letters for a in asked), len(asked)),
        }

    @cached_property
    def usage(self) -> dict[str, float]:
        """Totals over the scored cases, rounded so that the order of adding cannot show."""
        return {name: round(sum(getattr(row.result.usage, name) for row in self.rows), 9) for name in asdict(Usage())}

    def mean(self, *names: str) -> float | None:
        return share(sum(self.usage[name] for name in names), len(self.rows))

    @property
    def direct(self) -> float | None:
        return share(sum(row.answer.direct for row in self.rows), len(self.rows))

    @property
    def images(self) -> int:
        return len({row.reference.image for row in self.rows})

    @property
    def trained_on(self) -> int:
        return len({row.reference.image for row in self.rows if row.result.trained_on})

    @property
    def coverage(self) -> float | None:
        """The share of the released questions that were scored."""
        return len(self.rows) / RELEASED_QUESTIONS if self.info.data.name == "FunBench" else None

    def summary(self) -> dict[str, Any]:
        """What `score --json` prints for the arm."""
        scores, sizes = self.scored

        def family(name: str) -> dict[str, Any]:
            return {key[1]: {"score": value, "n": sizes[key]} for key, value in scores.items() if key[0] == name}

        summary = {
            **self.arm.model_dump(mode="json", include={"graph", "model", "mode", "budget", "options", "control"}),
            "label": self.label,
            "privileged": self.arm.privileges,
            "complete": not self.missing,
            "missing": self.missing,
            "overall": scores[OVERALL],
        }
        if self.info.data.kind == "funbench":
            summary["levels"] = {name: level["score"] for name, level in family("level").items()}
            summary |= {"tasks": family("task"), "subtasks": family("subtask"), "coverage": self.coverage}
            summary["undefined"] = [
                name for (kind, name), v in scores.items() if v is None and kind in ("subtask", "class")
            ]
        else:
            summary |= {"levels": {}, "tasks": {"glaucoma": {"score": scores[OVERALL], "n": sizes[OVERALL]}}}
            summary["sources"] = {
                source: {"n": count} | {metric: scores.get((source, metric)) for metric in METRICS}
                for source, count in sorted(Counter(row.reference.source for row in self.rows).items())
            }
        if self.reading:
            summary["reader"] = {
                "name": "official",
                "guessed": self.reading.guessed,
                "differing": self.reading.differing,
            }
        return summary | {
            "n": len(self.rows),
            "statuses": dict(self.statuses),
            "usage": self.usage,
            "verdicts": self.verdicts,
            "direct": self.direct,
            "images": self.images,
            "trained_on": self.trained_on,
            "bad_input": list(self.bad_input),
        }


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def arm_results(runs: Sequence[StoredRun], reader: str = "strict") -> list[ArmResults]:
    if reader not in READERS:
        raise unknown("reader", reader, READERS)
    if len({run.info.data.kind for run in runs}) > 1:
        raise InputError(
            "FunBench questions and glaucoma data are scored differently, so these runs cannot be compared"
        )
    if len({run.folder.resolve() for run in runs}) < len(runs):
        raise InputError("the same run is named twice")
    loaded = [(run, index, run.rows(index)) for run in runs for index in range(len(run.info.arms))]
    corrupt = {row.id: row.answer.reply for _, _, rows in loaded for row in rows if row.answer.status == "bad_input"}
    labels, entries = unique_labels(runs), []
    for (run, index, rows), label in zip(loaded, labels, strict=True):
        scorable = [row for row in rows if row.id not in corrupt and row.answer.status != "error"]
        reading = reread(scorable) if reader == "official" else None
        scorable = reading.rows if reading else scorable
        statuses = Counter[str](row.answer.status for row in scorable)
        statuses.update(
            "bad_input" if row.id in corrupt else "error"
            for row in rows
            if row.id in corrupt or row.answer.status == "error"
        )
        bad = tuple(sorted({corrupt[row.id] for row in rows if row.id in corrupt}))
        entries.append(ArmResults(label, run, index, scorable, statuses, bad, reading and replace(reading, rows=[])))
    return entries


def unique_labels(runs: Sequence[StoredRun]) -> list[str]:
    """Across runs, an arm also goes by its model, then by its run, and then by its place, as far as is needed."""
    arms = [(run, arm) for run in runs for arm in run.info.arms]
    models = len({arm.model for _, arm in arms}) > 1
    labels = [f"{arm.label} {arm.model}" if models and arm.model not in arm.label else arm.label for _, arm in arms]
    for tags in ([run.folder.resolve().name for run, _ in arms], [runs.index(run) + 1 for run, _ in arms]):
        labels = [
            f"{label} ({tag})" if labels.count(label) > 1 else label for label, tag in zip(labels, tags, strict=True)
        ]
    return labels
