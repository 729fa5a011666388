"""What the controls show, as plain sentences."""

from collections import Counter
from collections.abc import Iterator
from statistics import stdev

from agentbench.bench.statistics.comparison import Comparison, Contrast
from agentbench.bench.suites.scorer import OVERALL

WITHOUT_THE_IMAGE = {
    "blank": "a black one",
    "other_image": "another patient's",
    "description_only": "the description alone",
}
CHANGES = {
    "descriptions": "Adding your descriptions",
    "mirror": "Mirroring the image",
    "permute": "Moving the options",
    "reword": "Rewording the prompt",
    "blur": "Blurring the image",
    "jpeg": "JPEG compression",
    "brightness": "Changing the brightness",
    "oracle": "Giving it the experts' masks",
    "corrupt": "Corrupting its tools",
}


def statements(comparison: Comparison) -> list[str]:
    controls = [contrast for contrast in comparison.contrasts if contrast.entry.arm.control]
    said = [f"{contrast.baseline.label}: {text}" for contrast in controls for text in _of_control(contrast)]
    repeats = [contrast for contrast in controls if str(contrast.entry.arm.control).startswith("repeat=")]
    for parent in dict.fromkeys(contrast.baseline for contrast in repeats):
        own = [contrast for contrast in repeats if contrast.baseline is parent]
        scores = [s for entry in (parent, *(c.entry for c in own)) if (s := entry.scored[0][OVERALL]) is not None]
        kept = sum(map(_kept, own)) / len(own)
        spread = (
            f"the score runs from {min(scores):.3f} to {max(scores):.3f} (SD {stdev(scores):.3f}), and "
            if scores[1:]
            else ""
        )
        said.append(f"{parent.label}: Over {len(own) + 1} seeds {spread}{kept:.0%} of the answers stay the same.")
    return said


def _kept(contrast: Contrast) -> float:
    return sum(ours.chosen == theirs.chosen for ours, theirs in contrast.pairs) / len(contrast.pairs)


def _gap(contrast: Contrast, sign: int) -> str:
    if (gap := contrast.gaps.get(OVERALL)) is None or gap.value is None:
        return "an amount that these cases cannot show"
    if gap.low is None or gap.high is None:
        return f"{sign * gap.value + 0.0:+.3f}"
    low, high = sorted((sign * gap.low, sign * gap.high))
    doubt = ", which may be nothing" if low <= 0 <= high else ""
    return f"{sign * gap.value + 0.0:+.3f} (95% interval {low:+.3f} to {high:+.3f}){doubt}"


def _of_control(contrast: Contrast) -> Iterator[str]:
    name = str(contrast.entry.arm.control).partition("=")[0]
    kept = f"{_kept(contrast):.0%} of the answers stay the same."
    if name == "description_only" and contrast.baseline.arm.mode != "emode2":
        yield f"The description with no image, in place of the image, changes the score by {_gap(contrast, 1)}."
    elif name in WITHOUT_THE_IMAGE:
        yield f"Over {WITHOUT_THE_IMAGE[name]}, the image adds {_gap(contrast, -1)}; {kept}"
    elif name in CHANGES:
        yield f"{CHANGES[name]} changes the score by {_gap(contrast, 1)}; {kept}"
    if name == "permute" and (pairs := [p for p in contrast.pairs if all(len(row.answer.letters) == 1 for row in p)]):
        rows = [row for pair in pairs for row in pair]
        letter, count = Counter(row.answer.letters[0] for row in rows).most_common(1)[0]
        same = sum(ours.answer.letters == theirs.answer.letters for ours, theirs in pairs) / len(pairs)
        right = sum(letter in (row.reference.truth or ()) for row in rows) / len(rows)
        yield (
            f"It keeps its letter in {same:.0%} of cases although every option moved. "
            f"It picks {letter} in {count / len(rows):.0%} of its answers, and {letter} is right in {right:.0%}."
        )
