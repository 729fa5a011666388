import json

import pytest

from agentbench.agents.findings import Findings
from agentbench.agents.fundus.anatomy import modality_verdict, side_verdict
from agentbench.agents.fundus.diseases import disease_verdict
from agentbench.agents.fundus.lesions import lesion_letters
from agentbench.agents.fundus.topics import topic_of
from agentbench.bench.suites.funbench.wordings import WORDINGS
from agentbench.core.case import Question
from agentbench.tools.retina.diseases import AMD, ANY_DISEASE, WET_AMD
from agentbench.tools.retina.lesions import Burden

YES_NO = ("Yes", "No")
COUNTS = ("Not observed in the image", "No more than 5", "Between 5 and 15", "More than 15 ")
SIZES = ("No more than 0.5 disc area", "Between 0.5 and 1.0 disc area", "Not observed in the image")
TOPICS = {
    "L1": "modality",
    "L2": "anatomy",
    "L3": "lesions",
    "L4a": "diseases",
    "L4b": "diseases",
    "L4c": "grade",
    "L4d": "diseases",
}


def chosen(question, verdict):
    return verdict and list(question.texts_of(verdict.letters))


def test_every_released_shape_is_routed_in_its_own_words_and_in_ours(shared):
    for path in (p for p in (shared / "data/funbench").rglob("L*.json") if "predictions" not in p.parts):
        wanted = "other" if "Fluid" in path.name else TOPICS.get(path.name[:2]) or TOPICS[path.name[:3]]
        ours = [
            w.format(side="left", lesion=path.stem.rpartition("-")[2].replace("_", " "))
            for w in WORDINGS[path.name[:3]]
        ]
        for raw in (record["raw_data"] for record in json.loads(path.read_text())["data"].values()):
            topics = {topic_of(Question.worded(text, tuple(raw["options"]))) for text in (raw["question"], *ours)}
            assert topics == {wanted} or (wanted == "other" and not topics & {"lesions", "grade"}), (path.name, raw)


@pytest.mark.parametrize(
    ("text", "options", "topic"),
    [
        ("Pick one.", ("OD (right)", "OS (left)"), "anatomy"),
        ("Any cotton-wool spots?", YES_NO, "lesions"),
        ("Is there a vitreous hemorrhage?", YES_NO, "other"),
        ("Is the nerve glaucomatous?", ("No", "Yes"), "glaucoma"),
        ("Rate the DR.", ("None", "Mild", "Moderate", "Severe", "PDR"), "grade"),
        ("Are the vessels abnormal?", YES_NO, "other"),
        ("How old is the patient?", ("Young", "Old"), "other"),
    ],
)
def test_wordings_that_it_has_not_seen(text, options, topic):
    assert topic_of(Question.worded(text, options)) == topic


@pytest.mark.parametrize(
    ("text", "options", "answer"),
    [
        ("Which is leftmost?", ("Fovea", "Optic disc"), ["Fovea"]),
        ("Which lies on the right-hand side?", ("Macula", "Optic nerve head"), ["Optic nerve head"]),
        ("On which side of the picture is the fovea?", ("Left", "Right"), ["Left"]),
        ("Which eye?", ("Left", "Right"), ["Right"]),
        ("Which is brighter?", ("Fovea", "Optic disc"), None),
    ],
)
def test_sides_in_a_right_eye(text, options, answer):
    question = Question.worded(text, options)
    assert chosen(question, side_verdict(question, Findings(eye="right"), True)) == answer


def test_a_modality_is_not_taken_for_its_lookalike():
    options = (
        "Optical coherence tomography angiography",
        "Wide field fundus photography",
        "Color fundus photography",
        "Optical coherence tomography",
    )
    question = Question.worded("Which?", options)
    answers = [
        chosen(question, modality_verdict(question, Findings(modality=name)))
        for name in ("OCT", "colour fundus", "other")
    ]
    assert answers == [[options[3]], [options[2]], None]


@pytest.mark.parametrize(
    ("options", "count", "areas", "letters"),
    [
        (COUNTS, 0, 0, "A"),
        (COUNTS, 5, 1, "B"),
        (COUNTS, 15, 1, "C"),
        (COUNTS, 16, 1, "D"),
        (SIZES, 1, 0.5, "A"),
        (SIZES, 1, 0.51, "B"),
        (SIZES, 1, None, ""),
    ],
)
def test_a_bin_includes_its_upper_edge(options, count, areas, letters):
    burden = Burden(count=count, disc_areas=areas, sectors=None)
    assert lesion_letters(Question.worded("Haemorrhage?", options), burden) == tuple(letters)


@pytest.mark.parametrize(
    ("text", "options", "answer"),
    [
        ("Is this retina healthy?", YES_NO, ["No"]),
        ("Is the eye free of disease?", YES_NO, ["No"]),
        ("Does it show cataract?", YES_NO, ["No"]),
        ("Does it show retinitis?", ("Cataract", "Retinitis pigmentosa", "No abnormality"), None),
        ("Which AMD?", (f"No any {AMD}", f"Nonexudative {AMD}", f"Exudative {AMD}"), [f"Nonexudative {AMD}"]),
        ("Which AMD?", (f"No any {AMD}", f"Early {AMD}", f"Late {AMD}"), None),
    ],
)
def test_diseases_in_an_eye_with_dry_amd(text, options, answer):
    question, chances = Question.worded(text, options), {ANY_DISEASE: 0.9, AMD: 0.9, WET_AMD: 0.1, "cataract": 0.1}
    assert chosen(question, disease_verdict(question, chances, "")) == answer
