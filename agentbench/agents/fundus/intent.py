"""What a question asks, where every word of it and of its options is understood. No task id is known here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agentbench.agents.fundus import options as read
from agentbench.agents.fundus import phrases
from agentbench.agents.fundus.vocabulary import ToolVocabulary
from agentbench.agents.fundus.wording import SUBJECT, asking_sentence, only, says
from agentbench.core.case import LETTERS, Question
from agentbench.tools.retina.diseases import AMD, RETINOPATHY, WET_AMD
from agentbench.tools.trained.classifier import ANY_DISEASE
from agentbench.tools.trained.words import plain, words_for

Shape = Literal["presence", "sectors", "quadrants", "amount", "grade", "kind of AMD", "which", "value", "unclear"]
# What an option of a "which" question means, if it names no finding.
HEALTHY, NONE, OTHER = "(healthy)", "(none of these)", "(another disease)"
AMD_SUBJECT, WET_SUBJECT = words_for(AMD)[0], words_for(WET_AMD)[0]


@dataclass(frozen=True)
class Intent:
    """`subjects` are the findings to consult, and `meanings` what each option stands for, by letter.

    A question whose shape is unclear goes to the model, with what the tools say of its subjects.
    `exact` is False where the question may mean something a little different from what the tools measure.
    """

    shape: Shape
    subjects: tuple[str, ...]
    meanings: Mapping[str, Any] = field(default_factory=dict)
    exact: bool = True


@dataclass(frozen=True)
class _Asked:
    """The asking sentence with its subject marked, and the options that could be answers, by letter."""

    sentence: str
    subject: str | None
    options: dict[str, str]
    vocabulary: ToolVocabulary

    def marked(self, option: str) -> str:
        """With the question's own subject marked, and no other."""
        text = plain(option)
        return self.vocabulary.marked(text) if self.vocabulary.named_in(text) == (self.subject,) else text

    def means_none(self, option: str) -> bool:
        return bool(read.NONE.fullmatch(self.marked(option)))


def understand(question: Question, vocabulary: ToolVocabulary) -> Intent:
    mentioned = vocabulary.named_in(" | ".join(map(plain, (question.text, *question.options))))
    sentence = asking_sentence(question.text)
    options = dict(zip(LETTERS, question.options, strict=False))
    options = {letter: text for letter, text in options.items() if not read.CANNOT_TELL.fullmatch(plain(text))}
    if sentence is not None and len(options) >= 2:
        subjects = vocabulary.named_in(sentence)
        asked = _Asked(vocabulary.marked(sentence), next(iter(subjects), None), options, vocabulary)
        if len(subjects) <= 1 and not says(phrases.IN_GENERAL, asked.sentence):
            for shape in (_presence, _grade, _kind_of_amd, _place, _amount, _which, _value):
                if intent := shape(asked):
                    return intent
    if not mentioned and says(f"{phrases.ANYTHING_WRONG}|{phrases.NOTHING_WRONG}|diagnos", plain(question.text)):
        return Intent("unclear", (ANY_DISEASE,))
    return Intent("unclear", mentioned or vocabulary.hinted_at(plain(question.text)))


def _presence(asked: _Asked) -> Intent | None:
    """Its meanings are True for the option that says that the finding is there."""
    sentence = asked.sentence.replace("can you make out", "do you see")
    negations = 0
    if asked.subject is None:
        if says(phrases.NOT_THE_EYE, sentence):
            return None
        sentence, negations = re.subn(phrases.NOTHING_WRONG, SUBJECT, sentence)
        sentence = re.sub(phrases.ANYTHING_WRONG, SUBJECT, sentence)
    stated = {letter: read.states_presence(asked.marked(text)) for letter, text in asked.options.items()}
    if set(stated.values()) == {True, False}:
        sentence = re.sub(r"\b(present or absent|absent or present)\b", "present", sentence)
    sentence, lacking = re.subn(rf"{phrases.LACKING}|\babsent( from)?\b", " ", sentence)
    negations += lacking
    allowed = phrases.PRESENCE | phrases.GLAUCOMA if asked.subject == "glaucoma" else phrases.PRESENCE
    is_plain = only(sentence, allowed) and not says(phrases.NOT_ABOUT_PRESENCE, sentence)
    if not is_plain or sentence.count(SUBJECT) != 1 or negations > 1 or len(asked.options) != 2:
        return None
    subjects = (asked.subject or ANY_DISEASE,)
    said = {letter: read.affirms(text) for letter, text in asked.options.items()}
    if set(said.values()) == {True, False}:
        return Intent("presence", subjects, {letter: yes != bool(negations) for letter, yes in said.items()})
    return Intent("presence", subjects, stated) if set(stated.values()) == {True, False} and not negations else None


def _grade(asked: _Asked) -> Intent | None:
    grades = {letter: read.grade_in(text) for letter, text in asked.options.items()}
    in_options = says(r"retinopathy|\b(n?p)?dr\b", plain(" ".join(asked.options.values())))
    about_retinopathy = asked.subject == RETINOPATHY or (asked.subject is None and in_options)
    if not about_retinopathy or None in grades.values() or not only(asked.sentence, phrases.GRADE):
        return None
    # Numbers alone are the international scale's only if all five are there.
    numbered = all(says(r"\d$", text.strip()) for text in asked.options.values())
    enough = len(read.GRADES) if numbered else 3
    is_scale = len(set(grades.values())) == len(grades) >= enough
    return Intent("grade", (RETINOPATHY,), grades) if is_scale else None


def _kind_of_amd(asked: _Asked) -> Intent | None:
    if asked.subject != AMD_SUBJECT or not only(asked.sentence, phrases.KIND):
        return None

    def kind(option: str) -> str | None:
        text = plain(option)
        if asked.means_none(option):
            return NONE
        match = re.fullmatch(
            r"(dry|nonexudative|wet|exudative|neovascular)( amd| age related macular degeneration)?", text
        )
        if match is None:
            return None
        return "dry" if match[1] in ("dry", "nonexudative") else "wet"

    kinds = {letter: kind(text) for letter, text in asked.options.items()}
    return Intent("kind of AMD", (AMD_SUBJECT, WET_SUBJECT), kinds) if any(kinds.values()) else None


def _place(asked: _Asked) -> Intent | None:
    sentence, by_disc = re.subn(phrases.ABOUT_THE_DISC, "", asked.sentence)
    if asked.subject is None or not only(sentence, phrases.WHERE):
        return None
    nowhere = {letter: NONE for letter, text in asked.options.items() if asked.means_none(text)}
    sectors = {letter: read.sector_in(text) for letter, text in asked.options.items()} | nowhere
    if all(sectors.values()):
        # Clinicians also speak of quadrants about the fovea.
        exact = bool(by_disc) or says(r"\bdisc\b", plain(" ".join(asked.options.values())))
        return Intent("sectors", (asked.subject,), sectors, exact)
    corners = {letter: read.corner_in(text) for letter, text in asked.options.items()} | nowhere
    return Intent("quadrants", (asked.subject,), corners) if all(corners.values()) and not by_disc else None


def _amount(asked: _Asked) -> Intent | None:
    """Its meanings are bins, or NONE. The bins' unit tells a size from a count."""
    bins = {letter: read.bin_in(text) for letter, text in asked.options.items() if not asked.means_none(text)}
    found = [each for each in bins.values() if each]
    # A bare 0 fits any unit.
    units = {each.unit for each in found if each.high > 0}
    if asked.subject is None or len(found) < len(bins) or len(units) != 1:
        return None
    if units == {""}:
        understood = says(r"how many|number of|^count", asked.sentence) and only(asked.sentence, phrases.COUNT)
    else:
        understood = only(re.sub(r"\bin (optic )?disc areas\b", "", asked.sentence), phrases.SIZE)
    meanings = {letter: bins.get(letter, NONE) for letter in asked.options}
    return Intent("amount", (asked.subject,), meanings) if understood else None


def _which(asked: _Asked) -> Intent | None:
    """Its meanings are subjects, HEALTHY, NONE or OTHER, or None for a finding that no tool declares."""

    def meaning(option: str) -> str | None:
        text = plain(option)
        patterns = {read.HEALTHY: HEALTHY, read.DISEASED: ANY_DISEASE, read.OTHER: OTHER}
        special = next((meant for pattern, meant in patterns.items() if pattern.fullmatch(text)), None)
        return NONE if asked.means_none(option) else special or asked.vocabulary.meant_by(option)

    meanings = {letter: meaning(text) for letter, text in asked.options.items()}
    subjects = [meant for meant in meanings.values() if meant not in (None, HEALTHY, NONE, OTHER)]
    sentence = re.sub(r"\b(most likely|best describes|best fits)\b", "", asked.sentence)
    if (
        not only(sentence, phrases.WHICH)
        or asked.subject not in (None, *subjects)
        or says(phrases.NOT_ABOUT_PRESENCE, sentence)
    ):
        return None
    # "Which is normal?" asks for the opposite of "Is it normal or diseased?".
    if says(r"\b(normal|healthy)\b", sentence) and not says(r"\bor\b", sentence):
        return None
    nothing_covered = not subjects and says(f"{phrases.ANYTHING_WRONG}|diagnos|eye has", sentence)
    if HEALTHY in meanings.values() or OTHER in meanings.values() or nothing_covered:
        subjects.append(ANY_DISEASE)
    return Intent("which", tuple(dict.fromkeys(filter(None, subjects))), meanings) if subjects else None


def _value(asked: _Asked) -> Intent | None:
    """What a measurement of a user's own tool comes to. Its meanings are the options themselves."""
    if (
        asked.subject is None
        or not only(asked.sentence, phrases.VALUE)
        or not says(rf"\b(what|which) .*the {SUBJECT}", asked.sentence)
    ):
        return None
    return Intent("value", (asked.subject,), asked.options)
