"""Finds where a reply announces its answer, as in "Answer: B", "I would go with B" or "B is correct"."""

import re
from dataclasses import dataclass

from agentbench.core.reader.letters import HEDGED, Chosen, opening_answer, with_further_lines
from agentbench.core.reader.options import Options
from agentbench.core.reader.prose import named_options
from agentbench.core.reader.stance import clause_before
from agentbench.core.reader.text import sentences

# Only a reply's last announcements are weighed. This bounds the work on a model that loops.
MAX_ANNOUNCEMENTS = 12

ADVERBS = r"(?:(?:(?:most |very )?likely|probably|clearly|therefore|thus|then|still|actually|definitely|indeed|both) )*"
SCOPE = (
    r"(?:\(s\)| \([a-z ]{3,24}\))?"
    r"(?: (?:to|for|from|among|in|of|based on|given) [\w ,'?-]{1,80}?| here| overall| therefore| then)?"
)
IS = (
    rf"(?:,? {ADVERBS}(?:is|are|remains|(?:would|should|must|will|has to|seems to|appears to) be)\b ?:?"
    r"(?: ?not [A-Z],? but\b)?|'s| ?(?:[:=→⇒]|->| - |\n|(?=\([A-Z]\))))"
)
BEST = (
    r"correct|best|right|final|suitable|appropriate|applicable|likely|closest|accurate|fitting|matching|relevant"
    r"|selected|chosen|probable|my"
)
# These words have an "if", and still lead to an answer.
IF_PRESSED = r"if (?:I had to|I must|forced to) (?:pick|choose|guess|answer)(?: one)?"
ANSWER = re.compile(
    rf"(?:\b(?:answers?|ans|(?:{BEST})(?: \w+ing)? (?:option|choice|letter|match|fit|selection|pick|response|guess)s?"
    rf"|the letter|(?:option|choice) that (?:best )?\w+(?: [\w ]{{1,30}}?)?){SCOPE}{IS}"
    rf"|{IF_PRESSED}[:,]|\(答案\)"
    r"|^(?:choice|selection|selected|option|letter|correct|final|most likely) ?:"
    rf"|\bI(?: would| will|'d|'ll| am|'m)? {ADVERBS}"
    r"(?:choose|select|pick|answer|(?<=ll )take|go(?:ing)? (?:with|for)|opt for|(?:settle|land) on)\b:?"
    r"|(?:答案|选项|答え|回答|正解|정답|我认为)(?:应该?|应当)? ?[:=是为は은]:?|(?:^|故|应|我|所以|因此)选择?"
    r"|\b(?:réponse|antwort|respuesta|resposta|risposta)(?: corre\w+)? ?(?::|(?:est|ist|es|é|è)\b))"
    rf" ?{ADVERBS}",
    re.IGNORECASE | re.MULTILINE,
)
# Weaker words. A letter after them is a conclusion, but an option's words may be only a step on the way.
CONCLUSION = re.compile(
    rf"(?:\b(?:diagnosis|conclusion|verdict|result|grade|grading|classification|prediction|assessment|impression"
    rf"|decision|category|description){SCOPE}{IS}"
    r"|\b(?:(?:it|this|that)(?: is|'s| must be| should be| has to be| would be| looks like)|so|therefore|thus|hence"
    r"|I(?: would|'d|'ll)?(?: have to)? (?:say|think|believe|guess|favou?r|lean towards?)|(?:it|this) as|correction"
    r"|correspond(?:s|ing)? to|consistent with|point(?:s|ing)? to|match(?:es|ing)|leaves|leaving|fits|namely"
    r"|(?:revis|chang)\w+ (?:\w+ ){0,2}to"
    r"|mak(?:es?|ing) (?:it|this|that)|best \w+ (?:by|as))\b[,:]?|\bi\.e\.,?"
    rf"| - (?=option )|→|⇒|=>|->|^(?=(?:most likely|likely|probably|both) )|^[\w ]{{1,24}}: (?=[A-Z],.*\Z)) ?{ADVERBS}",
    re.IGNORECASE,
)
PRAISED = re.compile(
    r"(?<![\w-])(?<!itamin )(?P<letters>\(?[A-Z]\)?(?:(?:,|,? and) \(?[A-Z]\)?){0,8})"
    r"(?: ?\([^()\n]{1,60}\)|, [^,.\n]{1,60},)? "
    rf"(?:(?:is|are|seems|would be) {ADVERBS}(?:also |all )?(?:the |my )?(?:only )?"
    r"(?:correct|right(?! eye)|best|better|answer|closest|pick|choice|(?<=only )(?:option|one)"
    r"|mo(?:st|re) (?:likely|\w+ate|consistent|fitting|plausible|suitable))|the (?:best |better )?(?:answer|choice)"
    r"|best (?:describes|matches|fits|explains|represents)|(?:fits|matches|describes [\w ]{1,20}) (?:best|better)"
    r"|appl(?:y|ies)\b|remains\.)"
)
# Words before an announcement that make it someone else's, a discarded one, or a supposed one.
DISOWNED = re.compile(
    r"\b(?:if|unless|whether|otherwise|had|were there|cannot|can't|unable|not (?:sure|certain|say|think|believe)"
    r"|don't think|doubt|format|for example|e\.g|at first|initially|might|may|could|tempting|suppose|hesitate"
    r"|(?:some|many|other) (?:graders|people|clinicians|readers|students))\b"
    r"|\b(?:incorrect|wrong|other|second|next|less|least|alternative|initial|first|previous|possible|no"
    r"|not(?: the| an?)?"
    r"|differential|runner.up|backup|fallback|competing|original|earlier|rejected)[ -](?:most |best )?$"
)


@dataclass(frozen=True)
class Announcement:
    """`firm` is for words such as "the answer is", against weaker ones such as "so it is"."""

    position: int
    letters: frozenset[str]
    firm: bool


def announcements(text: str, options: Options, several: bool) -> list[Announcement]:
    """Each announcement that the writer stands by, in order."""
    found = []
    for pattern, firm in ((ANSWER, True), (CONCLUSION, False)):
        for mark in list(pattern.finditer(text))[-MAX_ANNOUNCEMENTS:]:
            letters = _announced(text[mark.end() :].lstrip(" :\n"), options, several, firm)
            if letters is not None and _is_meant(text, mark, firm):
                found.append(Announcement(mark.start(), letters, firm))
    praised: frozenset[str] = frozenset()
    for mark in list(PRAISED.finditer(text))[-MAX_ANNOUNCEMENTS:]:
        is_alternative = re.search(r"\b(?:n?or|neither|not) (?:option )?$", text[: mark.start()][-20:].lower())
        if _is_meant(text, mark, firm=False) and not is_alternative:
            letters = frozenset(re.findall("[A-Z]", mark["letters"]))
            praised = praised | letters if several else letters
            found.append(Announcement(mark.start(), praised, firm=False))
    return sorted(found, key=lambda announcement: announcement.position)


def after_last_announcement(text: str) -> str | None:
    """The paragraph that follows the last "the answer is" or its like, for a question without options."""
    marks = [mark for mark in ANSWER.finditer(text) if _is_meant(text, mark, firm=True)]
    return text[marks[-1].end() :].lstrip(" :\n").partition("\n")[0] if marks else None


def _announced(tail: str, options: Options, several: bool, firm: bool) -> Chosen:
    letters = opening_answer(tail, options, several, announced=firm)
    if not firm:
        return letters or None
    if letters and several:
        return with_further_lines(letters, tail, options)
    if letters is not None:
        return letters
    sentence = next(iter(sentences(tail)), "")
    if re.match(r"(?i)(?:also|either|between [A-Z]\b|cannot|unclear|unknown|uncertain|none\b)", sentence):
        return HEDGED
    return named_options(sentence, options, several) or None


def _is_meant(text: str, mark: re.Match[str], firm: bool) -> bool:
    before = clause_before(text[: mark.start()].lower(), mark.start())
    # "Although I cannot be sure, I would say B" still answers.
    before = re.sub(r"^.*\b(?:cannot|can't|unable|not sure|not certain|tempting)\b[^,]*,", "", before)
    if DISOWNED.search(re.sub(IF_PRESSED, "", before, flags=re.IGNORECASE)):
        return False
    rest = re.split(r"[.!\n]", text[mark.end() : mark.end() + 200])[0].lower()
    if re.match(r"[^,;]*\b(?:if|unless|only when)\b", rest):
        return False
    # "For a left eye the answer would be A" supposes. "So the answer would be A" concludes.
    supposes = "would be" in mark[0] and re.match(r" ?(?:for|in|with|without) (?:an?|that|such)\b", before)
    denies = not firm and re.search(r"(?:\bnot|n't|\bnever|\bless|\bin)[ ]?$", before)
    return not supposes and not denies
