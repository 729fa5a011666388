"""Sums up a data set for run.json, with a digest that tells whether a later run has the same data."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agentbench.bench.items import Dataset, Item
from agentbench.bench.store.schema import Data

# Reading every file whole takes minutes, so this much of its middle stands for it.
SAMPLE_BYTES = 8192


def describe(dataset: Dataset) -> Data:
    digest = data_digest(dataset.items)
    return Data(
        name=dataset.name, kind=dataset.kind, digest=digest, cases=len(dataset.items), notes=tuple(dataset.notes)
    )


def data_digest(items: Iterable[Item]) -> str:
    """Covers every question and label, and a sample of each file."""
    digest = hashlib.sha256()
    files: dict[Path, None] = {}
    for item in items:
        digest.update(repr((item.id, item.question, item.described)).encode(errors="replace"))
        digest.update(item.reference.model_dump_json(exclude_defaults=True).encode())
        if item.images or item.clinical:
            digest.update(repr((list(item.images), dict(item.clinical))).encode(errors="replace"))
        files.update(dict.fromkeys(item.files))
    for path in files:
        with suppress(OSError), path.open("rb") as stream:
            size = stream.seek(0, 2)
            stream.seek(max(0, size // 2 - SAMPLE_BYTES // 2))
            digest.update(f"{size}".encode() + stream.read(SAMPLE_BYTES))
    return digest.hexdigest()[:32]
