"""Closer and clearer views for the model. They measure nothing."""

import cv2

from agentbench.core.errors import Declined
from agentbench.core.image import Picture
from agentbench.core.tool import Scene, Tool, View
from agentbench.tools.glaucoma.outline import DISC_VIEW_DIAMETERS
from agentbench.tools.imaging.landmarks import Landmarks, locate_landmarks
from agentbench.tools.imaging.window import Window, look

VIEW_PX = 672
# The macula lies within the vessel arcades, about two disc diameters around the fovea.
MACULA_DIAMETERS = 4


def _disc_view(picture: Picture, landmarks: Landmarks) -> Picture:
    """Cut from the original's own pixels."""
    window = landmarks.around_disc(DISC_VIEW_DIAMETERS)
    (x0, x1), (y0, y1) = (
        (max(0, round(middle - window.side / 2)), max(1, round(middle + window.side / 2)))
        for middle in (window.x, window.y)
    )
    return Picture(picture.pixels[y0:y1, x0:x1].copy())


def _on_fundus(landmarks: Landmarks) -> None:
    if landmarks.fundus_probability < 0.5:
        raise Declined("the image is not a fundus photograph")


def _disc(scene: Scene, landmarks: Landmarks) -> View:
    _on_fundus(landmarks)
    return View(caption="A close view of the optic disc.", picture=_disc_view(scene.picture, landmarks))


def _macula(scene: Scene, landmarks: Landmarks) -> View:
    _on_fundus(landmarks)
    if landmarks.fovea is None:
        raise Declined("no fovea was found")
    window = Window(*landmarks.fovea, landmarks.around_disc(MACULA_DIAMETERS).side)
    return View(caption="A close view of the macula.", picture=Picture(look(scene.picture, window, VIEW_PX)))


def _contrast(scene: Scene) -> View:
    colours = cv2.cvtColor(scene.picture.shrunk(VIEW_PX).pixels, cv2.COLOR_RGB2LAB)
    colours[..., 0] = cv2.createCLAHE(clipLimit=3).apply(colours[..., 0])
    picture = Picture(cv2.cvtColor(colours, cv2.COLOR_LAB2RGB))
    return View(caption="The image with its local contrast raised.", picture=picture)


def _caption(view: View) -> str:
    return view.caption


zoom_disc = Tool("zoom_disc", "Look closely at the optic disc.", _disc, (locate_landmarks,), tell=_caption)
zoom_macula = Tool("zoom_macula", "Look closely at the macula.", _macula, (locate_landmarks,), tell=_caption)
raise_contrast = Tool("raise_contrast", "Look at the image with more contrast.", _contrast, tell=_caption)
VIEWS = (zoom_disc, zoom_macula, raise_contrast)
