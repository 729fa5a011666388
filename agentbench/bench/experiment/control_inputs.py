"""What two controls need from beyond their own case: the user's descriptions, and other patients' images."""

from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from agentbench.bench.items import Item
from agentbench.bench.suites.sampling import shuffled_place
from agentbench.bench.suites.selection import case_names
from agentbench.bench.suites.table import read_table
from agentbench.core.errors import InputError
from agentbench.core.words import counted

# The later ones stand in where the first does not decode.
OTHER_CANDIDATES = 8


def read_descriptions(controls: Sequence[str], items: Sequence[Item], notes: list[str]) -> dict[str, str]:
    """Maps each described image to its description, and adds a note on the rows that name no case."""
    tables = [Path(text.partition("=")[2].strip()) for text in controls if text.startswith("descriptions")]
    written: dict[str, str] = {}
    for row in (row for path in tables for row in read_table(path, "description")):
        if "image" not in row.cells:
            raise row.error("the image cell is empty")
        text = " ".join(row.cells.get("description", "").split())
        if written.setdefault((row.name("image") or "").replace("\\", "/"), text) != text:
            raise row.error(f"{row.cells['image']} is described twice, differently")
    if not written:
        return {}
    owners: dict[str, set[str]] = {}
    for item in items:
        for name in case_names(item.id, item.reference.image):
            owners.setdefault(name, set()).add(item.reference.image)
    for name in written:
        if len(owners.get(name, ())) > 1:
            raise InputError(f"{tables[0]}: {name} could be {' or '.join(sorted(owners[name])[:2])}")
    if stray := sorted(written.keys() - owners.keys()):
        notes.append(
            f"{counted(len(stray), 'description')} for images that are not among the cases, such as {stray[0]}."
        )
    return {image: text for name, text in written.items() if text for image in owners.get(name, ())}


def other_images(items: Sequence[Item], seed: int) -> dict[Path, tuple[Item, ...]]:
    """Maps each image to the next few cases of other patients, in a seeded ring."""
    by_image = {item.path: item for item in items}
    ring = sorted(by_image, key=lambda path: shuffled_place(seed, by_image[path].reference.image))
    patients = [by_image[path].reference.cluster for path in ring]
    if len(set(patients)) < 2:
        raise InputError("the control other_image needs the images of at least two patients")
    others = {}
    for index, path in enumerate(ring):
        onward = chain(range(index + 1, len(ring)), range(index))
        strangers = (by_image[ring[place]] for place in onward if patients[place] != patients[index])
        others[path] = tuple(islice(strangers, OTHER_CANDIDATES))
    return others
