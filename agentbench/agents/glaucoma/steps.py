"""The names of the six steps, in order."""

TITLES = {
    "assess_image": "Image quality",
    "evaluate_cdr": "Cup-to-disc ratio",
    "check_isnt": "ISNT rule",
    "look_for_signs": "Signs",
    "summarise": "Summary",
    "classify": "Classification",
}
STEPS = tuple(TITLES)
