"""Trains the lesion network on patches, then chooses its probability levels on the training photographs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from numpy.random import Generator
from sklearn.metrics import average_precision_score
from torch.nn import functional

from agentbench.bench.suites.masks import read_region
from agentbench.core.errors import InputError
from agentbench.core.image import Array, load_picture
from agentbench.tools.glaucoma.geometry import ISNT, filled
from agentbench.tools.imaging.networks import Network
from agentbench.tools.retina.lesions import (
    FIELD_PX,
    LESIONS,
    Levels,
    count_of,
    kept,
    lesion_chances,
    lesion_view,
    sectors_of,
)
from agentbench.training.card import Job, Say, markdown_table, save_card, save_network
from agentbench.training.examples import Example, assign_folds, load_examples
from agentbench.training.fit import fit, to_onnx

PATCH, STEPS, BATCH = 96, 4200, 20
HELD_OUT_ONE_IN = 6
LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)

ABOUT = f"""Segments microaneurysms, haemorrhages, and hard and soft exudates. A segmentation-models-pytorch U-Net
on the first three stages of an ImageNet ResNet-18 (timm, Apache 2.0), which reads local contrast in the whole
field at {FIELD_PX} px. Three probability levels for each lesion are chosen on these photographs: one for the best
Dice, one for the truest count, and one for the truest sectors."""
LIMITS = """- It learnt from eyes that all have retinopathy. In a healthy eye it can mark a few false lesions.
- Drusen, laser scars, myelinated fibres and dust on the lens can pass for lesions.
- Lesions that touch count as one, and the smallest microaneurysms are lost at this size."""


@dataclass(frozen=True)
class Drawn:
    """A view, the share of each pixel that each lesion and the disc cover (of 255), and the experts' counts."""

    view: Array
    masks: Array
    counts: list[int]
    center: Array | None
    spots: list[Array]


class LesionNetwork(torch.nn.Module):
    """Also outlines the disc, which teaches it that this bright patch is no exudate."""

    def __init__(self) -> None:
        super().__init__()
        self.unet = smp.Unet(
            "tu-resnet18",
            encoder_weights=True,
            encoder_depth=4,
            decoder_channels=(64, 32, 16, 16),
            classes=len(LESIONS) + 1,
        )

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        # The maps are nearly all background, so they start there.
        return (self.unet(pixels).float() * 2 - 4,)


def train_lesions(job: Job, say: Say) -> str:
    examples = [
        example
        for example in load_examples(job.data, lambda item: bool(item.masks and item.masks.lesions))
        if example.item.masks and len(example.item.masks.lesions) == len(LESIONS)
    ]
    folds = assign_folds(examples, HELD_OUT_ONE_IN, job.seed) if examples else []
    drawn = [read_drawn(example) for example in examples]
    training = [photo for photo, fold in zip(drawn, folds, strict=True) if fold]
    for index, lesion in enumerate(LESIONS):
        if not any(photo.counts[index] for photo in training):
            raise InputError(f"{job.data[0]}: lesions need several photographs with a {lesion}_mask")
    rng = np.random.default_rng(job.seed)
    torch.manual_seed(job.seed)
    model = LesionNetwork()
    draw = partial(_draw, rng, training)
    fit(model, draw, _loss, steps=job.steps or STEPS, batch_size=BATCH, rate=1.5e-3, say=say)
    exported = to_onnx(model, (3, FIELD_PX, FIELD_PX), ["logits"])
    say("choosing the probability levels")
    net = Network(exported)
    chances = [lesion_chances(net, photo.view.astype(np.float32)) for photo in drawn]
    levels = {
        lesion: _levels(drawn, [planes[index] for planes in chances], index).model_dump()
        for index, lesion in enumerate(LESIONS)
    }
    held_out = [index for index, fold in enumerate(folds) if not fold]
    save_network(job, "lesions", exported, examples, levels=levels)
    return save_card(
        job,
        "lesions",
        examples,
        about=ABOUT,
        method="A sixth of the patients was left out of the network's training. AUPR is over all their pixels.",
        results=markdown_table(precision_areas([drawn[i] for i in held_out], [chances[i] for i in held_out])),
        limits=LIMITS,
    )


def read_drawn(example: Example) -> Drawn:
    assert example.item.masks
    picture = load_picture(example.item.path)
    field, view = lesion_view(picture)
    masks, counts = np.zeros((FIELD_PX, FIELD_PX, len(LESIONS) + 1), np.uint8), [0] * len(LESIONS)
    for index, lesion in enumerate(LESIONS):
        if path := example.item.masks.lesions[lesion]:
            region = read_region(path, picture)
            masks[..., index] = field.sample(region.astype(np.uint8) * 255, FIELD_PX)
            counts[index] = count_of(region)
    center = None
    if example.outline:
        masks[..., -1] = filled(field.to_view(np.array(example.outline.disc), FIELD_PX), FIELD_PX) * 255
        center = field.to_view(np.array(example.outline.center), FIELD_PX)
    regions = [*(masks.transpose(2, 0, 1) > 127), view.any(axis=2)]
    spots = [np.argwhere(region)[:, ::-1].astype(np.int16) for region in regions]
    return Drawn(view.astype(np.float16), masks, counts, center, spots)


def _draw(rng: Generator, photos: Sequence[Drawn]) -> tuple[Array, Array]:
    """Around a lesion of each kind, the disc, or anywhere in the field."""
    while True:
        photo = photos[int(rng.integers(len(photos)))]
        if len(spots := photo.spots[rng.choice(6, p=(0.12, 0.17, 0.1, 0.17, 0.05, 0.39))]):
            break
    x, y = spots[rng.integers(len(spots))] + rng.uniform(-0.4, 0.4, 2) * PATCH
    left, top = (int(np.clip(at - PATCH, 0, FIELD_PX - 2 * PATCH)) for at in (x, y))
    around = np.s_[top : top + 2 * PATCH, left : left + 2 * PATCH]
    turn = cv2.getRotationMatrix2D((x - left, y - top), rng.uniform(0, 360), np.exp(rng.normal(0, 0.13)))
    turn[:, 2] += np.array([left - x, top - y]) + PATCH / 2
    view: Array = cv2.warpAffine(photo.view[around].astype(np.float32), turn, (PATCH, PATCH), flags=cv2.INTER_CUBIC)
    masks = np.stack([cv2.warpAffine(m, turn, (PATCH, PATCH)) for m in photo.masks[around].transpose(2, 0, 1)])
    lit = view.any(axis=2, keepdims=True)
    mixing = np.diag(np.exp(rng.normal(0, 0.2) + rng.normal(0, (0.2, 0.1, 0.45)))) + rng.normal(0, 0.06, (3, 3))
    view = cv2.transform(view, mixing)
    if rng.random() < 0.35:
        view += (view - cv2.GaussianBlur(view, (0, 0), rng.uniform(0.7, 1.3))) * rng.uniform(-1, 0.6)
    if rng.random() < 0.35:
        view += rng.standard_normal(view.shape, np.float32) * rng.uniform(0, 0.2) * lit
    step = rng.choice([1, -1])
    return view.transpose(2, 0, 1)[..., ::step], masks[..., ::step] / np.float32(255)


def _loss(logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """Dice is taken over the batch, since most patches lack most lesions."""
    chance, over = logits.sigmoid(), (0, 2, 3)
    overlap = (2 * (chance * masks).sum(over) + 10) / ((chance**2 + masks**2).sum(over) + 10)
    return 6 * functional.binary_cross_entropy_with_logits(logits, masks) + (1 - overlap)[:-1].mean()


def _levels(photos: Sequence[Drawn], chances: Sequence[Array], index: int) -> Levels:
    pairs = list(zip(photos, chances, strict=True))
    truths = [photo.masks[..., index] > 127 for photo in photos]

    def dice(level: float) -> float:
        sums = [(((c > level) & t).sum(), (c > level).sum() + t.sum()) for c, t in zip(chances, truths, strict=True)]
        both, either = np.sum(sums, axis=0)
        return float(2 * both / max(either, 1))

    extent = max(LEVELS, key=dice)

    def miscount(level: float) -> float:
        return sum(abs(np.log1p(count_of(kept(c, extent, level))) - np.log1p(p.counts[index])) for p, c in pairs)

    def marked(masks: Sequence[Array]) -> Array:
        found = [sectors_of(m, p.center, "right") for m, p in zip(masks, photos, strict=True) if p.center is not None]
        return np.array([name in sectors for sectors in found for name in ISNT], bool)

    def placement(level: float) -> float:
        ours = marked([kept(c, extent, level) for c in chances])
        return float((ours & true).sum() / max(true.sum(), 1) + (~ours & ~true).sum() / max((~true).sum(), 1))

    true = marked(truths)
    counted = min((level for level in LEVELS if level >= extent), key=miscount)
    placed = max((level for level in LEVELS if level >= counted), key=placement)
    return Levels(extent=extent, counted=counted, placed=placed)


def precision_areas(photos: Sequence[Drawn], chances: Sequence[Array]) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for index, lesion in enumerate(LESIONS):
        truth = np.concatenate([photo.masks[..., index].ravel() > 127 for photo in photos])
        scores = np.concatenate([planes[index].ravel() for planes in chances]).round(4)
        area = float(average_precision_score(truth, scores)) if truth.any() else None
        rows.append({"Lesion": lesion.replace("_", " "), "Images": len(photos), "AUPR": area})
    return rows
