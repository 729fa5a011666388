"""Stored runs made from rows, with no graph and no model."""

from dataclasses import replace
from pathlib import Path

from agentbench.bench.items import Item
from agentbench.bench.store.reader import StoredRun
from agentbench.bench.store.schema import Arm, Data, RunInfo
from agentbench.bench.store.writer import Record, open_store, provenance
from agentbench.core.files import json_digest


def answering(row, **fields):
    """The row with other fields in its answer."""
    return with_result(row, answer=row.answer.model_copy(update=fields))


def with_result(row, **fields):
    return replace(row, result=row.result.model_copy(update=fields), values={})


def arm(label, **fields):
    return Arm(**{"label": label, "graph": label, "model": "openai:m", **fields})


def store(folder, arms, kind="glaucoma", name="s", metrics=(), **fields):
    """`arms` pairs an arm, or its label, with its rows. The first arm's rows are the cases."""
    arms = list(arms.items() if isinstance(arms, dict) else arms)
    items = [Item(row.id, Path(), row.question, row.reference) for row in arms[0][1]]
    numbers = {item.id: number for number, item in enumerate(items)}
    digest = json_digest([item.reference.model_dump(mode="json") for item in items])
    described = [arm(one) if isinstance(one, str) else one for one, _ in arms]
    info = RunInfo(
        **provenance(),
        data=Data(name=name, kind=kind, digest=digest, cases=len(items), metrics=metrics),
        arms=[one.model_copy(update={"cases": len(items)}) for one in described],
        **fields,
    )
    with open_store(Path(folder), info, items) as writer:
        for index, (_, rows) in enumerate(arms):
            writer.commit(*(Record(numbers[row.id], index, row.result) for row in rows))
    return StoredRun(Path(folder))
