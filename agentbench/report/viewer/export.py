"""The viewer as one file to send: the scores of every case, and a choice of cases with small images."""

import base64
import io
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from PIL import Image

from agentbench.core.files import json_digest
from agentbench.report.viewer.columns import COLUMNS
from agentbench.report.viewer.page import page
from agentbench.report.viewer.resources import Resources

# Pixels on the longer side. A reader judges previews and close-ups; a trace's images only show what was sent.
JUDGED_PX, TRACE_PX = 640, 288
WEBP_QUALITY = {JUDGED_PX: 88, TRACE_PX: 70}


def exported_page(resources: Resources, limit: int) -> str:
    places = chosen_places(resources, limit)
    texts = resources.get("texts")
    data: dict[str, Any] = {
        "meta": resources.meta() | {"limit": limit},
        "summary": resources.get("summary"),
        "index": resources.cases.columns(resources.arms, places),
        "texts": [texts[place] for place in places],
    }
    cases = [resources.case(place) for place in places]
    for place, case in zip(places, cases, strict=True):
        data[f"case/{place}"] = case
        data[f"answers/{place}"] = resources.answers(place)
    for arm in range(len(resources.arms)):
        columns = resources.columns(arm, list(COLUMNS), places)
        data |= {f"column/{arm}/{name}": values for name, values in columns.items()}
    files = {digest: (resources.image(digest), size) for digest, size in _image_sizes(cases).items()}
    data["images"] = {digest: _data_url(path, size) for digest, (path, size) in files.items() if path}
    return page(data)


def chosen_places(resources: Resources, limit: int) -> list[int]:
    """Tasks take turns. Each gives first the cases on which arms disagree, and then those that are wrong."""
    cases = resources.cases
    outcomes = [cases.outcomes(run, arm) for run, arm in resources.arms]

    def interest(place: int) -> tuple[bool, bool, bool, str]:
        # Past its status, an outcome is its rightness and its letters.
        answers = {column[place][1:] for column in outcomes if column[place]}
        is_wrong = any(answer.startswith("0") for answer in answers)
        return not answers, len(answers) < 2, not is_wrong, json_digest(place)

    tasks: dict[str, dict[str, list[int]]] = {}
    for place in sorted(range(len(cases)), key=interest):
        subtask = cases.subtasks[place]
        tasks.setdefault(cases.task_of[subtask], {}).setdefault(subtask, []).append(place)
    # Every subtask gives one case before any gives a second, and among those firsts every task does.
    by_subtask = _in_turns(list(subtasks.values()) for subtasks in tasks.values())
    return sorted(_in_turns(by_subtask)[:limit])


def _in_turns(lists: Iterable[Sequence[Any]]) -> list[Any]:
    return [item for turn in zip_longest(*lists) for item in turn if item is not None]


def _image_sizes(cases: Sequence[list[dict[str, Any] | None]]) -> dict[str, int]:
    """Each image that the cases show, with the largest size that it is needed at."""
    traced: list[str | None] = []
    judged: list[str | None] = []
    for arm in (arm for case in cases for arm in case if arm):
        stored = [arm["preview"], arm["close_up"], *(further["preview"] for further in arm["further"])]
        judged += [arm["lesions"], *(picture["image"] for picture in stored if picture)]
        for event in (event for step in arm["steps"] for event in step["events"]):
            traced += [event.get("overlay"), *(image for turn in event.get("messages", ()) for image in turn["images"])]
    return dict.fromkeys(filter(None, traced), TRACE_PX) | dict.fromkeys(filter(None, judged), JUDGED_PX)


def _data_url(path: Path, size: int) -> str:
    buffer = io.BytesIO()
    with Image.open(path) as image:
        image.thumbnail((size, size))
        image.save(buffer, "WEBP", quality=WEBP_QUALITY[size], method=2)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
