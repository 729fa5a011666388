"""Disease labels in a manifest's `findings` and `dr_grade` columns."""

import re

from agentbench.bench.items import Reference
from agentbench.core.errors import InputError
from agentbench.tools.retina.diseases import ANY_DISEASE, DISEASES, GRADES, RETINOPATHY, diseases_named

NORMAL = re.compile(r"normal( fundus)?|healthy|none")
# Remarks on the photograph, which say nothing of the eye.
ABOUT_THE_IMAGE = re.compile(r"lens dust|image quality|image offset|no fundus|photographically|anterior segment")


def findings_of(reference: Reference) -> list[str]:
    words = (word.strip() for word in re.split(r"[,;\uff0c]", reference.columns.get("findings", "").lower()))
    return [word for word in words if word and not ABOUT_THE_IMAGE.search(word)]


def retinopathy_grade(reference: Reference) -> int | None:
    if (text := reference.columns.get("dr_grade")) is None:
        return None
    if not re.fullmatch(r"[0-4]([.,]0+)?", text):
        raise InputError(f"{reference.image}: dr_grade is {text!r}; use 0 to {len(GRADES) - 1}")
    return int(text[0])


def disease_labels(reference: Reference) -> dict[str, bool]:
    """Only what is known: a suspected disease is neither present nor absent."""
    labels: dict[str, bool] = {}
    if findings := findings_of(reference):
        sure = [word for word in findings if not word.startswith(("suspect", "possible"))]
        named, doubted = diseases_named(", ".join(sure)), diseases_named(", ".join(findings))
        labels = {name: name in named for name in DISEASES if name in named or name not in doubted}
        if sure:
            labels[ANY_DISEASE] = not all(map(NORMAL.fullmatch, sure))
    if (grade := retinopathy_grade(reference)) is not None:
        labels[RETINOPATHY] = grade > 0
        labels[ANY_DISEASE] = grade > 0 or labels.get(ANY_DISEASE, False)
    return labels
