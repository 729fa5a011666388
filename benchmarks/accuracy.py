"""The shipped tools on images that they never saw: ODIR's glaucoma, eye side, and IDRiD's test set.

python benchmarks/accuracy.py SOURCES
"""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from agentbench.bench.suites.glaucoma.photographs import load_photographs
from agentbench.bench.suites.masks import read_outline
from agentbench.bench.suites.roc import auc, ranked_scores
from agentbench.core.errors import Declined
from agentbench.core.image import load_picture
from agentbench.core.tool import Scene
from agentbench.tools.glaucoma.probability import estimate_glaucoma
from agentbench.tools.imaging.fingerprint import Fingerprints, fingerprint
from agentbench.tools.imaging.landmarks import locate_landmarks
from agentbench.tools.imaging.networks import network
from agentbench.tools.retina.lesions import lesion_chances
from agentbench.training.card import markdown_table
from agentbench.training.examples import Example
from agentbench.training.recipes.lesions import precision_areas, read_drawn


def odir(folder: Path) -> None:
    seen, sides, diagnosed = Fingerprints(network("landmarks", None).about["fingerprints"]), [], []
    for item in load_photographs(folder).items:
        scene, chance = Scene(load_picture(item.path)), np.nan
        if fingerprint(scene.picture) not in seen:
            sides.append(locate_landmarks(scene).eye == item.reference.eye)
        if item.reference.glaucoma is not None:
            with suppress(Declined):
                chance = estimate_glaucoma(scene).probability
            diagnosed.append((item.reference.glaucoma, chance))
        scene.picture.forget()
    print(f"ODIR eye side: {np.mean(sides):.3f} of {len(sides)} held-out photographs")
    labels, chances = np.array(diagnosed).T
    for name, rows in (("all, ungradable as wrong", labels >= 0), ("gradable", ~np.isnan(chances))):
        truth = labels[rows] > 0
        scores = ranked_scores(truth, chances[rows])
        balanced = ((scores[truth] >= 0.5).mean() + (scores[~truth] < 0.5).mean()) / 2
        counts = f"{truth.sum()} glaucoma, {(~truth).sum()} normal"
        print(f"ODIR glaucoma ({name}; {counts}): AUC {auc(truth, scores)[0]:.3f}, balanced accuracy {balanced:.3f}")


def idrid_lesions(folder: Path) -> None:
    drawn = []
    for item in load_photographs(folder).items:
        if item.masks and item.reference.split == "test":
            picture = load_picture(item.path)
            drawn.append(read_drawn(Example(item, picture, 1, read_outline(item.masks, picture), "")))
    chances = [lesion_chances(network("lesions", None), photo.view.astype(np.float32)) for photo in drawn]
    print(markdown_table(precision_areas(drawn, chances)))


if __name__ == "__main__":
    odir(Path(sys.argv[1], "ODIR"))
    idrid_lesions(Path(sys.argv[1], "IDRiD"))
