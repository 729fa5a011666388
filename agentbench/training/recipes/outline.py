"""Trains the disc and cup network. Cross-validation gives its held-out results and its calibration."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from numpy.random import Generator

from agentbench.core.errors import InputError
from agentbench.core.image import Array
from agentbench.tools.glaucoma.geometry import Outline, filled
from agentbench.tools.glaucoma.outline import VIEW_DIAMETERS
from agentbench.tools.imaging.networks import Network
from agentbench.tools.imaging.window import Window, luminance, standardised
from agentbench.training import augment
from agentbench.training.card import Job, Say, markdown_table, save_card, save_network
from agentbench.training.examples import Example, assign_folds, load_examples, sampling_weights
from agentbench.training.fit import fit, segmentation_loss
from agentbench.training.held_out import compact, save_held_out
from agentbench.training.recipes.calibration import measure, outline_results, require_both_classes, save_calibration
from agentbench.training.warm_start import load_convolutions

SIZE, STEPS, BATCH = 128, 2100, 12
RATE, FURTHER_RATE = 1.5e-3, 2e-4

ABOUT = """Outlines the optic disc and cup. A segmentation-models-pytorch U-Net on the first three stages of an
ImageNet ResNet-18 (timm, Apache 2.0). It reads the brightness of a 128 px view, 1.6 disc diameters wide.
Training imitates other cameras: colour, lighting, haze, resolution, noise, compression and tight crops."""
LIMITS = """- It draws the cup as its training experts did, and experts differ: healthy cups are larger
  in Drishti-GS than in REFUGE.
- A photograph shows pallor and vessel bends, not depth. Pale or tilted discs and wide atrophy mislead it.
- Under about 60 px a disc, the cup is a rough estimate."""


class OutlineNetwork(torch.nn.Module):
    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.unet = smp.Unet(
            "tu-resnet18",
            encoder_weights=pretrained or None,
            encoder_depth=4,
            decoder_channels=(96, 48, 24, 8),
            in_channels=1,
            classes=2,
        )

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        # The gain lets a short training reach confident logits.
        return (self.unet(pixels) * 3,)


def train_outline(job: Job, say: Say) -> str:
    examples = [
        example
        for example in load_examples(job.data, lambda item: bool(item.masks))
        if example.outline and example.outline.cup
    ]
    folds = assign_folds(examples, job.folds, job.seed) if examples else []
    if len(set(folds)) < job.folds:
        raise InputError(f"{job.data[0]}: outlines need disc and cup masks for at least {job.folds} patients")
    diagnoses = [example.reference.glaucoma for example in examples]
    if diagnosed := any(diagnosis is not None for diagnosis in diagnoses):
        require_both_classes(job, diagnoses)
    steps, measured = job.steps or STEPS, []
    for held in range(job.folds):
        say(f"fold {held + 1} of {job.folds}")
        rest = [example for example, fold in zip(examples, folds, strict=True) if fold != held]
        net = Network(_train(rest, max(1, steps * len(rest) // len(examples)), job.seed, say))
        measured += [measure(job, net, e, held) for e, fold in zip(examples, folds, strict=True) if fold == held]
        say(markdown_table(outline_results(measured)))
    say("all images")
    exported = _train(examples, steps, job.seed, say)
    calibration = "The data have no diagnoses, so the cutoffs were not refitted. Run `agentbench train calibration`."
    if diagnosed:
        calibration = save_calibration(job, measured, "outline")
    save_network(job, "outline", exported, examples)
    save_held_out(job, "outline", [(eye.example, compact(eye.outline)) for eye in measured if eye.outline])
    method = (
        f"{job.folds}-fold cross-validation by patient, end to end from each file: the landmark network finds the "
        "disc, and a network trained on the other folds outlines it. The saved network was then trained on all "
        "folds. The CDR is set against the experts' stated mean where the data give one, else their mask."
    )
    results = markdown_table(outline_results(measured))
    card = save_card(job, "outline", examples, about=ABOUT, method=method, results=results, limits=LIMITS)
    return f"{card}\n{calibration}"


def _train(examples: Sequence[Example], start: Path | None, steps: int, seed: int, say: Say) -> OutlineNetwork:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    model = OutlineNetwork(pretrained=start is None)
    if start:
        load_convolutions(model, start)
        # Edges and textures are learnt already, and these layers are the costliest to train.
        for name in ("conv1", "layer1"):
            model.unet.encoder.model[name].requires_grad_(False)
    chances = sampling_weights([(example.reference.source, example.reference.glaucoma) for example in examples])
    marked = [(example, example.outline) for example in examples if example.outline]
    fit(
        model,
        lambda: _draw(rng, *marked[rng.choice(len(marked), p=chances)]),
        lambda logits, masks: segmentation_loss(logits, masks).mean(),
        steps=steps,
        batch_size=BATCH,
        rate=FURTHER_RATE if start else RATE,
        say=say,
    )
    return model


def _draw(rng: Generator, example: Example, outline: Outline) -> tuple[Array, Array]:
    diameter = outline.diameter * example.scale
    # Mostly as the second look frames the disc, and at times as far off as a first look can be.
    slack = 2.2 if rng.random() < 0.3 else 1
    x, y = np.array(outline.center) * example.scale + rng.normal(0, 0.04 * slack, 2) * diameter
    window = Window(x, y, diameter * VIEW_DIAMETERS * np.exp(rng.normal(0, 0.08 * slack)))
    view = augment.Framing.random(rng, window, SIZE, degrees=25)
    pixels = view.pixels(example.picture.pixels)
    disc, cup = (view.points(np.array(shape) * example.scale) for shape in (outline.disc, outline.cup))
    masks = np.dstack([filled(disc, SIZE), filled(cup, SIZE)])
    middle, extent = (disc.min(axis=0) + disc.max(axis=0)) / 2, np.ptp(disc, axis=0)
    if rng.random() < 0.3:
        pixels, masks = _resize_cup(rng, pixels, masks, middle, extent.mean() / 2)
    if rng.random() < 0.25:
        pixels = augment.cropped(pixels, *(middle + rng.normal(0, 1.5, 2)), *(extent * rng.uniform(0.98, 1.35)))
    pixels = augment.another_camera(rng, pixels, coarsest=3, grey_share=0)
    return standardised(luminance(pixels)), masks.transpose(2, 0, 1)


def _resize_cup(rng: Generator, pixels: Array, masks: Array, middle: Array, radius: float) -> tuple[Array, Array]:
    """Swell or shrink the disc's middle, so that the network finds the cup's edge instead of assuming its size."""
    rows, columns = np.mgrid[:SIZE, :SIZE] - middle[::-1, None, None]
    pull = 1 + rng.uniform(-0.35, 0.3) * (1 - np.hypot(rows, columns) / radius).clip(0)
    across, down = ((columns * pull + middle[0]).astype(np.float32), (rows * pull + middle[1]).astype(np.float32))
    return cv2.remap(pixels, across, down, cv2.INTER_CUBIC), cv2.remap(masks, across, down, cv2.INTER_LINEAR)
