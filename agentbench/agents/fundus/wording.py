"""Reduces a question to the one sentence that asks it, and checks that every word of that is understood."""

import re

from agentbench.tools.trained.words import plain

# Stands for the finding that a sentence names.
SUBJECT = "SUBJECT"

# How to answer, which says nothing of what is asked.
INSTRUCTIONS = re.compile(
    r"\b(please )?("
    r"((answer|reply|respond|say|state) )?((only|just|with|either) )*(yes (or )?no|true (or )?false)( only)?"
    r"|(answer|reply|respond) (only )?(with|using|in) (only )?(the|a|one) (single |option )?(letter|word)s?( only)?"
    r"|(choose|select|pick|mark|tick) (all (options )?that apply|one( option)?$|the (best|correct) (option|answer))"
    r"|^(state|say|tell me) (whether|if)( or not)?|or not$|if any$"
    r")\b"
)
# These deny or compare, and would be lost with the punctuation.
SYMBOLS = r"[≠¬✗✘❌]|!=|\([-\u2212]\)"
PICTURES = "image picture photograph photo scan"
# Words that change the meaning of no question about what a picture shows.
PLAIN = f"""{PICTURES} fundus retinal retina colour oct b eye given provided presented shown depicted displayed
    a an the this it is are does do there in on of within here you please tell me"""
# Words for a finding's being there.
THERE = """any anywhere sign signs evidence indication indications present presence visible seen observed found evident
    detected detectable identified identifiable apparent noted show shows have has contain contains reveal reveals
    display exhibit exhibits demonstrate demonstrates see detect find observe identify notice be can patient got"""


def words(*lists: str) -> frozenset[str]:
    return frozenset(" ".join(lists).split())


def only(sentence: str, allowed: frozenset[str]) -> bool:
    """Whether a sentence has no word but these and its subject."""
    return set(sentence.split()) <= allowed | {SUBJECT}


def says(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text))


LEAD_IN = words(PLAIN, "look looking at examine consider inspect review study carefully closely following question")


def asking_sentence(text: str) -> str | None:
    """In plain words, without instructions or a lead-in. None if there are several, as with a premise."""
    if says(SYMBOLS, text):
        return None
    text = re.sub(r"['\u2019]s\b", "", text)
    kept = []
    for sentence in re.findall(r"[^.?!:;\n]+[.?!:;\n]?", text):
        bare = " ".join(INSTRUCTIONS.sub(" ", plain(sentence)).split())
        if bare and (sentence.endswith("?") or not only(bare, LEAD_IN)):
            kept.append(re.sub(r"^(looking at|based on|judging from|from) (this|the) ", "in this ", bare))
    return "".join(kept) if len(kept) <= 1 else None
