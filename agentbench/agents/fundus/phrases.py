"""The words and phrases of each shape of question. With one word more, the question may be another."""

from agentbench.agents.fundus.options import DISC, DISEASE
from agentbench.agents.fundus.wording import PICTURES, PLAIN, SUBJECT, THERE, words

PRESENCE = words(PLAIN, THERE, "at all affected by with suffer from would diagnose lesion lesions")
GLAUCOMA = words("judging optic nerve head disc")
WHERE = words(
    PLAIN,
    THERE,
    """where what which position positions location locations located situated region regions
    quadrant quadrants sector sectors side sides name locate every that holds hold lie appear occur""",
)
SIZE = words(
    PLAIN,
    THERE,
    """what how large big much area size extent total all would quantify estimate cover covers
    covered by occupy occupies occupied combined altogether together""",
)
COUNT = words(
    PLAIN,
    THERE,
    "what how many number count total all separate distinct individual spots lesions roughly approximately",
)
GRADE = words(
    PLAIN,
    THERE,
    """what which how grade grading stage level degree severity severe far advanced rate classify
    for select would best describes icdr international clinical scale""",
)
KIND = words(PLAIN, THERE, "what which kind category form type classify for if")
WHICH = words(
    PLAIN,
    THERE,
    """what which kind type specific abnormal abnormality abnormalities finding findings disease
    diseases condition conditions diagnosis diagnoses pathology lesion lesions your name following these for or if
    normal healthy diseased classify label""",
)
VALUE = words(PLAIN, "what which value estimate measured")

ANYTHING_WRONG = rf"\b({DISEASE}( of any kind)?|(any|some)thing (abnormal|wrong)|abnormal|diseased|unhealthy)\b"
NOTHING_WRONG = r"\b((look|appear) )?(normal|healthy|unremarkable)\b"
LACKING = rf"\b(free (of|from)|clear of|devoid of|without|lacks?) (any |all )?((signs?|evidence) of )?(?={SUBJECT})"
ABOUT_THE_DISC = rf"\b(relative to|with respect to|in relation to|around|about|of) {DISC}"
# Whether a finding could be seen in such an image, what the one that is there is like, or the retina's colour.
NOT_ABOUT_PRESENCE = (
    rf"\b(in|on|with|by) an?\b|\bthe {SUBJECT}"
    r"|\bcolour\b(?! (fundus|retinal|image|picture|photo))"
    r"|\bcan\b(?! you (see|find|detect|identify)|.* be (seen|found|observed|identified|detected))"
)
# A textbook's question, on what such a finding is or what such images show, and not on this image.
IN_GENERAL = (
    rf"{SUBJECT} an? |\bis an? (sign|lesion|disease)$|\bwould (?!you\b)"
    rf"|\b(does|do|can|in|on) (an? )?((colour|fundus|retinal) )*({PICTURES.replace(' ', '|')}|oct)\b"
    r"|^(?!.*\bhow\b).*\b(severe|advanced)\b"
)
# Whether something is wrong with these is not whether the eye is diseased.
NOT_THE_EYE = r"\bpatient\b(?! eye)|\bwrong with (this|the) (?!eye|retina\b|fundus$)"
