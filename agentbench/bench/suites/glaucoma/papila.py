"""PAPILA, by its documented layout: both eyes of each patient, two experts' contours, and two workbooks."""

import re
from pathlib import Path

from agentbench.bench.items import Dataset, Masks, Reference, glaucoma_item
from agentbench.bench.suites.tables.row import as_text
from agentbench.bench.suites.tables.workbook import sheets
from agentbench.core.errors import InputError

NAME = "PAPILA"
PHOTOGRAPH = re.compile(r"RET(\d+)(OD|OS)\.jpe?g", re.IGNORECASE)
DIAGNOSES = {"0": False, "1": True, "2": None}


def is_photograph(path: Path) -> bool:
    return bool(PHOTOGRAPH.fullmatch(path.name))


def load_papila(root: Path, files: list[Path]) -> Dataset:
    by_name = {path.name.lower(): path for path in files}
    diagnoses = {side: _diagnoses(by_name.get(f"patient_data_{side}.xlsx")) for side in ("od", "os")}
    items, suspects = [], 0
    # The copies under ImagesWithContours have the experts' lines drawn on them.
    for path in (path for path in files if is_photograph(path) and "contours" not in path.parent.name.lower()):
        stem = path.stem.lower()
        patient, side = int(stem[3:-2]), stem[-2:]
        if diagnoses[side].get(patient, False) is None:
            suspects += 1
            continue
        reference = Reference(
            image=path.relative_to(root).as_posix(),
            source=NAME,
            patient=f"{patient:03}",
            eye="right" if side == "od" else "left",
            glaucoma=diagnoses[side].get(patient),
        )
        disc, cup = (
            tuple(file for expert in (1, 2) if (file := by_name.get(f"{stem}_{part}_exp{expert}.txt")))
            for part in ("disc", "cup")
        )
        items.append(glaucoma_item(path, reference, Masks(contours=(disc, cup)) if disc else None))
    notes = [f"{NAME}: {suspects} suspect eyes are left out, as in the glaucoma paper."] if suspects else []
    return Dataset(NAME, "glaucoma", items, notes)


def _diagnoses(path: Path | None) -> dict[int, bool | None]:
    """The headers span several rows, so the columns are found by what they hold."""
    lines = [(n, list(map(as_text, cells))) for n, cells in sheets(path)[0].rows.items()] if path else []
    headed = (
        index for _, cells in lines[:5] for index, cell in enumerate(cells) if cell.strip().lower() == "diagnosis"
    )
    if (column := next(headed, None)) is None and path:
        raise InputError(f"{path}: no column named Diagnosis")
    found = {}
    for number, cells in lines:
        if column and (patient := re.fullmatch(r"#?(\d+)", cells[0].strip())):
            if (text := "".join(cells[column : column + 1]).strip()) not in DIAGNOSES:
                raise InputError(f"{path}, row {number}: Diagnosis is {text!r}; expected 0, 1 or 2")
            found[int(patient[1])] = DIAGNOSES[text]
    return found
