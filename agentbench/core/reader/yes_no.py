"""Reads yes or no from a reply that gives neither a letter nor the bare word first."""

import re

from agentbench.core.reader.options import Options, words_of
from agentbench.core.reader.prose import PUT_FORWARD, UPHELD
from agentbench.core.reader.stance import clause_before, stance
from agentbench.core.reader.text import plain

SAID_OUTRIGHT = re.compile(
    r"(?:^|[.,:;!\n-] ?|\b(?:so|but|say|is|therefore|thus|hence) )(yes|no)(?= ?(?:$|[.,!;\n]|- ))"
)
FINDING = re.compile(
    r"\b(?:(?:hard|soft|disc|vitreous|subretinal|intraretinal|diabetic|hypertensive|macular) )?"
    r"(?:hemorrhage|exudate|microaneurysm|cotton.wool spot|drusen|fluid|edema|neovascularization|lesion"
    r"|abnormalit(?:y|ie)"
    r"|glaucoma|retinopathy|cataract|degeneration|disease|patholog(?:y|ie)|atrophy|scar|notch(?:ing)?)s?\b"
)
ASKS_IF_PRESENT = re.compile(r"\b(?:there|present|presence|shows?|see|seen|visible|any|contains?|have|has|observ\w+)\b")
# In a question with these words, finding nothing does not mean "no".
ASKS_SOMETHING_ELSE = re.compile(
    r"\b(?:normal|healthy|free|absent|absence|without|no(?!\W*$)|not(?!\W*$)|out|quality|than|only|severe|mild|within"
    r"|near|need\w*|sufficient|enough|superior|inferior|nasal|temporal|\d+)\b"
)
IS_YES_OR_NO_QUESTION = re.compile(r"\s*(?:is|are|does|do|can|has|have|should|would|will|was|were)\b")


def yes_or_no(text: str, options: Options, question: str | None) -> frozenset[str]:
    """The option that prose amounts to: by the word itself, or by affirming or denying what was asked about."""
    if options.yes is None or options.no is None:
        return frozenset()
    text = plain(text)
    words = {found[1] for found in SAID_OUTRIGHT.finditer(text) if stance(text, *found.span(1)) == "affirmed"}
    if re.search(r"\byes(?:/| or | and )no\b", text) or len(words) > 1:
        return frozenset()
    if words:
        return frozenset(options.yes if "yes" in words else options.no)
    stances = set() if question is None else _stances_on_subject(text, plain(question))
    if stances == {"affirmed"}:
        return frozenset(options.yes)
    return frozenset(options.no) if stances == {"denied"} else frozenset()


def _stances_on_subject(text: str, question: str) -> set[str]:
    """What a reply says of the finding that the question asks about."""
    asked = {tuple(words_of(found)) for found in FINDING.findall(question)}
    asks_if_present = ASKS_IF_PRESENT.search(question) or not IS_YES_OR_NO_QUESTION.match(question)
    if len(asked) > 1 or not asks_if_present or ASKS_SOMETHING_ELSE.search(question):
        return set()
    mentions = list(FINDING.finditer(text))
    if asked:
        mentions = [found for found in mentions if tuple(words_of(found[0])) in asked]
    elif re.search(r"\b(?:but|however|although|though|except|apart)\b", text):
        # With no subject to look for, only a reply that leans one way is safe to read.
        return set()
    stances: set[str] = set()
    for found in mentions:
        said = stance(text, *found.span())
        is_backed = PUT_FORWARD.search(clause_before(text, found.start())) or UPHELD.match(text, found.end())
        if said != "unsaid":
            stances.add("mentioned" if said == "affirmed" and not is_backed else said)
    return stances
