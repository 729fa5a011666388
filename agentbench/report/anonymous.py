"""Temporary copies of runs in which file names and patients are opaque ids. Any export can then read those."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agentbench.bench.store.reader import DATABASE, INFO, StoredRun
from agentbench.core.image import IMAGE_SUFFIXES


class _Names:
    """One name has one id, in every run."""

    def __init__(self) -> None:
        self._given: dict[str, dict[str, str]] = {}

    def __call__(self, kind: str, name: str) -> str:
        given = self._given.setdefault(kind, {})
        return given.setdefault(name, f"{kind}-{len(given) + 1:05}")

    def reference(self, stated: dict[str, Any], own_name: str | None) -> dict[str, Any]:
        """A manifest's other columns may hold anything, so they are dropped."""
        hidden = {**stated, "image": self("image", stated["image"]), "columns": {}}
        if stated.get("patient"):
            hidden["patient"] = self("patient", f"{stated['source']}/{stated['patient']}")
        return hidden | ({"source": "data"} if stated["source"] == own_name else {})


@contextmanager
def anonymised(runs: Sequence[StoredRun]) -> Iterator[list[StoredRun]]:
    names = _Names()
    with TemporaryDirectory() as scratch:
        yield [_copy(run, Path(scratch) / f"run-{number}", names) for number, run in enumerate(runs, 1)]


def _copy(run: StoredRun, folder: Path, names: _Names) -> StoredRun:
    data = run.info.data
    # The data go by the name of the user's own file or folder, unless they are a known set.
    own_name = (
        None
        if data.kind == "funbench" or data.name in ("Drishti-GS", "REFUGE", "PAPILA", "IDRiD", "ODIR")
        else data.name
    )
    folder.mkdir()
    with closing(sqlite3.connect(folder / DATABASE)) as db:
        run.copy_to(db)
        for number, case, image, text in db.execute("SELECT number, id, image, reference FROM cases").fetchall():
            hidden = names.reference(json.loads(text), own_name)
            values = case.removesuffix(image) + hidden["image"], hidden["image"], json.dumps(hidden), number
            db.execute("UPDATE cases SET id = ?, image = ?, reference = ? WHERE number = ?", values)
        for place, text in db.execute("SELECT rowid, result FROM results").fetchall():
            if "reference" in (result := json.loads(text)):
                result["reference"] = names.reference(result["reference"], own_name)
            if result["answer"].get("status") == "bad_input":
                result["answer"]["reply"] = "an image or mask that cannot be read"
            db.execute("UPDATE results SET result = ? WHERE rowid = ?", (json.dumps(result), place))
        db.commit()
    notes = [
        note.partition(": ")[0] + "." if any(s in note.lower() for s in IMAGE_SUFFIXES) else note for note in data.notes
    ]
    data = data.model_copy(update={"name": "data", "notes": ()} if own_name else {"notes": tuple(notes)})
    (folder / INFO).write_text(run.info.model_copy(update={"data": data, "config": {}}).model_dump_json(), "utf-8")
    copy = StoredRun(folder)
    copy.images = run.images
    return copy
