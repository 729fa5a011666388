"""Stored runs made from rows, with no graph and no model."""

from dataclasses import replace
from pathlib import Path

from agentbench.bench.items import Item
from agentbench.bench.store.schema import Arm
from agentbench.core.files import json_digest
from tests.support.written import write_run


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
    results = [{row.id: (row.result, []) for row in rows} for _, rows in arms]
    data = {"digest": json_digest([item.reference.model_dump(mode="json") for item in items]), "metrics": metrics}
    described = [arm(one) if isinstance(one, str) else one for one, _ in arms]
    return write_run(
        folder, items, described, lambda at, place: results[place].get(items[at].id), kind, name, data, **fields
    )
