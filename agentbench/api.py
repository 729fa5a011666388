"""A run for Python users: its scores, and data frames of its cases and steps."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentbench.bench.statistics.arm_results import arm_results
from agentbench.bench.store.reader import StoredRun
from agentbench.core.trace import ModelCall, Note, ToolCall
from agentbench.report.case_text import by_step
from agentbench.report.exports import case_records, flat
from agentbench.report.score_tables import scores_json

if TYPE_CHECKING:
    import pandas

STEP_COLUMNS = ("arm", "case", "order", "step", "model_calls", "tool_calls", "input_tokens", "output_tokens", "seconds")
STEP_DETAILS = ("prompts", "replies", "tools", "results", "notes")


class Run:
    """A stored run, as `load_run` and `run` give it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._stored = StoredRun(folder)

    @cached_property
    def scores(self) -> dict[str, Any]:
        """What `agentbench score --json` prints."""
        return scores_json(arm_results([self._stored]))

    @cached_property
    def cases(self) -> "pandas.DataFrame":
        """A row for each case and arm, with the columns of the CSV export."""
        import pandas

        return pandas.DataFrame(map(flat, case_records(self._stored)))

    @cached_property
    def steps(self) -> "pandas.DataFrame":
        """A row for each pass through a node."""
        import pandas

        ids, rows = dict(self._stored.query("SELECT number, id FROM cases")), []
        for index, arm in enumerate(self._stored.info.arms):
            for number, trace in self._stored.traces(index):
                for order, (step, events) in enumerate(by_step(trace)):
                    calls = [event for event in events if isinstance(event, ModelCall)]
                    tools = [event for event in events if isinstance(event, ToolCall)]
                    tokens = (sum(call.input_tokens for call in calls), sum(call.output_tokens for call in calls))
                    seconds = sum(call.seconds for call in calls) + sum(call.seconds for call in tools)
                    details = (
                        [call.messages[-1].text for call in calls],
                        [call.reply for call in calls],
                        [call.tool for call in tools],
                        [call.result for call in tools],
                        [event.text for event in events if isinstance(event, Note)],
                    )
                    rows.append(
                        (arm.label, ids[number], order, step, len(calls), len(tools), *tokens, seconds, *details)
                    )
        return pandas.DataFrame(rows, columns=[*STEP_COLUMNS, *STEP_DETAILS])


def run(config: str | Path | None = None, **options: Any) -> Run:
    """What `agentbench run` does, with a config's keys as arguments. `scores` tells whether it is complete."""
    from agentbench.bench.execution.runner import Watcher, run_plan
    from agentbench.bench.experiment.config import make_experiment
    from agentbench.bench.experiment.plan import make_plan

    ending = run_plan(make_plan(make_experiment(Path(config) if config else None, **options)), Watcher())
    for reason in ending.stopped:
        warnings.warn(f"stopped early: {reason}", stacklevel=2)
    return Run(ending.folder)


def load_run(folder: str | Path) -> Run:
    """Open a run folder, finished or not. Raises InputError if it is missing, damaged or of a newer format."""
    return Run(Path(folder))
