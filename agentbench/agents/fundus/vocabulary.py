"""The findings that the run's tools declare, and where a text names them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from agentbench.agents.fundus.wording import SUBJECT
from agentbench.core.tool import Tool
from agentbench.tools.trained.classifier import ANY_DISEASE
from agentbench.tools.trained.words import plain, words_for


@dataclass(frozen=True)
class Speaker:
    """A tool that can speak to a subject, and its own name for that finding.

    A tool that only has a related finding settles the question if it says `settles`, and otherwise gives a guess.
    """

    tool: Tool[Any]
    finding: str
    related: bool = False
    settles: bool | None = None


# Where no tool has a subject itself. Most fluid is intraretinal, so none of the one is none of the other.
# Oedema is a disease, but a scan without it may show another.
RELATED = {"intraretinal fluid": ("fluid", False), ANY_DISEASE: ("macular oedema", True)}


class ToolVocabulary:
    """A subject is the usual name of something that a question may ask about."""

    def __init__(self, tools: Iterable[Tool[Any]], subjects: Iterable[str] = ()) -> None:
        """Earlier tools are asked first. `subjects` are known even if no tool declares them."""
        self._speakers: dict[str, list[Speaker]] = {subject: [] for subject in subjects}
        for tool in tools:
            for finding, terms in tool.terms.items():
                # A lone string is one term, though it can be iterated.
                listed = (terms,) if isinstance(terms, str) else terms or (finding,)
                for subject in dict.fromkeys(words_for(term)[0] for term in listed if plain(term)):
                    self._speakers.setdefault(subject, []).append(Speaker(tool, finding))
        for subject, (other, settles) in RELATED.items():
            for speaker in self._speakers.get(other, []):
                self._speakers.setdefault(subject, []).append(Speaker(speaker.tool, speaker.finding, True, settles))
        # "Any disease" has too many wordings for a list, so questions on it are known by their shape.
        named = [subject for subject in self._speakers if subject != ANY_DISEASE]
        self._subjects = {phrase.removesuffix("s"): subject for subject in named for phrase in words_for(subject)}
        longest_first = sorted(self._subjects, key=len, reverse=True)
        self._pattern = re.compile(rf"\b({'|'.join(map(re.escape, longest_first)) or '(?!)'})(?:e?s)?\b")

    def speakers(self, subject: str) -> list[Speaker]:
        return self._speakers.get(subject, [])

    def named_in(self, text: str) -> tuple[str, ...]:
        """The subjects of a plain text. Two that the same tools speak to are one."""
        subjects = [self._subjects[match[1]] for match in self._pattern.finditer(text)]
        distinct = {tuple(self._speakers[subject]) or subject: subject for subject in reversed(subjects)}
        return tuple(reversed(distinct.values()))

    def hinted_at(self, text: str) -> tuple[str, ...]:
        """The subjects whose last word a plain text has, as "exudates" is of two kinds."""
        nouns = {word.removesuffix("s") for word in text.split()}
        return tuple(subject for subject in self._speakers if subject.split()[-1] in nouns)

    def marked(self, text: str) -> str:
        """A plain text with SUBJECT for each. A name and its abbreviation are one mention."""
        return re.sub(rf"{SUBJECT}( {SUBJECT})+", SUBJECT, self._pattern.sub(SUBJECT, text))

    def meant_by(self, option: str) -> str | None:
        """The subject that an option names, if it says nothing else."""
        subjects = self.named_in(plain(option))
        return subjects[0] if len(subjects) == 1 and self.marked(plain(option)) == SUBJECT else None
