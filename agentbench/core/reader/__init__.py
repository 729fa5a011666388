"""The strict reader: takes from a reply what a person would read in it, and otherwise nothing."""

import re
import unicodedata
from collections.abc import Sequence

from agentbench.core.case import LETTERS, Letters
from agentbench.core.reader.thinking import has_thinking, without_reasoning

__all__ = ["CLAUSE_END", "DOUBT", "has_thinking", "read_reply", "without_reasoning"]

# These bound the work on a long reply. An answer stands at its start, its end, or after a marker.
WINDOW_CHARS, MAX_MARKERS = 2000, 12

WRAPPED = re.compile(r"\\boxed\{|<answer>", re.IGNORECASE)
MARKUP = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\b|\\[()\[\]]|</?\w{1,12}>|[*$`\"{}#“”]|(?<!\w)['_]|['_](?!\w)")
MARKER = re.compile(
    r"(?:\banswers?|\b(?:correct|best|right|final|suitable|appropriate|likely) (?:option|choice)s?|答案)"
    r" ?(?:(?:is|are|would be|should be)\b ?:?|[:=是为]|\n| - )|\bI (?:would )?(?:choose|select|pick)\b",
    re.IGNORECASE,
)
LETTER = re.compile(r"[\s\-•]{0,8}(?i:(?:option|choice|letter)s?:? )?[(\[]?([A-Za-z])(?![\w'\u2019]|[.-]\w)[)\]]?")
AFTER_LETTER = re.compile(
    r" ?(?:$|[.,:;)(\n/&+、。!\u2013\u2014-]|(?:and|or|because|since|as)\b"
    r"|(?:is|are) (?:the )?(?:correct|right|best|answer|most))"
)
BETWEEN = re.compile(r"(?:[\s.,;&+、]|\band\b){0,12}")
ALTERNATIVE = re.compile(r"[\s,(]{0,4}(?:or\b|/|\?)")
DENIED = re.compile(
    r"[\s:,(-]{0,4}(?:is |are )?(?:not\b(?! [A-Z]\b| the\b)|no\b|absent|unlikely|incorrect|wrong|ruled out|cannot)"
)
DOUBT = re.compile(
    r"\b(?:not|no|cannot|unable|without|neither|nor|whether|if|unclear|unknown|uncertain|impossible|"
    r"rules? out|ruled out|exclud\w+|absence|rather than|instead of|unlikely)\b|n['\u2019]t\b"
)
CLAUSE_END = re.compile(r"[.;!?]\s|\n|\b(?:but|however|so|therefore)\b")
YES_OR_NO = re.compile(
    r"(yes)\b(?! ?(?:or|and|/|,) ?no\b[.!]?$| or\b|\?)|(no)(?: ?(?:$|[.,!;:\n(-])| (?:signs?|evidence|indications?|"
    r"abnormal\w*|glaucoma\w*|diseases?|lesions?|visible|obvious|there|it|this|the)\b)"
)
LABELLED_LINE = re.compile(r"^[ \-•]{0,4}\(?([A-Z])[.):] (.{0,300})", re.MULTILINE)


def read_reply(reply: str, options: Sequence[str], several: bool = False, *, truncated: bool = False) -> Letters:
    """The chosen letters in order, or none."""
    text = WRAPPED.sub("\nanswer: ", unicodedata.normalize("NFKC", without_reasoning(reply)))
    text = re.sub(r"[^\S\n]+", " ", MARKUP.sub("", text)).strip()
    names = [_plain(option) for option in options]
    chosen = _choose(text, names, several)
    if any(LETTERS.index(letter) >= len(options) for letter in chosen) or (len(chosen) > 1 and not several):
        return ()
    return tuple(sorted(chosen))


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().replace("haem", "hem").replace("oedema", "edema")
    return re.sub(r"\bnon[- ]", "non", re.sub(r"[^\S\n]+", " ", text)).strip(" .\n")


def _choose(text: str, names: list[str], several: bool) -> set[str]:
    for marker in reversed(list(MARKER.finditer(text))[-MAX_MARKERS:]):
        if DOUBT.search(CLAUSE_END.split(text[max(0, marker.start() - 40) : marker.start()].lower())[-1]):
            continue
        tail = text[marker.end() : marker.end() + WINDOW_CHARS].lstrip(" :\n")
        if (found := _opening(tail, names, several)) is not None:
            return found
        sentence = re.split(r"\.\s|\n", tail)[0]
        if (found := _named(sentence, names)) or DOUBT.match(sentence.lower()):
            return found
    if (found := _opening(text[:WINDOW_CHARS], names, several)) is not None:
        return found
    last = re.split(r"\n|(?<=\w\w[.!]) ", text[-WINDOW_CHARS:])[-1]
    if len(LABELLED_LINE.findall(text)) < 2 and (found := _opening(last, names, several)):
        return found
    return _named(text, names) if len(text) <= WINDOW_CHARS else set()


def _opening(text: str, names: list[str], several: bool) -> set[str] | None:
    """The answer that a text starts with: empty if it hedges or contradicts itself, None if it starts otherwise."""
    plain = _plain(text)
    if plain in names:
        return {LETTERS[names.index(plain)]}
    if several and re.fullmatch(r"[A-Z]{2,26}", run := text.strip(" .\n")) and list(run) == sorted(set(run)):
        return set(run)
    if (found := _letters(text, names, several)) is not None:
        return found
    if (word := YES_OR_NO.match(plain)) and (name := word[1] or word[2]) in names:
        return {LETTERS[names.index(name)]}
    begun = {LETTERS[i] for i, name in enumerate(names) if len(plain) > 3 and name.startswith(f"{plain} ")}
    return begun if len(begun) == 1 else None


def _letters(text: str, names: list[str], several: bool) -> set[str] | None:
    chosen: set[str] = set()
    rest = text
    while (match := LETTER.match(rest)) and _is_choice(match[1], after := rest[match.end() :], names, match[0]):
        chosen.add(letter := match[1].upper())
        rest = after.lstrip(" .:)(-")
        echoed = [i for i, name in enumerate(names) if re.match(rf"{re.escape(name)}(?!\w)", rest, re.IGNORECASE)]
        if LETTERS.index(letter) in echoed:
            rest = rest[len(names[LETTERS.index(letter)]) :].lstrip(" )")
        elif any(_plain(rest.partition("\n")[0]) == names[i] for i in echoed):
            return set()
        if ALTERNATIVE.match(rest):
            return set()
        if (gap := BETWEEN.match(rest)) is not None:
            comment, rest = rest.partition("\n")[0].strip(" ."), rest[gap.end() :]
    if not chosen:
        return None
    lines = LABELLED_LINE.findall(text.partition("\n\n")[0] if several else text)
    if comment and len(lines) > 1 and LABELLED_LINE.match(text):
        # A walk through the options, with a remark on each, chooses only if it rejects none.
        rejects = any(DOUBT.search(remark.lower()) for _, remark in lines)
        return set() if rejects or not several else {letter for letter, _ in lines}
    return set() if DENIED.match(comment) and not comment.startswith(",") else chosen


def _is_choice(letter: str, after: str, names: list[str], token: str) -> bool:
    """Tells a choice from the article A, the pronoun I and a stray initial."""
    index = LETTERS.index(letter.upper())
    if token.endswith((")", "]")) or AFTER_LETTER.match(after) or re.match(r" [A-Z](?: [A-Z])*\.?$", after):
        return True
    return letter.isupper() and index < len(names) and _plain(after.partition("\n")[0]) == names[index]


def _named(text: str, names: list[str]) -> set[str]:
    """Options whose own words stand in the text, neither denied nor doubted."""
    plain = _plain(text)
    spans: list[tuple[int, int]] = []
    found: set[str] = set()
    for index, name in sorted(enumerate(names), key=lambda option: -len(option[1])):
        if name in ("", "yes", "no"):
            continue
        for match in re.finditer(rf"(?<![\w-]){re.escape(name)}(?!\w|\.\d)", plain):
            if any(start <= match.start() < end for start, end in spans):
                continue
            spans.append(match.span())
            before, after = CLAUSE_END.split(plain[: match.start()])[-1], plain[match.end() :]
            if ALTERNATIVE.match(after) and not DOUBT.search(before):
                return set()
            if not DOUBT.search(before) and not DENIED.match(after):
                found.add(LETTERS[index])
    return found
