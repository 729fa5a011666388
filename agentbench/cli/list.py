"""`agentbench list`."""


def list_choices() -> None:
    """List the graphs, tools, budgets, controls and kinds of model."""
    from agentbench.report.catalogue import catalogue
    from agentbench.report.terminal import show_table

    for table in catalogue():
        show_table(table)
