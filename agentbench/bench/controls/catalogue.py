"""Controls. Each is a transform of a case and its reference, and adds an arm paired with the plain one."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from agentbench.bench.controls.tool_overrides import corrupted_tools, oracle_tools
from agentbench.bench.items import Item, Reference
from agentbench.bench.suites.funbench.wordings import WORDINGS
from agentbench.bench.suites.selection import shuffled_place
from agentbench.core.case import LETTERS, Case, Question, listed, other_eye
from agentbench.core.errors import InputError, unknown
from agentbench.core.image import Picture, load_picture
from agentbench.core.tool import Tool

DESCRIPTION = re.compile(r"^Description: .*$", re.MULTILINE)


@dataclass(frozen=True)
class Trial:
    """A case as one arm meets it. `other` is another case's image, and `description` the user's own."""

    item: Item
    case: Case
    reference: Reference
    seed: int
    other: Path | None = None
    description: str | None = None
    tool_overrides: Mapping[str, Tool[Any]] = field(default_factory=dict)
    blind: bool = False

    def showing(self, key: object, make: Callable[[Picture], Picture], *, same_eye: bool = True) -> "Trial":
        """With a changed picture, made once for all of the image's questions."""
        picture = self.case.picture.derive(("control", key), lambda: make(self.case.picture))
        reference = self.reference if same_eye else self.reference.model_copy(update={"outline": None})
        return replace(
            self, case=Case(picture, self.case.question, self.case.eye if same_eye else None), reference=reference
        )

    def asking(self, question: Question) -> "Trial":
        return replace(self, case=replace(self.case, question=question))

    def with_truth(self, texts: list[str] | tuple[str, ...]) -> "Trial":
        truth = self.case.question.letters_of(texts) if self.reference.truth else None
        return replace(self, reference=self.reference.model_copy(update={"truth": truth}))


def _blank(trial: Trial, value: float) -> Trial:
    return trial.showing("blank", lambda picture: Picture(np.zeros_like(picture.shrunk().pixels)), same_eye=False)


def _other_image(trial: Trial, value: float) -> Trial:
    assert trial.other
    other = trial.other
    return trial.showing("other", lambda picture: load_picture(other), same_eye=False)


def _swap_sides(text: str) -> str:
    words = {"left": "right", "right": "left", "Left": "Right", "Right": "Left"}
    return re.sub(rf"\b({'|'.join(words)})\b", lambda match: words[match[0]], text)


def _mirror(trial: Trial, value: float) -> Trial:
    """Left and right swap, in the answer and in a description. Nasal and temporal stay."""
    question, reference, width = trial.case.question, trial.reference, trial.case.picture.width
    truth = question.texts_of(reference.truth or ())
    swapped = (
        [option for option in question.options if option not in truth]
        if reference.task == "L2a"
        else map(_swap_sides, truth)
    )
    outline = reference.outline and reference.outline.mirrored(width)
    trial = trial.showing("mirror", Picture.mirrored).with_truth(list(swapped))
    prompt = DESCRIPTION.sub(lambda line: _swap_sides(line[0]), question.prompt)
    return replace(
        trial,
        case=Case(trial.case.picture, replace(question, prompt=prompt), other_eye(trial.case.eye)),
        reference=trial.reference.model_copy(update={"eye": other_eye(reference.eye), "outline": outline}),
    )


def _with_description(question: Question, line: str) -> Question:
    instruction, _, rest = question.prompt.partition("\n")
    return replace(question, prompt=f"{instruction}\n{line}\n{rest}")


def _reworded(question: Question, text: str, options: tuple[str, ...]) -> Question:
    worded = Question.worded(text, options, question.several)
    line = DESCRIPTION.search(question.prompt)
    return _with_description(worded, line[0]) if line else worded


def _permute(trial: Trial, value: float) -> Trial:
    """Every option moves, so that a model that keeps its letter cannot keep its answer."""
    question = trial.case.question
    cycle = sorted(range(len(question.options)), key=lambda i: shuffled_place(trial.seed, trial.item.id + LETTERS[i]))
    options = tuple(question.options[cycle[cycle.index(index) - 1]] for index in range(len(cycle)))
    before, found, after = question.prompt.rpartition(listed(question.options))
    moved = replace(question, options=options, prompt=before + listed(options) + after)
    moved = moved if found else _reworded(question, question.text, options)
    return trial.asking(moved).with_truth(question.texts_of(trial.reference.truth or ()))


def _reword(trial: Trial, value: float) -> Trial:
    question, reference = trial.case.question, trial.reference
    side = re.search(r"left|right", question.text)
    wordings = [
        wording.format(side=side and side[0], lesion=reference.subtask.split("-", 2)[-1].replace("_", " ").lower())
        for wording in WORDINGS.get(reference.task, ())
        if side or "{side}" not in wording
    ]
    others = [wording for wording in wordings if wording != question.text] or [question.text]
    worded = _reworded(question, others[shuffled_place(trial.seed, trial.item.id)[0] % len(others)], question.options)
    return trial.asking(replace(worded, text=question.text) if question.is_glaucoma else worded)


def _blur(trial: Trial, share: float) -> Trial:
    def blurred(picture: Picture) -> Picture:
        return Picture(cv2.GaussianBlur(picture.pixels, (0, 0), share * max(picture.width, picture.height)))

    return trial.showing(("blur", share), blurred)


def _jpeg(trial: Trial, quality: float) -> Trial:
    return trial.showing(("jpeg", quality), lambda picture: load_picture(picture.jpeg(int(quality))))


def _brightness(trial: Trial, gain: float) -> Trial:
    return trial.showing(("brightness", gain), lambda picture: Picture(cv2.convertScaleAbs(picture.pixels, alpha=gain)))


def _described(trial: Trial, value: float) -> Trial:
    return trial.asking(_with_description(trial.item.question, f"Description: {trial.description}"))


def _oracle(trial: Trial, value: float) -> Trial:
    picture = trial.case.picture
    return replace(trial, tool_overrides=picture.derive("oracle", lambda: oracle_tools(trial.item.masks, picture)))


def _corrupt(trial: Trial, value: float) -> Trial:
    return replace(trial, tool_overrides=trial.case.picture.derive("corrupt", lambda: corrupted_tools(trial.seed)))


@dataclass(frozen=True)
class Control:
    """`values` is the default of its number, then the least and the most that it may be."""

    description: str
    apply: Callable[[Trial, float], Trial]
    values: tuple[float, float, float] | None = None


CONTROLS = {
    "blank": Control("A black image.", _blank),
    "other_image": Control("Another patient's image.", _other_image),
    "description_only": Control(
        "E-mode II's prompt with no image.", lambda trial, value: replace(_blank(trial, value), blind=True)
    ),
    "descriptions": Control("descriptions=FILE adds your own, from the columns image and description.", _described),
    "mirror": Control("The mirrored image, with left and right swapped in the answers.", _mirror),
    "permute": Control("The options in another order.", _permute),
    "reword": Control("Another wording of the instruction and the question.", _reword),
    "blur": Control("Gaussian blur, with sigma as a share of the longer side.", _blur, (0.004, 0.0001, 0.05)),
    "jpeg": Control("JPEG compression at a quality.", _jpeg, (15, 1, 100)),
    "brightness": Control("Brightness times a factor.", _brightness, (0.5, 0.01, 10)),
    "repeats": Control(
        "The same arm under further seeds, this many runs in all.",
        lambda trial, value: replace(trial, seed=trial.seed + int(value)),
        (3, 2, 50),
    ),
    "oracle": Control("Tools return the experts' masks. Privileged.", _oracle),
    "corrupt": Control("Tools return plausible results that say nothing of the eye.", _corrupt),
}


def expand_control(text: str) -> list[str]:
    """A control as typed, checked and written as arms store it. Repeats become one for each further seed."""
    name, _, argument = (part.strip() for part in text.partition("="))
    if name not in CONTROLS:
        raise unknown("control", name, CONTROLS)
    if name == "descriptions":
        if not argument:
            raise InputError("the control descriptions needs a table: descriptions=FILE")
        return [name]
    if (values := CONTROLS[name].values) is None:
        if argument:
            raise InputError(f"the control {name} takes no value")
        return [name]
    try:
        value = float(argument or values[0])
    except ValueError:
        value = np.nan
    if not values[1] <= value <= values[2]:
        raise InputError(f"the control {name} takes a number from {values[1]:g} to {values[2]:g}, not {argument!r}")
    return [f"repeat={n}" for n in range(1, int(value))] if name == "repeats" else [f"{name}={value:g}"]


def apply_control(control: str | None, trial: Trial) -> Trial:
    if control is None:
        return trial
    name, _, value = control.partition("=")
    return CONTROLS["repeats" if name == "repeat" else name].apply(trial, float(value or 0))
