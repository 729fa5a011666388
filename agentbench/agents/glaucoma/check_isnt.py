"""Step 3: the rim by quadrant, against the ISNT rule."""

from itertools import pairwise

from langgraph.runtime import Runtime

from agentbench.agents.findings import Examination, Findings
from agentbench.agents.options import AgentOptions
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined
from agentbench.tools.glaucoma.geometry import ISNT
from agentbench.tools.glaucoma.heads import read_indicators
from agentbench.tools.glaucoma.rim import measure_rim


async def check_isnt(state: Examination, runtime: Runtime[Context], *, options: AgentOptions) -> Examination:
    """Where there are both, the outline's reading stands: it has widths, and so can tell a tie."""
    order, status = Findings(), Findings()
    excuses = Findings.lacking("the heads were trained without this label", "isnt_order", "rim_status")
    try:
        if options.measures:
            rim = await runtime.context.use(measure_rim)
            status = Findings.by("measured", rim_status=rim.status)
            order = Findings.by(
                "measured",
                rim_widths=rim.widths,
                rim_profile=rim.profile,
                isnt_order=rim.order,
                isnt_violations=rim.violations,
            )
        else:
            heads = await runtime.context.use(read_indicators)
            status = Findings.by("predicted", rim_status=heads.status)
            order = Findings.by("predicted", isnt_order=heads.order, isnt_violations=_violations(heads.order))
        if state["findings"].eye is None:
            excuses |= Findings.lacking("the eye side is unknown, and so are nasal and temporal", "isnt_order")
    except (BudgetExhausted, Declined) as refusal:
        excuses = Findings.lacking(refusal, "isnt_order", "rim_status")
    if "isnt_order" in options.withhold:
        order = Findings.lacking("withheld", "isnt_order")
    if "rim_status" in options.withhold:
        status = Findings.lacking("withheld", "rim_status")
    return {"findings": excuses | order | status}


def _violations(order: str | None) -> tuple[str, ...] | None:
    if order is None:
        return None
    return tuple(f"{a} < {b}" for a, b in pairwise(ISNT) if order.index(a[0].upper()) > order.index(b[0].upper()))
