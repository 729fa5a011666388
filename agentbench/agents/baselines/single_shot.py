"""The plain model: one call."""

from contextlib import suppress
from typing import Literal

from langgraph.runtime import Runtime

from agentbench.agents.findings import Examination, Findings
from agentbench.agents.glaucoma.summarise import answer_in
from agentbench.agents.glaucoma.written_report import REPORT_TOKENS, read_report, request_report
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined, NoModel
from agentbench.core.frozen import Frozen
from agentbench.tools.imaging.views import zoom_disc


class OneCallOptions(Frozen):
    report: bool = False
    view: Literal["whole", "disc"] = "whole"


async def ask_once(state: Examination, runtime: Runtime[Context], *, options: OneCallOptions) -> Examination:
    context, images = runtime.context, None
    if options.view == "disc":
        try:
            images = [(await context.use(zoom_disc)).picture]
        except (BudgetExhausted, Declined) as refusal:
            context.note(f"no disc crop ({refusal}), so the model sees the whole image")
    if options.report and context.case.question.is_glaucoma:
        with suppress(BudgetExhausted, NoModel):
            reply = await context.ask(request_report(), images=images, max_tokens=REPORT_TOKENS, final=True)
            said = read_report(reply.text)
            return {
                "findings": said | Findings.by("model's opinion", glaucoma=said.glaucoma_by_model),
                "answer": answer_in(said, context, reply.truncated),
            }
    return {"answer": await context.answer(images=images)}
