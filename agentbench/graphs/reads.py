"""Notes which parts of the state each node reads, for the trace."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from copy import copy
from functools import partial
from typing import Any

from langgraph.pregel import Pregel

from agentbench.agents.findings import Findings
from agentbench.graphs.workflow import Runnable

# The running case's record: for each node, the names that it read on each pass not yet traced.
Passes = defaultdict[str, deque[set[str]]]
PASSES: ContextVar[Passes] = ContextVar("passes")
BOOKKEEPING = ("sources", "not_assessed")


def names_in(state: Any) -> list[str]:
    """The keys of a state or an update, with each finding by its own name."""
    names: list[str] = []
    for key, value in dict.items(state) if isinstance(state, dict) else ():
        if key != "findings" or not isinstance(value, Findings | Mapping):
            names.append(str(key))
            continue
        values = vars(value) if isinstance(value, Findings) else value
        names += [
            str(name) for name, given in values.items() if given is not None and name not in (*BOOKKEEPING, "extra")
        ]
        names += [f"extra.{name}" for name in values.get("extra") or ()]
    return names


class WatchedFindings(Findings):
    _read: set[str]

    def __getattribute__(self, name: str) -> Any:
        if name == "extra":
            self._read.update(f"extra.{key}" for key in vars(self)["extra"])
        elif name in FINDINGS:
            self._read.add(name)
        elif name in ("model_dump", "model_dump_json"):
            self._read.update(names_in({"findings": self}))
        return super().__getattribute__(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Findings) and vars(self) == vars(other)


FINDINGS = frozenset(Findings.model_fields)


class WatchedState(dict[str, Any]):
    def __init__(self, values: Mapping[str, Any], read: set[str] | None = None) -> None:
        super().__init__(values)
        self._read = set() if read is None else read

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if type(value) is not Findings:
            self._read.update(names_in({key: value}))
            return value
        watched = WatchedFindings.model_construct(value.model_fields_set, **vars(value))
        watched._read = self._read
        return watched

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        """With this defined, dict(state) and {**state} go through __getitem__."""
        return super().__iter__()

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()


def watched(graph: Runnable) -> Runnable:
    """A copy whose nodes get a state that notes their reads. A node whose state is no dict is left as it is."""
    nodes = {}
    for name, node in graph.nodes.items():
        if isinstance(node.bound, Pregel):
            inner = watched(node.bound)
            nodes[name] = node.copy({"bound": inner, "subgraphs": [inner]})
        elif node.mapper is None and isinstance(node.channels, list):
            nodes[name] = node.copy({"mapper": partial(_watch, name)})
        else:
            nodes[name] = node
    copied = copy(graph)
    copied.nodes = nodes
    return copied


def _watch(step: str, values: dict[str, Any]) -> WatchedState:
    read: set[str] = set()
    PASSES.get()[step].append(read)
    return WatchedState(values, read)
