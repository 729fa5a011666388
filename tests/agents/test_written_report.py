import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbench.agents.findings import Findings
from agentbench.agents.glaucoma.written_report import (
    agrees_with,
    is_well_formed,
    read_diagnosis,
    read_report,
    request_report,
    write_report,
)

STATED = {
    "gradable": True,
    "eye": "right",
    "vertical_cdr": 0.62,
    "horizontal_cdr": 0.5,
    "isnt_order": "S>I>N>T",
    "rim_status": {"inferior": "mild", "nasal": "normal"},
    "signs": {"notching": "present", "beta_zone_atrophy": "absent", "disc_haemorrhage": "uncertain"},
    "summary": "A thin rim.",
}
MEASURED = Findings.by("measured", **STATED, glaucoma=True, glaucoma_probability=0.8)


def test_what_is_written_is_read_back():
    said = read_report(text := write_report(MEASURED))
    assert {name: getattr(said, name) for name in STATED} == STATED
    assert said.glaucoma_by_model and is_well_formed(text) and agrees_with(text, MEASURED)


def test_an_echo_of_the_form_states_nothing():
    said = read_report(request_report())
    assert said.sources.keys() <= {"report", "summary"} and not is_well_formed(request_report())


@pytest.mark.parametrize("change", [("0.62", "0.26"), ("S>I", "I>S"), ("mild", "severe"), ("present", "absent")])
def test_a_misquoted_finding_is_caught(change):
    assert agrees_with(write_report(MEASURED).replace(*change), MEASURED) is False


@pytest.mark.parametrize(
    ("summary", "agrees"),
    [
        ("The disc shows an enlarged cup, a thin inferior rim, notching.", True),
        ("The disc shows a thin inferior rim, a thin nasal rim.", False),
        ("There is beta-zone atrophy.", False),
        ("The ISNT rule is broken.", False),
        ("No assessed finding points to glaucoma.", False),
        ("There is no nasal thinning. Beta-zone atrophy is absent.", True),
    ],
)
def test_a_summary_may_affirm_only_what_was_measured(summary, agrees):
    found = MEASURED | Findings.by("measured", cdr_cutoff=0.57, isnt_violations=())
    assert agrees_with(write_report(found | Findings(summary=summary)), found) is agrees


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Glaucoma.", True),
        ("No glaucoma", False),
        ("Non-glaucomatous", False),
        ("Glaucoma is unlikely", False),
        ("Glaucoma suspect", None),
        ("A.", None),
    ],
)
def test_a_diagnosis_is_never_guessed(text, verdict):
    assert read_diagnosis(text) is verdict


@given(
    st.lists(
        st.sampled_from(["Step 2:", "Step 6 Diagnosis:", "vertical ", "1.7", "0.5", "I>I>N>T", "\n", "65%", "3. x:"])
    ).map("".join)
)
def test_any_text_gives_valid_findings(text):
    assert Findings.model_validate(read_report(text).model_dump()).report == text
