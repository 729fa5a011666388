"""The six steps as one text: how it is asked for, written from findings, and read back."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from agentbench.agents.evidence import SIGN_NAMES, cdr_text, cup_is_enlarged, quality_text, signs_text, status_text
from agentbench.agents.findings import Findings
from agentbench.core.reader import CLAUSE_END, DOUBT, without_reasoning
from agentbench.tools.glaucoma.geometry import ISNT

TITLES = ("Image quality", "CDR", "ISNT", "Signs", "Summary", "Diagnosis")
REPORT_TOKENS = 320
# A ratio is quoted to two decimals.
QUOTING_TOLERANCE = 0.0051

HEADING = re.compile(
    r"(?:^|(?<=\. ))[ #-]{0,8}(?:step ?([1-6])\b[ .:)-]{0,4}(?:[a-z][a-z -]{0,40}:)?|([1-6])[.)] [a-z][a-z -]{0,40}:)",
    re.IGNORECASE | re.MULTILINE,
)
# An echo of the form lists its alternatives, and states nothing.
STATED = r"\b(?! ?(?:/|or\b|\|))"
LINK = r"[ :=(]{1,4}(?:(?:is|of|are) )?"
HEDGE = re.compile(r"\b(?:absent|none|negative|normal|may|might|could|possibl\w+|such as|include)\b")
ALL_CLEAR = re.compile(r"^no (?:assessed|abnormal) finding")
SIGN_PATTERNS = {
    sign: re.escape(name.lower()).replace(r"\-", "[ -]").replace("haem", "ha?em") + "s?"
    for sign, name in SIGN_NAMES.items()
}


def request_report(withheld: Collection[str] = ()) -> str:
    rim = {
        "isnt_order": "order <the letters I, S, N, T, thickest rim first, joined by '>'>",
        "rim_status": ", ".join(f"{name} <thinning>" for name in ISNT) + " (normal/mild/severe)",
    }
    signs = ", ".join(f"{name} <state>" for name in SIGN_NAMES.values()) + " (absent/present/uncertain)"
    forms = (
        "gradable/ungradable, left/right eye",
        "" if "cdr" in withheld else "vertical <ratio>, horizontal <ratio>",
        "; ".join(form for name, form in rim.items() if name not in withheld),
        "" if "signs" in withheld else signs,
        "<one or two sentences>",
        "glaucoma/no glaucoma",
    )
    lines = [
        f"Step {number} {title}: {form}" if form else f"Step {number}: not assessed"
        for number, (title, form) in enumerate(zip(TITLES, forms, strict=True), 1)
    ]
    return "Does this eye have glaucoma? Examine it and fill in this form.\n" + "\n".join(lines)


def write_report(found: Findings) -> str:
    rim = "; ".join(filter(None, [found.isnt_order and f"order {found.isnt_order}", status_text(found)]))
    diagnosis = {True: "glaucoma", False: "no glaucoma", None: ""}[found.glaucoma]
    texts = (quality_text(found), cdr_text(found), rim, signs_text(found), found.summary, diagnosis)
    return "\n".join(
        f"Step {number} {title}: {text or 'not assessed'}"
        for number, (title, text) in enumerate(zip(TITLES, texts, strict=True), 1)
    )


def split_steps(report: str) -> dict[int, str]:
    """The text under each numbered step. A step that is written twice keeps its first text."""
    text = without_reasoning(report).replace("*", "")
    marks, steps = list(HEADING.finditer(text)), dict[int, str]()
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=False):
        steps.setdefault(int(mark[1] or mark[2]), text[mark.end() : end].strip())
    return steps


def read_diagnosis(text: str) -> bool | None:
    sentence = re.split(r"\.\s|\n|;|\bbecause\b", text.strip().lower()[:400])[0]
    if re.search(r"/|\bor\b|suspect|possibl|uncertain|unclear|cannot|can't|unable|\bmay\b|might|\?", sentence):
        return None
    if word := re.match(r"(yes|no)\b ?(?:$|[.,!])", sentence):
        return word[1] == "yes"
    if re.search(r"(\b(no|not|non|without|negative)|n't)\b.{0,30}glaucom", sentence):
        return False
    if re.search(r"glaucom\w*.{0,12}\b(absent|unlikely|not|no|negative|ruled out)\b", sentence):
        return False
    if "glaucom" in sentence:
        return True
    return False if re.match(r"(normal|healthy)\b", sentence) else None


def read_report(report: str) -> Findings:
    """What a model's text states, as its opinion. What it does not state stays unassessed."""
    steps, text = split_steps(report), without_reasoning(report).replace("*", "").lower()
    last = steps.get(6) or (text.rpartition("diagnosis:")[2] if "diagnosis:" in text else None)

    def first(pattern: str, where: str = text) -> Any:
        return (match := re.search(pattern, where)) and match[1]

    def ratio(axis: str) -> float | None:
        value = first(rf"{axis}(?: (?:cdr|cup.to.disc ratio))?{LINK}(0?\.\d+|1\.0+|0)(?![\d%]|\.\d)")
        return None if value is None else float(value)

    order = re.sub(r"\W", "", first(r"\b([isnt](?: ?[>≥] ?[isnt]){3})\b") or "").upper()
    quality = first(rf"(?<!/)\b((?:un|not )?gradable){STATED}", steps.get(1, "").lower())
    status = {name: first(rf"{name}(?: rim)?{LINK}(normal|mild|severe){STATED}") for name in ISNT}
    signs = {sign: first(rf"{name}{LINK}(absent|present|uncertain){STATED}") for sign, name in SIGN_PATTERNS.items()}
    return Findings.by(
        "model's opinion",
        report=report,
        gradable=quality and quality == "gradable",
        eye=first(r"(?<!/)(?<!or )\b(left|right) eye", steps.get(1, "").lower()),
        vertical_cdr=ratio("vertical"),
        horizontal_cdr=ratio("horizontal"),
        isnt_order=">".join(order) if len(set(order)) == len(ISNT) else None,
        rim_status={name: state for name, state in status.items() if state},
        signs={sign: state for sign, state in signs.items() if state},
        summary=steps.get(5) or None,
        glaucoma_by_model=read_diagnosis(last or ("" if steps else text)),
    )


def is_well_formed(report: str) -> bool:
    steps = split_steps(report)
    return list(steps) == [1, 2, 3, 4, 5, 6] and all(steps.values()) and read_diagnosis(steps[6]) is not None


def agrees_with(text: str, found: Findings) -> bool | None:
    """Whether every number and finding that a text quotes is as measured. None if it quotes none."""
    said, checks = read_report(text), []
    measured = partial(_measured, found)
    for name in ("vertical_cdr", "horizontal_cdr"):
        if measured(name) and (quoted := getattr(said, name)) is not None:
            checks.append(abs(quoted - getattr(found, name)) <= QUOTING_TOLERANCE)
    if measured("isnt_order") and said.isnt_order:
        checks.append(said.isnt_order == found.isnt_order)
    if measured("rim_status") and (levels := found.rim_status):
        checks += [state == levels[name] for name, state in (said.rim_status or {}).items() if name in levels]
    checks += [state == (found.signs or {})[sign] for sign, state in (said.signs or {}).items() if measured(sign)]
    if (chance := re.search(r"probability[a-z :]{1,24}(0?\.\d+|1\.0+)", text.lower())) and (
        found.glaucoma_probability is not None
    ):
        checks.append(abs(float(chance[1]) - found.glaucoma_probability) <= QUOTING_TOLERANCE)
    checks += _claims_in(said.summary or text, found)
    return all(checks) if checks else None


def _claims_in(prose: str, found: Findings) -> Iterator[bool]:
    """Whether each abnormality that prose affirms, or its all-clear, is as measured. A denial is passed over."""
    truths = {
        rf"thin(?:ned)? {name} (?:neuroretinal )?rim|{name} (?:rim )?thinning": ("rim_status", state != "normal")
        for name, state in (found.rim_status or {}).items()
    }
    truths |= {SIGN_PATTERNS[sign]: (sign, state != "absent") for sign, state in (found.signs or {}).items()}
    if (enlarged := cup_is_enlarged(found)) is not None:
        truths[r"(?:enlarged|large) (?:optic )?cup"] = "vertical_cdr", enlarged
    if found.isnt_violations is not None:
        truths["broken isnt|isnt rule is (?:broken|violated)"] = "isnt_violations", bool(found.isnt_violations)
    measured = {claim: true for claim, (name, true) in truths.items() if _measured(found, name)}
    for clause in CLAUSE_END.split(prose.lower()):
        if measured and ALL_CLEAR.search(clause):
            yield not any(measured.values())
        elif not (DOUBT.search(clause) or HEDGE.search(clause)):
            yield from (true for claim, true in measured.items() if re.search(claim, clause))


def _measured(found: Findings, name: str) -> bool:
    return found.sources.get(name, "model's opinion") != "model's opinion"
