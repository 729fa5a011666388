"""A tool with its own weights and its own finding, used after step 4.

agentbench run --graph examples/own_tool.py:graph --tool examples/own_tool.py:pallor --weights examples/weights
"""

import json

from pydantic import BaseModel

from agentbench import Declined, Scene, Tool, glaucoma


class Pallor(BaseModel):
    disc_pallor: float


def measure(scene: Scene, landmarks) -> Pallor:
    """Green over red in the disc, in standard deviations from healthy eyes."""
    if scene.weights is None or landmarks.disc_center is None:
        raise Declined("it needs --weights, and a disc")
    healthy = json.loads((scene.weights / "pallor.json").read_text())
    x, y = map(int, landmarks.disc_center)
    reach = int(landmarks.disc_diameter / 3)
    red, green, _ = scene.picture.pixels[max(0, y - reach) : y + reach, max(0, x - reach) : x + reach].mean(axis=(0, 1))
    return Pallor(disc_pallor=round((green / red - healthy["mean"]) / healthy["deviation"], 2))


pallor = Tool(
    "pallor", "Measure how pale the disc is.", measure, ("locate_landmarks",), weights=("pallor.json",), findings=dict
)


async def look_at_colour(state: glaucoma.State, runtime) -> dict:
    return {"findings": {"extra": dict(await runtime.context.use(pallor))}}


graph = glaucoma.build(after={"look_for_signs": look_at_colour})
