"""What an examination found, where each finding came from, and the state that carries it."""

from typing import Annotated, Any, Literal, TypedDict

from pydantic import Field, JsonValue

from agentbench.core.answer import Answer
from agentbench.core.case import Eye
from agentbench.core.frozen import Frozen
from agentbench.tools.glaucoma.geometry import Outline, Point, Quadrant
from agentbench.tools.glaucoma.heads import Sign
from agentbench.tools.glaucoma.rim import Presence, RimStatus
from agentbench.tools.retina.lesions import Burden, Lesion

Source = Literal["measured", "predicted", "measured and predicted", "model's opinion", "stated", "composed"]
Share = Annotated[float, Field(ge=0, le=1)]


class Findings(Frozen):
    """None is not assessed. `sources` and `not_assessed` are keyed by a finding's name, or by a sign's."""

    gradable: bool | None = None
    quality_reason: str | None = None
    modality: str | None = None
    eye: Eye | None = None
    disc_center: Point | None = None
    disc_diameter: float | None = None
    fovea: Point | None = None
    vertical_cdr: Share | None = None
    horizontal_cdr: Share | None = None
    cdr_cutoff: float | None = None
    outline: Outline | None = None
    rim_widths: dict[Quadrant, float] | None = None
    rim_profile: tuple[float, ...] | None = None
    isnt_order: Annotated[str, Field(pattern=r"^[ISNT](>[ISNT]){3}$")] | None = None
    isnt_violations: tuple[str, ...] | None = None
    rim_status: dict[Quadrant, RimStatus] | None = None
    signs: dict[Sign, Presence] | None = None
    summary: str | None = None
    report: str | None = None
    glaucoma_probability: Share | None = None
    glaucoma_by_model: bool | None = None
    glaucoma_by_evidence: bool | None = None
    glaucoma: bool | None = None
    reason: str | None = None
    lesions: dict[Lesion, Burden] | None = None
    dr_grade: int | None = None
    diseases: dict[str, float] | None = None
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    sources: dict[str, Source] = Field(default_factory=dict)
    not_assessed: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def by(cls, source: Source, **values: Any) -> "Findings":
        """The values that are not None, each marked with its source."""
        given = {name: value for name, value in values.items() if value is not None and value != {}}
        names = [*(name for name in given if name != "signs"), *given.get("signs", ())]
        return cls(**given, sources=dict.fromkeys(names, source))

    @classmethod
    def lacking(cls, why: object, *names: str) -> "Findings":
        return cls(not_assessed=dict.fromkeys(names, str(why)))

    def __or__(self, later: "Findings") -> "Findings":
        """A later finding replaces an earlier one, and its excuse."""
        update = {}
        for name in later.model_fields_set:
            old, new = getattr(self, name), getattr(later, name)
            if new is not None:
                update[name] = {**old, **new} if isinstance(old, dict) else new
        merged = self.model_copy(update=update)
        excuses = {name: why for name, why in merged.not_assessed.items() if name not in merged.sources}
        return merged.model_copy(update={"not_assessed": excuses})


def _merged(earlier: Findings, later: Findings) -> Findings:
    return earlier | later


class Examination(TypedDict, total=False):
    findings: Annotated[Findings, _merged]
    answer: Answer
