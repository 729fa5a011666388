"""What there is to choose from, and where FunBench's sources are to be had."""

from typing import Any, get_args

from agentbench.bench.controls.catalogue import CONTROLS
from agentbench.bench.suites.funbench.preparation import Prepared
from agentbench.bench.suites.funbench.sources import SOURCES
from agentbench.core.budget import BUDGETS
from agentbench.core.registry import DEFAULT_MODEL, GRAPHS, installed
from agentbench.graphs.workflow import find_workflow
from agentbench.report.table import Table
from agentbench.tools.catalogue import built_in_tools

MODELS = {
    "hf:ID_OR_FOLDER": f"A Hugging Face model in this process. The default is {DEFAULT_MODEL}.",
    "openai:NAME": "A model on any OpenAI-compatible server.",
    "vllm:ID": "Starts vllm serve on loopback, and stops it.",
    "none": "No model: the tools alone.",
}


def _option(name: str, field: Any) -> str:
    """The default comes first. Values that can be joined are joined by +."""
    choices = get_args(field.annotation)
    if ... in choices:
        return f"{name}={'+'.join(get_args(choices[0]))}"
    return f"{name}={'|'.join(choices) or str(field.default).lower()}"


def sources_table(prepared: Prepared) -> Table:
    rows = []
    for name in dict.fromkeys([*SOURCES, *prepared.wanted]):
        ready, wanted, source = prepared.ready[name], prepared.wanted[name], SOURCES.get(name)
        where = [source.terms, source.address] if source and ready < max(wanted, 1) else ["", ""]
        rows.append([name, f"{ready:,} of {wanted:,}" if wanted else "none asked for", *where])
    note = "Unpack each source, as downloaded, into a folder of that name. The annotations are CC BY-NC-SA 4.0."
    return Table(
        "FunBench's sources", ["Source", "Images ready", "Terms", "Where to get the rest"], rows, [note], labels=4
    )


def catalogue() -> list[Table]:
    def own(kind: str) -> dict[str, str]:
        return {name: f"Installed, from {place}." for name, place in installed(kind).items()}

    graphs = {}
    for name in GRAPHS:
        workflow = find_workflow(name)
        options = "".join(f"\n  --set {_option(*pair)}" for pair in workflow.options.model_fields.items())
        graphs[name] = workflow.description + options
    sections = {
        "Graph": graphs | own("graph"),
        "Model": MODELS,
        "Budget": {name: str(budget) for name, budget in BUDGETS.items()},
        "Control": {name + (f"={c.values[0]:g}" if c.values else ""): c.description for name, c in CONTROLS.items()},
        "Tool": {name: tool.description for name, tool in built_in_tools().items()} | own("tool"),
    }
    return [
        Table(f"{kind}s", [kind, "What it is"], list(map(list, rows.items())), labels=2)
        for kind, rows in sections.items()
    ]
