"""Expert masks, read into outlines."""

from pathlib import Path

import numpy as np
from skimage import measure

from agentbench.bench.items import Masks
from agentbench.core.errors import BadImage, InputError
from agentbench.core.files import read_text
from agentbench.core.image import Array, Picture, open_image
from agentbench.tools.glaucoma.geometry import Outline, Polygon, centroid, circle, polygon, reach, trace_region

# Pixels. Small enough that a polygon's Dice and extent equal the mask's to three decimals.
SIMPLIFY_TOLERANCE = 0.4


def read_levels(path: Path, picture: Picture) -> Array:
    """A mask as one number a pixel. Alpha is dropped: it is full in masks that have one."""
    image = open_image(path)
    if image.size != (picture.width, picture.height):
        raise BadImage(
            f"{path}: the mask is {image.width}x{image.height} but its image is {picture.width}x{picture.height}"
        )
    if len(image.getbands()) == 1 and image.mode != "P":
        return np.asarray(image.convert("L") if image.mode == "1" else image)
    return np.asarray(image.convert("L"))


def read_region(path: Path, picture: Picture) -> Array:
    """A binary mask, or a share-of-experts map in which half of them count as inside."""
    levels = read_levels(path, picture)
    return np.asarray(levels > levels.dtype.type(0.45 * levels.max()))


def read_outline(masks: Masks | None, picture: Picture) -> Outline | None:
    if masks and masks.contours[0]:
        return Outline(disc=_mean_contour(masks.contours[0]), cup=_mean_contour(masks.contours[1]))
    if masks is None or (path := masks.combined or masks.disc) is None:
        return None
    if masks.combined:
        disc, cup = _three_levels(path, read_levels(path, picture))
    else:
        disc, cup = read_region(path, picture), read_region(masks.cup, picture) if masks.cup else None
    if len(edge := _edge(disc)) < 4:
        raise BadImage(f"{path}: the mask marks no disc")
    return Outline(disc=edge, cup=() if cup is None else _edge(cup))


def _mean_contour(paths: tuple[Path, ...]) -> Polygon:
    """The experts' mean, along rays from their common centre."""
    shapes = []
    for path in paths:
        try:
            shapes.append(np.array(read_text(path).split(), float).reshape(-1, 2))
        except (ValueError, InputError):
            shapes.append(np.zeros((0, 2)))
        if len(shapes[-1]) < 3 or not np.isfinite(shapes[-1]).all():
            raise BadImage(f"{path}: a contour needs three or more lines, each with an x and a y")
    if not shapes:
        return ()
    center = np.mean([centroid(shape) for shape in shapes], axis=0)
    radii = np.mean([reach(polygon(shape), center) for shape in shapes], axis=0)
    return polygon(center + circle(0, 0, 2) * radii[:, None])


def _edge(region: Array) -> Polygon:
    points = trace_region(region)
    return () if points is None else polygon(measure.approximate_polygon(points, SIMPLIFY_TOLERANCE))


def _three_levels(path: Path, levels: Array) -> tuple[Array, Array | None]:
    """Data sets code the levels differently, so go by place: background in the corners, cup innermost."""
    if len(np.unique(levels)) > 3:
        snapped = np.rint(levels / 127.5) * 127.5
        if np.mean(np.abs(levels - snapped) > 20) > 0.02:
            raise BadImage(f"{path}: a mask needs three levels at most (background, rim, cup)")
        levels = snapped
    corners, counts = np.unique(levels[[0, 0, -1, -1], [0, -1, 0, -1]], return_counts=True)
    disc = levels != corners[counts.argmax()]
    inside = [levels == level for level in np.unique(levels[disc])]
    if len(inside) < 2:
        return disc, None
    return disc, min(inside, key=lambda region: float(np.argwhere(region).var(axis=0).sum()))
