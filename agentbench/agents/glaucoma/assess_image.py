"""Step 1: can this photograph be graded?"""

from langgraph.runtime import Runtime

from agentbench.agents.findings import Examination, Findings
from agentbench.core.answer import Answer
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted
from agentbench.tools.imaging.landmarks import locate_landmarks
from agentbench.tools.imaging.quality import assess_quality


async def first_look(context: Context) -> Findings:
    try:
        landmarks, quality = await context.use(locate_landmarks), await context.use(assess_quality)
    except BudgetExhausted as refusal:
        return Findings.lacking(refusal, "gradable")
    found = Findings.by(
        "measured", gradable=quality.gradable, quality_reason=quality.reason or None, modality=quality.modality
    )
    if quality.modality not in ("colour fundus", "grey fundus"):
        return found
    found |= Findings.by(
        "measured", disc_center=landmarks.disc_center, disc_diameter=landmarks.disc_diameter, fovea=landmarks.fovea
    )
    if landmarks.eye is None:
        return found | Findings.lacking("a crop does not show the eye side", "eye")
    return found | Findings.by("stated" if context.case.eye else "measured", eye=landmarks.eye)


async def assess_image(state: Examination, runtime: Runtime[Context]) -> Examination:
    """An ungradable photograph ends a glaucoma examination. Any other question can still go to the model."""
    found = await first_look(runtime.context)
    if found.gradable is False and runtime.context.case.question.is_glaucoma:
        return {"findings": found, "answer": Answer(status="ungradable", reply=f"Ungradable: {found.quality_reason}.")}
    return {"findings": found}
