"""Step 2: measure the cup against the disc."""

from langgraph.runtime import Runtime

from agentbench.agents.findings import Examination, Findings, Source
from agentbench.agents.glaucoma.withholding import withhold
from agentbench.agents.options import DEFAULTS, AgentOptions
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined
from agentbench.tools.glaucoma.fusion import fuse_ratios
from agentbench.tools.glaucoma.heads import read_indicators
from agentbench.tools.glaucoma.outline import outline_disc_and_cup

RATIOS = ("vertical_cdr", "horizontal_cdr")
NO_SUCH_HEAD = "the heads were trained without this label"


async def evaluate_cdr(
    state: Examination, runtime: Runtime[Context], *, options: AgentOptions = DEFAULTS
) -> Examination:
    """Step 2: outline the disc and the cup, and give the cup-to-disc ratios."""
    return {"findings": withhold(await measure_cup(runtime.context, options), options)}


async def measure_cup(context: Context, options: AgentOptions, on: str | None = None) -> Findings:
    """By the outlines, by the heads, or as the mean of the two."""
    found = Findings.lacking(NO_SUCH_HEAD, *RATIOS)
    try:
        if options.measures:
            found |= await _outlined(context, on)
        if options.predicts:
            heads = await context.use(read_indicators, on=on)
            for name in RATIOS:
                readings = found[name], getattr(heads, name)
                found |= Findings.by(source_of(*readings), **{name: fuse_ratios(*readings)})
            found |= Findings.by("measured", cdr_cutoff=heads.cutoff)
    except (BudgetExhausted, Declined) as refusal:
        found |= Findings.lacking(refusal, *RATIOS, "outline")
    return found


async def _outlined(context: Context, on: str | None) -> Findings:
    drawn = await context.use(outline_disc_and_cup, on=on)
    x, y = drawn.outline.center
    return Findings.by(
        "measured",
        outline=drawn.outline,
        disc_center=(round(x, 1), round(y, 1)),
        vertical_cdr=drawn.vertical_cdr,
        horizontal_cdr=drawn.horizontal_cdr,
        # A user's tool that stands in for ours may give no intervals.
        vertical_cdr_interval=getattr(drawn, "vertical_cdr_interval", None),
        horizontal_cdr_interval=getattr(drawn, "horizontal_cdr_interval", None),
        cdr_cutoff=drawn.cutoff,
    )


def source_of(measured: object, predicted: object) -> Source:
    if measured is None:
        return "predicted"
    return "measured" if predicted is None else "measured and predicted"
