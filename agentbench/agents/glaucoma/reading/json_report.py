"""Writes a report that came as JSON out as the six steps, so that one reader serves both forms."""

import re
from collections.abc import Iterator
from typing import Any

# The step that a key belongs to. The first match counts.
STEP_OF_KEY = {
    5: re.compile(r"summary|synthesis"),
    1: re.compile(r"quality|gradab|^eye$|laterality"),
    2: re.compile(r"cdr|cup_to_disc|cup_disc|vertical|horizontal"),
    4: re.compile(r"signs|notch|rnfl|bayonet|atrophy|ppa|ha?emorrhage"),
    3: re.compile(r"isnt|rim|order|inferior|superior|nasal|temporal"),
    6: re.compile(r"^(?:final_)?(?:diagnosis|classification|conclusion|verdict|answer)$|^(?:has_|is_)?glaucoma$"),
}
# Inside a step, these keys explain a finding and are not one.
COMMENT_KEY = re.compile(r"reason|confidence|comment|note|explanation|justification|rationale|probability")
VALUE_KEY = re.compile(r"label|value|result|status|state|present")
# Deeper objects than this are no report.
MAX_DEPTH = 4


def as_steps(report: dict[str, Any]) -> str:
    """One line a step, such as "Step 2: vertical cdr: 0.7; horizontal cdr: 0.6". Empty if no key is known."""
    steps: dict[int, list[str]] = {}
    for number, key, value in _by_step(report, MAX_DEPTH):
        steps.setdefault(number, []).extend(_phrases(key, value, MAX_DEPTH))
    return "\n".join(f"Step {number}: {'; '.join(steps[number])}" for number in sorted(steps))


def _by_step(report: dict[str, Any], depth: int) -> Iterator[tuple[int, str, Any]]:
    for key, value in report.items():
        numbered = re.match(r"step_?([1-6])", key)
        steps = [number for number, pattern in STEP_OF_KEY.items() if pattern.search(key)]
        if numbered:
            yield int(numbered[1]), "", value
        elif steps:
            yield steps[0], "" if steps[0] == 5 else key, value
        elif isinstance(value, dict) and depth:
            yield from _by_step(value, depth - 1)


def _phrases(key: str, value: Any, depth: int) -> Iterator[str]:
    if value is None or not depth or COMMENT_KEY.search(key):
        return
    if isinstance(value, dict):
        for inner, part in value.items():
            yield from _phrases(key if VALUE_KEY.fullmatch(inner) else inner, part, depth - 1)
        return
    if isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, list):
        value = (">" if "order" in key else ", ").join(map(str, value))
    elif key in ("glaucoma", "has_glaucoma", "is_glaucoma") and value in (0, 1):
        value = "yes" if value else "no"
    name = key.removeprefix("has_").removeprefix("is_").replace("_", " ")
    yield f"{name}: {value}" if name else str(value)
