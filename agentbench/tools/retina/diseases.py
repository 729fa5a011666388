"""Disease findings and the retinopathy grade, from linear heads on a frozen encoder."""

import re

import numpy as np
from scipy.special import expit, softmax

from agentbench.core.frozen import Frozen
from agentbench.core.image import Array, Picture
from agentbench.core.tool import Scene, Tool
from agentbench.tools.imaging.landmarks import Landmarks, locate_landmarks
from agentbench.tools.imaging.networks import Network, network
from agentbench.tools.imaging.quality import Quality, assess_quality, require_whole_photograph
from agentbench.tools.imaging.window import field_of_view, look
from agentbench.tools.retina.lesions import LESIONS, Lesions, segment_lesions

ANY_DISEASE, RETINOPATHY = "any disease", "diabetic retinopathy"
AMD, WET_AMD = "age-related macular degeneration", "exudative age-related macular degeneration"
_AMD = r"(age.related macular degeneration|\bamd\b|\barmd\b)"
# How findings columns and questions name each disease.
DISEASES = {
    RETINOPATHY: r"diabetic retinopathy|proliferative retinopathy|\b(np|p)?dr\b",
    "glaucoma": r"glaucoma",
    "cataract": r"cataract",
    AMD: _AMD,
    WET_AMD: rf"(?<!non.)\b(wet|exudative|neovascular) {_AMD}",
    "hypertensive retinopathy": r"hypertensi",
    "pathological myopia": r"myopi",
    "drusen": r"drusen",
    "epiretinal membrane": r"epiretinal membrane|\berm\b",
    "myelinated nerve fibres": r"myelinated",
    "retinal vein occlusion": r"vein occlusion|\b[bc]?rvo\b",
}
GRADES = ("no", "mild nonproliferative", "moderate nonproliferative", "severe nonproliferative", "proliferative")


class Diseases(Frozen):
    """Each for equal prior odds."""

    probabilities: dict[str, float]


class Grade(Frozen):
    """0 to 4 on the international scale."""

    grade: int
    probabilities: tuple[float, ...]


def diseases_named(text: str) -> list[str]:
    return [name for name, pattern in DISEASES.items() if re.search(pattern, text.lower())]


def whole_view(picture: Picture, size: int) -> Array:
    return look(picture, field_of_view(picture), size)


def lesion_features(lesions: Lesions) -> Array:
    """Counts, sizes and spread: the scale's rules go by these."""
    burdens = [lesions.found[lesion] for lesion in LESIONS]
    rows = [(np.log1p(b.count), np.log1p(50 * (b.disc_areas or 0)), len(b.sectors or ())) for b in burdens]
    return np.array(rows, np.float32).ravel()


def _features(net: Network, picture: Picture) -> Array:
    from agentbench.tools.imaging.encoder import encoder, pooled

    return pooled(encoder(net.about["encoder"]).tokens([whole_view(picture, net.about["size"])]))


def _find(scene: Scene, landmarks: Landmarks, quality: Quality) -> Diseases:
    require_whole_photograph(landmarks, quality)
    net = network("diseases", scene.weights)
    chances = expit(net(_features(net, scene.picture))[0][0]).astype(float).round(4)
    return Diseases(probabilities=dict(zip(net.about["classes"], chances.tolist(), strict=True)))


def _grade(scene: Scene, lesions: Lesions) -> Grade:
    net = network("grade", scene.weights)
    features = np.hstack([_features(net, scene.picture), lesion_features(lesions)[None]])
    chances = softmax(net(features)[0][0]).astype(float).round(4)
    return Grade(grade=int(chances.argmax()), probabilities=tuple(chances.tolist()))


def _tell(found: Diseases) -> str:
    ranked = sorted(found.probabilities.items(), key=lambda pair: -pair[1])
    return f"Probabilities: {', '.join(f'{name} {chance:.2f}' for name, chance in ranked)}."


find_diseases = Tool(
    "find_diseases",
    "Estimate the probability of common diseases, such as diabetic retinopathy, AMD, cataract and myopia.",
    _find,
    needs=(locate_landmarks, assess_quality),
    tell=_tell,
    weights=("diseases.onnx",),
)
grade_retinopathy: Tool[Grade] = Tool(
    "grade_retinopathy",
    "Grade diabetic retinopathy, from none to proliferative.",
    _grade,
    needs=(segment_lesions,),
    tell=lambda found: f"Grade: {GRADES[found.grade]} {RETINOPATHY} ({max(found.probabilities):.2f}).",
    weights=("grade.onnx",),
)
