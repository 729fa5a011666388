"""What a question is about, told from its options first and its words second. No task id is known here."""

import re
from typing import Literal

from agentbench.core.case import Question
from agentbench.tools.retina.diseases import AMD, RETINOPATHY, diseases_named
from agentbench.tools.retina.lesions import Lesion

Topic = Literal["modality", "anatomy", "lesions", "grade", "diseases", "glaucoma", "other"]

LESION_WORDS: dict[Lesion, str] = {
    "microaneurysm": r"micro.?aneurysm",
    "haemorrhage": r"ha?emorrhag|bleed",
    "hard_exudate": r"hard.exudat|lipid (exudat|deposit)",
    "soft_exudate": r"soft.exudat|cotton.wool",
}
# Kinds of haemorrhage that the lesion network was not taught to tell apart.
RARE_HAEMORRHAGE = r"(vitreous|pre.?retinal|sub.?retinal|sub.?hyaloid|dis[ck]|splinter).(ha?emorrhag|bleed)"
MODALITY_WORDS = r"photograph|tomograph|\boct\b|angiogra|fundus image|retinal image|x.ray|ultrasound|natural image"
SIDE_WORDS = {"left": r"\bleft|\bos\b", "right": r"\bright|\bod\b"}
DISEASED = r"abnormal|disease|illness|patholog|disorder|anomal|unhealthy|wrong|problem|condition"
HEALTHY = r"\b(normal|healthy|unremarkable)\b"
NOTHING = r"^(no\b(?! more)|not (observed|seen|present|visible|found)|none\b|absent|normal|healthy)"
GRADE_WORDS = (NOTHING, r"\bmild", r"moderate", r"severe", r"(?<!non)(?<!non.)proliferative|\bpdr\b")


def says(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text.strip().lower()))


def is_yes_or_no(question: Question) -> bool:
    return sorted(option.strip(" .").lower() for option in question.options) == ["no", "yes"]


def lesion_in(text: str) -> Lesion | None:
    named = [lesion for lesion, pattern in LESION_WORDS.items() if says(pattern, text)]
    return named[0] if len(named) == 1 and not says(RARE_HAEMORRHAGE, text) else None


def grade_in(option: str) -> int | None:
    if number := re.fullmatch(r"(?:grade|stage|level)? ?([0-4])", option.strip().lower()):
        return int(number[1])
    return next((grade for grade, pattern in enumerate(GRADE_WORDS) if says(pattern, option)), None)


def topic_of(question: Question) -> Topic:
    options, named = question.options, diseases_named(question.text)

    def count(pattern: str) -> int:
        return sum(says(pattern, option) for option in options)

    if count(MODALITY_WORDS):
        return "modality"
    if len(options) == 2 and not is_yes_or_no(question):
        sides = all(count(pattern) == 1 for pattern in SIDE_WORDS.values())
        if sides or (count(r"fovea|macula\b") == 1 and count(r"\bdis[ck]\b|nerve head") == 1):
            return "anatomy"
    if is_yes_or_no(question):
        if named == ["glaucoma"]:
            return "glaucoma"
        if lesion_in(question.text):
            return "lesions"
        general = says(f"{DISEASED}|{HEALTHY}", question.text) and not _names_a_part(question.text)
        return "diseases" if named or general else "other"
    if lesion_in(question.text):
        return "lesions"
    grades = {grade_in(option) for option in options} - {None}
    if len(grades) >= 3 and RETINOPATHY in diseases_named(" ".join([question.text, *options])):
        return "grade"
    return "diseases" if AMD in named or any(map(diseases_named, options)) or count(NOTHING) else "other"


def _names_a_part(text: str) -> bool:
    """Whether vessels or the disc are abnormal is not whether the eye is."""
    return says(r"vessel|vascul|\bdis[ck]\b|macula|fovea|cup\b|rim\b|lens\b|arter|vein|pigment", text)
