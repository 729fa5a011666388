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
) -> None:
    """Serve runs to a browser on this machine. They may still be going.

    \b
    Example:
      agentbench view runs/first --port 8765
    """
    from agentbench.report.viewer.resources import Resources
    from agentbench.report.viewer.server import Viewer

    with opened_runs(runs, anonymise) as opened, Viewer(Resources(opened), port) as viewer:
        print(viewer.url, flush=True)
        say("Open that address in a browser. Ctrl-C stops the viewer.")
        with suppress(KeyboardInterrupt):
            viewer.serve_forever()
