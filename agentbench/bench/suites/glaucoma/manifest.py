"""A user's table of images and labels."""

import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path

from agentbench.bench.items import Dataset, Item, Masks, Reference, glaucoma_item
from agentbench.bench.suites.table import TableRow, read_table
from agentbench.core.case import Eye
from agentbench.core.errors import InputError
from agentbench.core.image import IMAGE_SUFFIXES
from agentbench.tools.glaucoma.geometry import ISNT, rim_order

# The short names are the columns of the glaucoma paper's own manifests.
SIGN_COLUMNS = {
    "notching": "lbl_notch",
    "rnfl_defect": "lbl_rnfl",
    "bayoneting": "lbl_bayo",
    "peripapillary_atrophy": "lbl_ppa",
    "beta_zone_atrophy": "lbl_beta",
    "disc_haemorrhage": "disc_hemorrhage",
}
LESIONS = ("microaneurysm", "haemorrhage", "hard_exudate", "soft_exudate")
ALIASES = {
    "label": "glaucoma",
    "cdr_v": "vertical_cdr",
    "cdr_h": "horizontal_cdr",
    "patient_id": "patient",
    **{f"rim_{name[0]}": f"rim_{name}" for name in ISNT},
    **{f"abn_{name[0]}": f"status_{name}" for name in ISNT},
    **{alias: name for name, alias in SIGN_COLUMNS.items()},
}
MASK_COLUMNS = ("mask", "disc_mask", "cup_mask", *(f"{lesion}_mask" for lesion in LESIONS))
KNOWN = {"image", "eye", "split", "source", "isnt_order", *MASK_COLUMNS, *ALIASES.values()}

DIAGNOSES = {
    **dict.fromkeys(("1", "yes", "y", "true", "glaucoma"), True),
    **dict.fromkeys(("0", "no", "n", "false", "normal", "healthy"), False),
}
EYES: dict[str, Eye] = {"right": "right", "r": "right", "od": "right", "left": "left", "l": "left", "os": "left"}
RIM_STATUSES = {"0": "normal", "1": "mild", "2": "severe", "normal": "normal", "mild": "mild", "severe": "severe"}
SIGN_STATES = {
    **dict.fromkeys(("0", "absent", "no", "false"), "absent"),
    **dict.fromkeys(("1", "present", "yes", "true"), "present"),
    **dict.fromkeys(("2", "uncertain"), "uncertain"),
}


def load_manifest(path: Path) -> Dataset:
    rows = read_table(path, "image", lambda name: ALIASES.get(name, name))
    if not rows:
        raise InputError(f"{path}: the manifest has no rows")
    name = path.resolve().parent.name if path.stem.lower() == "manifest" else path.stem
    seen: dict[Path, tuple[TableRow, Item]] = {}
    for row in rows:
        item = _item(row, name)
        first, earlier = seen.setdefault(item.path.resolve(), (row, item))
        if (earlier.reference.model_dump(exclude={"image"}), earlier.masks) != (
            item.reference.model_dump(exclude={"image"}),
            item.masks,
        ):
            raise row.error(f"{item.id} is also in row {first.number}, with other values")
    notes = [
        f"{path.name}: the column {column!r} is not read as a label; did you mean {near[0]!r}?"
        for column in sorted({column for row in rows for column in row.cells} - KNOWN)
        if (near := get_close_matches(column, KNOWN, n=1, cutoff=0.82))
    ]
    return Dataset(name, "glaucoma", [item for _, item in seen.values()], notes)


def _item(row: TableRow, source: str) -> Item:
    if (path := _file(row, "image")) is None:
        raise row.error("the image cell is empty")
    widths = {name: width for name in ISNT if (width := row.fraction(f"rim_{name}")) is not None}
    reference = Reference(
        image=row.cells["image"].replace("\\", "/"),
        source=row.cells.get("source", source),
        patient=row.cells.get("patient"),
        split=row.cells.get("split", "").lower() or None,
        eye=row.choice("eye", EYES),
        glaucoma=_diagnosis(row),
        vertical_cdr=row.fraction("vertical_cdr"),
        horizontal_cdr=row.fraction("horizontal_cdr"),
        isnt_order=_order(row) or rim_order(widths),
        rim_status={name: state for name in ISNT if (state := row.choice(f"status_{name}", RIM_STATUSES))},
        signs={name: state for name in SIGN_COLUMNS if (state := row.choice(name, SIGN_STATES))},
        columns={name: text for name, text in row.cells.items() if name not in KNOWN},
    )
    if not any(column in row.cells for column in MASK_COLUMNS):
        return glaucoma_item(path, reference)
    lesions = {
        lesion: None if row.cells[column].lower() == "none" else _file(row, column)
        for lesion in LESIONS
        if (column := f"{lesion}_mask") in row.cells
    }
    masks = Masks(_file(row, "mask"), _file(row, "disc_mask"), _file(row, "cup_mask"), lesions)
    return glaucoma_item(path, reference, masks)


def _diagnosis(row: TableRow) -> bool | None:
    """The glaucoma column, or else findings that name glaucoma outright or a normal eye, as ODIR's do."""
    if "glaucoma" in row.cells:
        return row.choice("glaucoma", DIAGNOSES)
    findings = {word.strip() for word in re.split(r"[,;\uff0c]", row.cells.get("findings", "").lower())}
    return True if "glaucoma" in findings else False if findings in ({"normal"}, {"normal fundus"}) else None


def _order(row: TableRow) -> str | None:
    if (text := row.cells.get("isnt_order")) is None:
        return None
    letters = re.sub(r"[\s>,]", "", text.upper())
    if sorted(letters) != sorted("ISNT"):
        raise row.error(f"isnt_order is {text!r}; give the four quadrants thickest first, such as I>S>N>T")
    return ">".join(letters)


def _file(row: TableRow, column: str) -> Path | None:
    if (text := row.cells.get(column)) is None:
        return None
    # macOS stores an accented letter as two characters, and most programs type it as one.
    spellings = dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)])
    paths = [row.path.parent / spelling.replace("\\", "/") for spelling in spellings]
    try:
        if exact := next(filter(Path.is_file, paths), None):
            return exact
        endings = [*IMAGE_SUFFIXES, *(suffix.upper() for suffix in IMAGE_SUFFIXES)]
        found = [file for path in paths for ending in endings if (file := Path(f"{path}{ending}")).is_file()]
    except OSError as error:
        raise row.error(f"{column} {text[:80]!r}: {error.strerror}") from None
    if not found:
        raise row.error(f"{column} {text!r} not found; paths are relative to the manifest")
    if not all(file.samefile(found[0]) for file in found):
        raise row.error(f"{column} {text!r} could be {' or '.join(file.name for file in found)}")
    return found[0]
