"""`agentbench trace`."""

from typing import Annotated

from typer import Argument

from agentbench.cli.stored_runs import RunFolder, opened_runs


def trace(run: RunFolder, case: Annotated[str | None, Argument(help="A number, id or file name.")] = None) -> None:
    """Show each step of a case: inputs, prompt, reply, measurements, time and budget.

    \b
    Examples:
      agentbench trace runs/first
      agentbench trace runs/first drishtiGS_002
    """
    from agentbench.report.case_text import show_trace

    with opened_runs([run]) as (opened,):
        show_trace(opened, case)
