"""Step 2: measure the cup against the disc."""

from langgraph.runtime import Runtime

from agentbench.agents.findings import Examination, Findings, Source
from agentbench.agents.options import AgentOptions
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined
from agentbench.tools.glaucoma.fusion import fuse_ratios
from agentbench.tools.glaucoma.heads import Indicators, read_indicators
from agentbench.tools.glaucoma.outline import DiscAndCup, outline_disc_and_cup

RATIOS = ("vertical_cdr", "horizontal_cdr")


def source_of(measured: object, predicted: object) -> Source:
    return "predicted" if measured is None else "measured" if predicted is None else "measured and predicted"


async def evaluate_cdr(state: Examination, runtime: Runtime[Context], *, options: AgentOptions) -> Examination:
    found = Findings.lacking("the heads were trained without this label", *RATIOS)
    drawn: DiscAndCup | None = None
    heads: Indicators | None = None
    try:
        drawn = await runtime.context.use(outline_disc_and_cup) if options.measures else None
        heads = await runtime.context.use(read_indicators) if options.predicts else None
    except (BudgetExhausted, Declined) as refusal:
        found = Findings.lacking(refusal, *RATIOS)
    if drawn:
        x, y = drawn.outline.center
        found |= Findings.by("measured", outline=drawn.outline, disc_center=(round(x, 1), round(y, 1)))
    if "cdr" in options.withhold:
        return {"findings": found | Findings.lacking("withheld", *RATIOS)}
    for name in RATIOS:
        readings = getattr(drawn, name, None), getattr(heads, name, None)
        found |= Findings.by(source_of(*readings), **{name: fuse_ratios(*readings)})
    return {"findings": found | Findings(cdr_cutoff=getattr(drawn or heads, "cutoff", None))}
