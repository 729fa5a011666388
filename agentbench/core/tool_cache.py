"""Runs tools off the event loop, once for each picture, whichever cases and arms ask."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from agentbench.core.errors import Declined, InputError, Outage
from agentbench.core.image import Picture
from agentbench.core.tool import Scene, Tool

# One image's cases run close together, so a short memory is enough. An overlay takes up to 2 MB.
KEPT_OUTCOMES = 128


@dataclass(frozen=True)
class Outcome:
    """`found` is the result, or the reason why the tool declined."""

    key: Hashable
    found: BaseModel | str
    overlay: Picture | None
    seconds: float

    def result(self) -> BaseModel:
        if isinstance(self.found, str):
            raise Declined(self.found)
        return self.found


class ToolCache:
    """Keyed by pixels, tool, eye side, weights folder, and the keys of the results that the tool was given."""

    def __init__(self) -> None:
        self._work: OrderedDict[Hashable, asyncio.Future[Outcome]] = OrderedDict()

    async def outcome(
        self, tool: Tool[Any], scene: Scene, needed: Sequence[Outcome | None], arguments: Mapping[str, Any]
    ) -> Outcome:
        inputs = [outcome.result() if outcome else None for outcome in needed]
        picture = scene.picture
        digest = await asyncio.shield(
            picture.derive("hashing", lambda: asyncio.ensure_future(asyncio.to_thread(lambda: picture.digest)))
        )
        key = (
            digest,
            tool,
            scene.eye,
            scene.weights,
            tuple(outcome and outcome.key for outcome in needed),
            to_json(arguments),
        )
        if key not in self._work:
            self._work[key] = asyncio.ensure_future(asyncio.to_thread(_run, key, tool, scene, inputs, arguments))
        self._work.move_to_end(key)
        work = self._work[key]
        while len(self._work) > KEPT_OUTCOMES:
            self._work.popitem(last=False)
        return await asyncio.shield(work)


def _run(
    key: Hashable, tool: Tool[Any], scene: Scene, inputs: list[BaseModel | None], arguments: Mapping[str, Any]
) -> Outcome:
    # The thread's own processor time, which does not grow when many cases share the cores.
    start = time.thread_time()
    try:
        result = tool.run(scene, *inputs, **arguments)
    except Declined as declined:
        return Outcome(key, str(declined), None, round(time.thread_time() - start, 4))
    except InputError as error:
        # Such as an encoder that cannot be fetched: no fault of the graph's, and the same for every case.
        raise Outage(f"the tool {tool.name} cannot run: {error}", fatal=True) from None
    seconds = round(time.thread_time() - start, 4)
    if not isinstance(result, BaseModel):
        raise TypeError(f"the tool {tool.name} returned {type(result).__name__}, not a pydantic model")
    return Outcome(key, result, tool.draw(scene.picture, result) if tool.draw else None, seconds)
