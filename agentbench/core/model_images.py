"""Every arm's models see images at one size, whatever a node hands in."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from agentbench.core.image import Picture
from agentbench.core.model import Message
from agentbench.core.recording import Conditions


async def sized_messages(messages: Sequence[Message], conditions: Conditions, sees: bool) -> tuple[Message, ...]:
    """The messages with their images resized and encoded, or with none for a blind arm or a text-only model."""
    if conditions.blind or not sees:
        return tuple(replace(message, images=()) for message in messages)
    sized = []
    for message in messages:
        images = [await _sized(image, conditions.image_size, conditions.stretch) for image in message.images]
        sized.append(replace(message, images=tuple(images)))
    return tuple(sized)


async def _sized(image: Picture, size: int, stretch: bool) -> Picture:
    """Done once for all of an image's cases, and off the event loop."""

    def prepare() -> Picture:
        sized = image.resized(size, stretch=stretch)
        sized.png()
        return sized

    work = image.derive(("sent", size, stretch), lambda: asyncio.get_running_loop().run_in_executor(None, prepare))
    return work.result() if work.done() else await asyncio.shield(work)


def blank_like(image: Picture, conditions: Conditions) -> Picture:
    """A stand-in of the size at which an image is sent, for counting its tokens."""
    size = conditions.image_size
    if conditions.stretch:
        return _blank(size, size)
    scale = size / max(image.width, image.height)
    return _blank(max(1, round(image.width * scale)), max(1, round(image.height * scale)))


@lru_cache(maxsize=8)
def _blank(width: int, height: int) -> Picture:
    return Picture(np.zeros((height, width, 3), np.uint8))
