"""`agentbench view`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from agentbench.cli.console import say
from agentbench.cli.stored_runs import Anonymise, RunFolders, opened_runs


def view(
    runs: RunFolders,
    port: Annotated[int, Option(min=0, max=65535, help="Default: any free one.")] = 0,
    anonymise: Anonymise = False,
    review: Annotated[bool, Option("--review", help="Let readers mark each step right, wrong or unsure.")] = False,
    blind: Annotated[bool, Option("--blind", help="Review without the arm, the label or the file's name.")] = False,
) -> None:
    """Serve runs to a browser on this machine. They may still be going.

    \b
    Examples:
      agentbench view runs/first --port 8765
      agentbench view runs/first --review --blind
    """
    from agentbench.report.viewer.blind import BlindResources
    from agentbench.report.viewer.resources import Resources
    from agentbench.report.viewer.server import Viewer

    with opened_runs(runs, anonymise) as opened:
        resources = BlindResources(Resources(opened)) if blind else Resources(opened)
        with Viewer(resources, port, review=review or blind) as viewer, suppress(KeyboardInterrupt):
            print(viewer.url, flush=True)
            say("Open that address in a browser. Ctrl-C stops the viewer.")
            viewer.serve_forever()
