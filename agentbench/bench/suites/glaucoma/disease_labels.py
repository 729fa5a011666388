"""Disease labels in a manifest's `findings` and `dr_grade` columns."""

import re

from agentbench.bench.items import Reference
from agentbench.bench.suites.glaucoma.remarks import Remarks, read_remarks
from agentbench.core.errors import InputError
from agentbench.tools.retina.diseases import DISEASES, GRADES, RETINOPATHY, diseases_named
from agentbench.tools.trained.classifier import ANY_DISEASE


def _named(clauses: list[str]) -> set[str]:
    return {name for clause in clauses for name in diseases_named(clause)}


def remarks_on(reference: Reference) -> Remarks:
    return read_remarks(reference.columns.get("findings", ""))


def findings_of(reference: Reference) -> list[str]:
    """What the eye has for certain, or else "normal" if it is called so."""
    remarks = remarks_on(reference)
    return remarks.present or (["normal"] if remarks.is_only_normal else [])


def glaucoma_in(remarks: Remarks) -> bool | None:
    """Only where glaucoma is named or denied outright, or the eye is called normal, as in ODIR."""
    if "glaucoma" in _named(remarks.present):
        return True
    if "glaucoma" in _named(remarks.absent) - _named(remarks.doubted):
        return False
    return False if remarks.is_only_normal else None


def retinopathy_grade(reference: Reference) -> int | None:
    if (text := reference.columns.get("dr_grade")) is None:
        return None
    if not re.fullmatch(r"[0-4]([.,]0+)?", text):
        raise InputError(f"{reference.image}: dr_grade is {text!r}; use 0 to {len(GRADES) - 1}")
    return int(text[0])


def disease_labels(reference: Reference) -> dict[str, bool]:
    """Only what is known: a suspected disease is neither present nor absent.

    Findings that list what the eye has are taken to list all of it. Findings that only deny tell nothing more.
    """
    remarks = remarks_on(reference)
    present, doubted = _named(remarks.present), _named(remarks.doubted)
    is_whole = remarks.is_understood and (
        remarks.present or remarks.is_normal or (remarks.doubted and not remarks.absent)
    )
    absent = (DISEASES.keys() if is_whole else _named(remarks.absent)) - doubted
    labels = {name: name in present for name in DISEASES if name in present or name in absent}
    if remarks.present or remarks.is_only_normal:
        labels[ANY_DISEASE] = bool(remarks.present)
    if (grade := retinopathy_grade(reference)) is not None:
        labels[RETINOPATHY] = grade > 0
        if grade > 0 or not remarks.doubted:
            labels[ANY_DISEASE] = grade > 0 or labels.get(ANY_DISEASE, False)
    return labels
