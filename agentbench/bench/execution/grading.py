"""Adds to a result the grade and the metrics that its benchmark, or the user's scorer, gives it."""

import math

from agentbench.bench.execution.executor import Assignment
from agentbench.bench.store.reader import Row
from agentbench.bench.store.schema import Grade, Result
from agentbench.bench.suites.benchmark import Benchmark
from agentbench.bench.suites.own_scorer import grade_with
from agentbench.core.errors import InputError, Outage


class Grader:
    def __init__(self, benchmark: Benchmark, scorer: str | None) -> None:
        self._benchmark = benchmark
        self._grade = grade_with(scorer, benchmark.grade)

    def graded(self, assignment: Assignment, result: Result) -> Result:
        """A fault in the grading is none of the arm's, so it stops the run and is never stored."""
        if result.answer.status == "error":
            return result
        item = assignment.item
        row = Row(
            assignment.number, item.id, result.question or item.question, result.reference or item.reference, result
        )
        try:
            grade = self._grade(row)
            values = {metric.name: measure(row) for metric, measure in self._benchmark.metrics.items()}
            metrics = {name: float(value) for name, value in values.items() if value is not None}
        except InputError:
            raise
        except Exception as error:  # the user's own code
            raise Outage(f"grading {item.id} raised {type(error).__name__}: {error}", fatal=True) from None
        if not isinstance(grade, Grade | None):
            raise InputError(f"{self._benchmark.name}: grade must give an agentbench.Grade or None, not {grade!r}")
        if grade is None and not metrics:
            return result
        known = {name: value for name, value in metrics.items() if math.isfinite(value)}
        return result.model_copy(update={"grade": grade, "metrics": known or None})
