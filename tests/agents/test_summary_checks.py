"""Summaries held against the findings. Each case is model-written and model-labelled."""

import pytest

from agentbench.agents.findings import Findings
from agentbench.agents.glaucoma.reading import (
    agrees_with,
    contradictions,
)
from agentbench.agents.glaucoma.report import write_report
from agentbench.agents.glaucoma.report_form import fill_form
from tests.support.reports import LEVELS, STATED, report

SICK = Findings.by(
    "measured",
    vertical_cdr=0.78,
    horizontal_cdr=0.6,
    cdr_cutoff=0.57,
    isnt_order="S>N>I>T",
    isnt_violations=("I<S",),
    rim_status=LEVELS,
    signs={"notching": "present", "rnfl_defect": "absent"},
    glaucoma_probability=0.93,
)
WELL = Findings.by(
    "measured",
    vertical_cdr=0.42,
    cdr_cutoff=0.57,
    isnt_violations=(),
    rim_status=dict.fromkeys(LEVELS, "normal"),
    signs={"notching": "absent"},
    glaucoma_probability=0.08,
)
OF_THE_SICK_EYE = [
    "The vertical CDR is 0.78.",
    "A cup-to-disc ratio of about 0.8 speaks for glaucoma.",
    "The probability of glaucoma is 93%.",
    "There is a 93% probability of glaucoma.",
    "The automated probability is high.",
    "The cup is markedly enlarged.",
    "The cup is not small.",
    "There is notching.",
    "With no haemorrhage but a clear notch, glaucoma is likely.",
    "The inferior rim is thin.",
    "There is thinning of the superior rim.",
    "The ISNT rule is violated.",
    "The rim does not follow the ISNT rule.",
    "The rim is not healthy.",
]
OF_THE_WELL_EYE = [
    "CDR 0.42.",
    "The optic disc appears normal.",
    "The optic nerve head looks healthy, with sharp margins.",
    "This is a normal-appearing optic disc.",
    "The appearance of the disc is unremarkable.",
    "The automated probability (0.08) is low.",
    "The cup is not enlarged.",
    "There is no cupping.",
    "A small cup speaks against glaucoma.",
    "The CDR is within normal limits.",
    "There is no notching or haemorrhage.",
    "Notching is absent.",
    "The absence of a notch is reassuring.",
    "There is no rim thinning.",
    "No inferior thinning is seen.",
    "The neuroretinal rim is healthy.",
    "The ISNT rule is preserved.",
    "No assessed finding points to glaucoma.",
]


@pytest.mark.parametrize(
    ("texts", "true_of", "false_of"), [(OF_THE_SICK_EYE, SICK, WELL), (OF_THE_WELL_EYE, WELL, SICK)]
)
def test_a_summary_is_checked_in_what_it_affirms_and_denies(texts, true_of, false_of):
    assert [text for text in texts if agrees_with(text, true_of) is not True] == []
    assert [text for text in texts if agrees_with(text, false_of) is not False] == []


def test_norms_suppositions_and_opinions_are_not_checked():
    texts = [
        "A vertical CDR above 0.57 would be suspicious.",
        "Notching, if present, would change this.",
        "The fellow eye has a CDR of 0.9 and a notch.",
        "That counts for little unless the rim is also thin.",
        "Early notching cannot be excluded.",
        "Healthy eyes have a vertical CDR of 0.3.",
        "The disc is normal in size.",
        "The colour of the optic disc is normal.",
        "The retina around the disc appears normal.",
        "There are normal disc margins.",
        "The disc is otherwise normal.",
        "The disc does not appear normal.",
        "This is not a normal disc.",
        "It is unclear whether the disc is normal.",
        "It is paler than a healthy optic disc.",
    ]
    assert [text for text in texts if agrees_with(text, WELL) is not None] == []
    assert agrees_with("No notching.", Findings.by("model's opinion", signs={"notching": "present"})) is None


def test_a_contradiction_names_both_sides():
    assert contradictions("The vertical CDR is 0.4, and there is no notch.", SICK) == [
        "says that the vertical ratio is 0.4; measured: 0.78",
        "says that notching is absent; measured: present",
    ]


@pytest.mark.parametrize("found", [SICK, WELL])
def test_our_own_report_agrees_with_its_findings(found):
    for text in (write_report(found), fill_form(found)):
        assert contradictions(text, found) == []
        assert agrees_with(text, found)


@pytest.mark.parametrize("change", [("0.70", "0.26"), ("S>N", "N>S"), ("mild", "severe"), ("present", "absent")])
def test_a_misquoted_finding_is_caught(change):
    found = Findings.by("measured", **STATED)
    assert agrees_with(report(), found) is True
    assert agrees_with(report().replace(*change), found) is False
