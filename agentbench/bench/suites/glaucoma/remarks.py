"""Sorts the text of a `findings` cell into what the eye has, lacks and may have."""

import re
from dataclasses import dataclass, field

from agentbench.tools.retina.diseases import diseases_named

SENTENCE_END = re.compile(r"[;\n|\uff1b\u3002]|\.(?!\d)|\b(?:but|however|except)\b")
CLAUSE_END = re.compile(r"[,\uff0c\u3001]|\b(?:and|with)\b(?= +(?:no|not|suspect|possibl|probabl))")
NORMAL = re.compile(
    r"(normal|healthy|unremarkable)( (fundus|eye|retina|exam\w*|findings?))?|fundus (is )?normal"
    r"|none|nil|nad|wnl|ok|fine|negative|no|0|within normal limits"
    r"|nothing( abnormal| of note)?( detected| found| seen)?"
    # "Normal" and "normal fundus" in Chinese.
    r"|\u6b63\u5e38(\u773c\u5e95)?"
    r"|(no|without|free of) (any |obvious |apparent |significant |visible |signs? of |evidence of )*"
    r"(abnormal\w*( findings?)?|disease|patholog\w+( findings?)?|findings?|anomal\w+)( detected| found| seen| noted)?"
)
# Remarks on the photograph, or on one healthy part, which do not tell whether the eye is diseased.
BESIDE_THE_POINT = re.compile(
    r"lens dust|quality|image offset|no fundus|photographically|anterior segment|ungradable|unreadable|blurr"
    r"|out of focus|unknown|pending|not (graded|gradable|assessed|examined|available|done)|^otherwise"
    r"|^(normal|healthy) (?!tension|pressure glaucoma)|(?<!not)(?<!no) (normal|healthy)$"
)
DOUBT = re.compile(
    r"suspect|suspici|possibl|probabl|likely|\?|borderline|query|questionable|rule out|\br/o\b|\bvs\b|versus|risk"
    r"|(cannot|can't|not) (be )?(exclu|rule)|history|\b(f?hx|h/o|s/p|post)\b(?! laser)|surgery|screening|uncertain"
    r"|\bno (change|progression|improvement|worsening)"
)
# Names that hold the name of a disease, and are not that disease.
LOOK_ALIKE = re.compile(
    r"hypertension(?! retinopathy)|ocular hypertensive|^(mild |low |moderate )?myopia$|dis[ck] drusen"
)
DENIAL_BEFORE = re.compile(
    r"\b(no|not|without|w/o|neither|denies|(negative|neg) for|free (of|from)|absence of"
    r"|non(?=.?(glauc|diab|catar|dr\b)))"
    r"(\b|(?<=non))(?! (yet )?(treat|control|otherwise|operat))"
)
DENIAL_AFTER = re.compile(
    r"(\b(no|none|absent|negative|neg|excluded|ruled out|free|false|not (present|seen|found|detected|observed|evident))"
    r"|\(-\)|[:=] ?0|\bgrade 0)\)?$"
)
# Denying one stage or form of a disease leaves the others open.
STAGE = re.compile(r"(?<!non.)\bproliferative|\bpdr\b|severe|moderate|advanced|referable|wet|exudative|neovasc")
# A script that the names of diseases are not known in.
FOREIGN = re.compile(r"[^\x00-\u024f\u2000-\u22ff\uff00-\uff20]")


@dataclass
class Remarks:
    """Clauses in lower case. `is_normal` says that one of them calls the whole eye normal."""

    present: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    doubted: list[str] = field(default_factory=list)
    is_normal: bool = False
    is_understood: bool = True

    @property
    def is_only_normal(self) -> bool:
        return self.is_normal and self.is_understood and not self.present and not self.doubted

    def add(self, clause: str, *, is_denied: bool) -> None:
        if NORMAL.fullmatch(clause):
            self.is_normal = True
        elif FOREIGN.search(clause):
            self.is_understood = False
        elif BESIDE_THE_POINT.search(clause) and not diseases_named(clause):
            return
        elif DOUBT.search(clause):
            self.doubted.append(LOOK_ALIKE.sub("another condition", clause))
        elif is_denied or DENIAL_AFTER.search(clause):
            self._deny(clause)
        elif denial := DENIAL_BEFORE.search(clause):
            before = clause[: denial.start()].strip()
            if diseases_named(before) or (before and denial[0] == "without"):
                self.add(before, is_denied=False)
            self._deny(clause[denial.start() :])
        elif LOOK_ALIKE.search(clause):
            self.doubted.append(LOOK_ALIKE.sub("another condition", clause))
        else:
            self.present.append(clause)

    def _deny(self, clause: str) -> None:
        (self.doubted if STAGE.search(clause) else self.absent).append(LOOK_ALIKE.sub("", clause))


def read_remarks(text: str) -> Remarks:
    """A comma ends a denial, unless it is within a list that ends in "or": "no drusen, cataract or glaucoma"."""
    remarks = Remarks()
    for sentence in SENTENCE_END.split(text.lower().replace("_", " ")):
        clauses = [" ".join(clause.split()) for clause in CLAUSE_END.split(sentence) if clause.strip()]
        last_or = max((place for place, clause in enumerate(clauses) if re.search(r"\bn?or\b", clause)), default=-1)
        is_denied = False
        for place, clause in enumerate(clauses):
            remarks.add(clause, is_denied=is_denied and place <= last_or)
            is_denied = is_denied or bool(DENIAL_BEFORE.match(clause))
    return remarks
