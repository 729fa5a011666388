"""The evidence's own answer to a question that was understood, from what the tools said."""

from collections.abc import Callable, Mapping

from agentbench.agents.fundus.intent import AMD_SUBJECT, HEALTHY, NONE, OTHER, WET_SUBJECT, Intent, Shape
from agentbench.agents.fundus.options import Bin, bin_in
from agentbench.agents.fundus.testimony import Testimony
from agentbench.agents.verdict import Verdict, is_sure
from agentbench.core.case import Letters
from agentbench.tools.trained.classifier import ANY_DISEASE
from agentbench.tools.trained.words import plain

Said = Mapping[str, Testimony]

# Of five grades, one that is as likely as all the others together.
SURE_GRADE = 0.5
# The gap between the probabilities of AMD and of its wet kind, from which the kind is clear.
CLEAR_KIND = 0.2
MEASURES = {"": "count", "disc areas": "disc_areas", "image share": "image_share"}


def verdict_of(intent: Intent, said: Said, several: bool, reason: str) -> Verdict | None:
    """None where the tools cannot answer, or their answer is not among the options."""
    if intent.shape == "which":
        verdict = _which(intent, said, several)
    elif intent.shape in BY_SHAPE and intent.subjects[0] in said:
        verdict = BY_SHAPE[intent.shape](intent, said)
    else:
        return None
    if verdict is None or not verdict.letters or (len(verdict.letters) > 1 and not several):
        return None
    sure = verdict.sure and intent.exact and not any(testimony.guess for testimony in said.values())
    return verdict.model_copy(update={"reason": reason, "sure": sure})


def _meaning(intent: Intent, *meant: object) -> Letters:
    return tuple(letter for letter, meaning in intent.meanings.items() if meaning in meant)


def _presence(intent: Intent, said: Said) -> Verdict | None:
    testimony = said[intent.subjects[0]]
    chance = testimony.chance
    if chance is None:
        return None
    by_letter = {letter: chance if there else round(1 - chance, 6) for letter, there in intent.meanings.items()}
    # A tool that only says yes or no has given no probability.
    probabilities = None if chance in (0, 1) or testimony.guess else by_letter
    return Verdict(
        letters=_meaning(intent, chance >= 0.5), reason="", sure=is_sure(chance), probabilities=probabilities
    )


def _is_absent(testimony: Testimony) -> bool:
    return testimony.chance is not None and testimony.chance < 0.5


def _place(intent: Intent, said: Said) -> Verdict | None:
    testimony = said[intent.subjects[0]]
    if _is_absent(testimony):
        return Verdict(letters=_meaning(intent, NONE), reason="", sure=is_sure(testimony.chance or 0))
    return Verdict(letters=_meaning(intent, *(testimony.part(intent.shape) or ())), reason="")


def _holding(bins: Mapping[str, Bin], value: float) -> Letters:
    """As in FunBench, an edge that two bins share belongs to the lower. Bins that overlap further hold nothing."""
    holding = {letter: each for letter, each in bins.items() if each.holds(value)}
    if len(holding) > 1:
        holding = {letter: each for letter, each in holding.items() if each.low < value or each.high == value}
    return tuple(holding) if len(holding) == 1 else ()


def _amount(intent: Intent, said: Said) -> Verdict | None:
    testimony = said[intent.subjects[0]]
    bins = {letter: each for letter, each in intent.meanings.items() if isinstance(each, Bin)}
    value = testimony.part(MEASURES[max(bins.values(), key=lambda each: each.high).unit])
    if _is_absent(testimony) or (testimony.chance is None and value == 0):
        zero = tuple(letter for letter, each in bins.items() if each.high == 0)
        letters = _meaning(intent, NONE) or zero or _holding(bins, 0)
        return Verdict(letters=letters, reason="", sure=is_sure(testimony.chance or 0))
    # What is there is more than nothing, however its size was rounded.
    return None if value is None else Verdict(letters=_holding(bins, max(value, 1e-9)), reason="")


def _grade(intent: Intent, said: Said) -> Verdict | None:
    testimony = said[intent.subjects[0]]
    letters, chances = _meaning(intent, testimony.value), testimony.probabilities
    if len(chances) != len(intent.meanings):
        return Verdict(letters=letters, reason="", sure=max(chances, default=1) >= SURE_GRADE)
    by_letter = {letter: chances[grade] for letter, grade in intent.meanings.items()}
    return Verdict(letters=letters, reason="", sure=max(chances) >= SURE_GRADE, probabilities=by_letter)


def _kind_of_amd(intent: Intent, said: Said) -> Verdict | None:
    has = said[AMD_SUBJECT].chance
    wet = said[WET_SUBJECT].chance if WET_SUBJECT in said else None
    if has is not None and has < 0.5:
        return Verdict(letters=_meaning(intent, NONE), reason="", sure=is_sure(has))
    if has is None or wet is None:
        return None
    others = _meaning(intent, None)
    # The head for the wet kind tells it from healthy eyes, so it rises in the dry kind too, but by less.
    sure = is_sure(has) and abs(wet - has) > CLEAR_KIND and not others
    return Verdict(letters=_meaning(intent, "wet" if wet >= has else "dry"), reason="", sure=sure, open=others)


def _value(intent: Intent, said: Said) -> Verdict | None:
    value = said[intent.subjects[0]].value
    if isinstance(value, str):
        return Verdict(
            letters=tuple(k for k, text in intent.meanings.items() if plain(text) == plain(value)), reason=""
        )
    bins = {letter: bin_in(text) for letter, text in intent.meanings.items()}
    plain_bins = {letter: each for letter, each in bins.items() if each and not each.unit}
    if type(value) not in (int, float) or len(plain_bins) < len(bins):
        return None
    return Verdict(letters=_holding(plain_bins, value), reason="")


def _which(intent: Intent, said: Said, several: bool) -> Verdict | None:
    chances = {subject: testimony.chance for subject, testimony in said.items() if testimony.chance is not None}
    judged = {letter: chances[meant] for letter, meant in intent.meanings.items() if meant in chances}
    special = _meaning(intent, HEALTHY, NONE, OTHER)
    # The options that no tool can judge. Any of them may be the better answer.
    unjudged = tuple(letter for letter in intent.meanings if letter not in (*judged, *special))
    sick = chances.get(ANY_DISEASE)
    if not judged and sick is None:
        return None
    found = sorted((letter for letter in judged if judged[letter] >= 0.5), key=lambda letter: -judged[letter])
    clear = all(map(is_sure, judged.values()))

    if found and (sick is None or sick >= 0.5 or is_sure(judged[found[0]])):
        if several:
            return Verdict(letters=tuple(sorted(found)), reason="", sure=clear, open=unjudged)
        if len(found) > 1 and judged[found[0]] == judged[found[1]]:
            return None
        return Verdict(letters=(found[0],), reason="", sure=clear and len(found) == 1 and not unjudged, open=unjudged)
    if sick is not None and sick >= 0.5:
        likeliest = () if unjudged or not judged else (max(judged, key=lambda letter: judged[letter]),)
        letters = _meaning(intent, OTHER) or _meaning(intent, NONE) or likeliest
        return Verdict(letters=letters[:1], reason="", sure=False, open=unjudged)
    letters = _meaning(intent, HEALTHY) or _meaning(intent, NONE)
    nothing_else = not unjudged and not _meaning(intent, OTHER)
    sure = clear and not found and (nothing_else if sick is None else is_sure(sick))
    return Verdict(letters=letters[:1], reason="", sure=sure, open=unjudged, found_nothing=True)


BY_SHAPE: dict[Shape, Callable[[Intent, Said], Verdict | None]] = {
    "presence": _presence,
    "sectors": _place,
    "quadrants": _place,
    "amount": _amount,
    "grade": _grade,
    "kind of AMD": _kind_of_amd,
    "value": _value,
}
