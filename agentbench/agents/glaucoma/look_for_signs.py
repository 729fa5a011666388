"""Step 4: signs of glaucoma. Notching is measured; the model is asked for the rest on a crop of the disc."""

from contextlib import suppress

from langgraph.runtime import Runtime

from agentbench.agents.findings import Examination, Findings
from agentbench.agents.options import AgentOptions
from agentbench.core.case import Question
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined, NoModel
from agentbench.core.reader import read_reply
from agentbench.tools.glaucoma.heads import SIGNS, Sign, read_indicators
from agentbench.tools.glaucoma.rim import Presence, measure_rim
from agentbench.tools.imaging.views import zoom_disc

LOOKS: dict[Sign, str] = {
    "notching": "a notch in the neuroretinal rim",
    "rnfl_defect": "a nerve fibre layer defect, a dark wedge that fans out from the disc",
    "disc_haemorrhage": "a disc haemorrhage, a small red splinter at the disc margin",
    "peripapillary_atrophy": "peripapillary atrophy, a pale or pigmented crescent beside the disc",
    "beta_zone_atrophy": "beta-zone atrophy, bare white sclera next to the disc margin",
    "bayoneting": "bayoneting, a vessel that bends sharply at the edge of the cup",
}
QUESTION = "This is a close view of an optic disc. Does it show {look}?"
OPTIONS = ("Yes", "No", "Uncertain")
MEANINGS: dict[str, Presence] = {"A": "present", "B": "absent", "C": "uncertain"}
SIGN_TOKENS = 48


async def look_for_signs(state: Examination, runtime: Runtime[Context], *, options: AgentOptions) -> Examination:
    context, found = runtime.context, Findings()
    if "signs" in options.withhold:
        return {"findings": Findings.lacking("withheld", *SIGNS)}
    with suppress(BudgetExhausted, Declined):
        if options.predicts:
            found |= Findings.by("predicted", signs=(await context.use(read_indicators)).signs)
    with suppress(BudgetExhausted, Declined):
        if options.measures:
            found |= Findings.by("measured", signs={"notching": (await context.use(measure_rim)).notching})
    remaining = [sign for sign in LOOKS if sign not in (found.signs or {})]
    if options.reasoner == "one_reply":
        return {"findings": Findings.lacking("the model's report does not state it", *remaining) | found}
    try:
        for sign in remaining:
            found |= await _opinion(context, sign)
    except (BudgetExhausted, Declined, NoModel) as refusal:
        found = Findings.lacking(refusal, *remaining) | found
    return {"findings": found}


async def _opinion(context: Context, sign: Sign) -> Findings:
    if not context.has_model:
        raise NoModel
    view = await context.use(zoom_disc)
    question = Question.worded(QUESTION.format(look=LOOKS[sign]), OPTIONS)
    reply = await context.ask(question.prompt, images=[view.picture], max_tokens=SIGN_TOKENS)
    if letters := read_reply(reply.text, OPTIONS):
        return Findings.by("model's opinion", signs={sign: MEANINGS[letters[0]]})
    return Findings.lacking("the model's reply could not be read", sign)
