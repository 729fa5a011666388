"""A graph as the runner knows it: how to build it, and the options that it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from agentbench.core.errors import InputError
from agentbench.core.frozen import Frozen
from agentbench.core.registry import GRAPHS, load, load_own

Builder = StateGraph[Any, Any, Any, Any]
Runnable = Pregel[Any, Any, Any, Any]


@dataclass(frozen=True)
class Workflow:
    """`most_calls` bounds its model calls, given its options, for `--dry-run`.

    `calls_tools` asks for the model's abilities to be probed. `digest` is the hash of a user's file.
    """

    description: str
    build: Callable[[Any], Builder | Runnable]
    options: type[Frozen] = Frozen
    most_calls: Callable[[Any], int | None] = lambda options: None
    calls_tools: bool = False
    digest: str | None = None

    def compiled(self, options: dict[str, Any]) -> Runnable:
        graph = self.build(self.options.model_validate(options))
        return graph.compile() if isinstance(graph, StateGraph) else graph


def find_workflow(name: str) -> Workflow:
    if name in GRAPHS:
        built_in: Workflow = load(GRAPHS[name])
        return built_in
    graph, digest = load_own("graph", name, GRAPHS)
    try:
        if callable(graph) and not isinstance(graph, Pregel):
            graph = graph()
        if isinstance(graph, StateGraph):
            graph = graph.compile()
    except Exception as error:  # the user's own code
        raise InputError(f"{name}: building it raised {type(error).__name__}: {error}") from None
    if not isinstance(graph, Pregel):
        raise InputError(f"{name} is a {type(graph).__name__}, not a LangGraph graph or a function that makes one")
    return Workflow("Your own graph.", lambda options: graph, calls_tools=True, digest=digest)


def edges_of(graph: Runnable) -> list[tuple[str, str]]:
    """For the viewer, with subgraphs opened. A graph whose routes cannot be listed has none."""
    try:
        edges = graph.get_graph(xray=True).edges
    except Exception:  # drawing runs parts of a user's graph
        return []
    return [(edge.source, edge.target) for edge in edges]
