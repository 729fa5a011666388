"""Step 5: weigh the findings against the automated probability."""

from collections.abc import Collection

from langgraph.runtime import Runtime

from agentbench.agents.evidence import composed_summary, evidence_lines, with_evidence
from agentbench.agents.findings import Examination, Findings
from agentbench.agents.glaucoma.evaluate_cdr import source_of
from agentbench.agents.glaucoma.written_report import REPORT_TOKENS, read_report, request_report, split_steps
from agentbench.agents.options import AgentOptions
from agentbench.core.answer import Answer
from agentbench.core.context import Context
from agentbench.core.errors import BudgetExhausted, Declined, NoModel
from agentbench.core.reader import without_reasoning
from agentbench.tools.glaucoma.fusion import fuse_probabilities
from agentbench.tools.glaucoma.heads import read_indicators
from agentbench.tools.glaucoma.probability import Risk, estimate_glaucoma

PROMPT = "In two sentences, sum up what speaks for and against glaucoma in this eye, and how well it fits together."
SUMMARY_TOKENS = 96
STEPS = ("assess_image", "evaluate_cdr", "check_isnt", "look_for_signs", "summarise", "classify")


async def summarise(state: Examination, runtime: Runtime[Context], *, options: AgentOptions) -> Examination:
    context, update = runtime.context, await _probability(runtime.context, options)
    found = state["findings"] | update
    update |= Findings.by("composed", summary=composed_summary(found))
    if options.decider == "evidence":
        return {"findings": update}
    try:
        if options.reasoner == "one_reply" and context.case.question.is_glaucoma:
            return await _whole_report(context, options, found, update)
        reply = await context.ask(with_evidence(evidence_lines(found), PROMPT), max_tokens=SUMMARY_TOKENS)
    except (BudgetExhausted, NoModel):
        return {"findings": update}
    text = " ".join(without_reasoning(reply.text).split())
    if reply.truncated and ". " in text:
        text = text[: text.rindex(". ") + 1]
    return {"findings": update | Findings.by("model's opinion", summary=text or None)}


def measured_probability(risk: Risk, withheld: Collection[str]) -> float | None:
    """From the model that was fitted without what is withheld."""
    if "cdr" in withheld:
        return None if "rim_status" in withheld else risk.from_rim
    return risk.from_cdr if "rim_status" in withheld else risk.probability


async def _probability(context: Context, options: AgentOptions) -> Findings:
    measured, predicted, why = None, None, "withheld"
    if "probability" not in options.withhold:
        try:
            if options.measures:
                measured = measured_probability(await context.use(estimate_glaucoma), options.withhold)
            if options.predicts:
                why = "the heads were trained without this label"
                predicted = (await context.use(read_indicators)).probability
        except (BudgetExhausted, Declined) as refusal:
            why = str(refusal)
    chance = fuse_probabilities(measured, predicted)
    found = Findings.by(source_of(measured, predicted), glaucoma_probability=chance)
    return Findings.lacking(why, "glaucoma_probability") | found


def report_prompt(found: Findings, withheld: Collection[str] = ()) -> str:
    return with_evidence(evidence_lines(found), request_report(withheld))


def answer_in(said: Findings, context: Context, truncated: bool) -> Answer:
    """The diagnosis of a model's report, as its answer to the glaucoma question."""
    words = {True: ["Yes"], False: ["No"], None: []}[said.glaucoma_by_model]
    letters = context.case.question.letters_of(words)
    return Answer(
        letters=letters,
        reply=said.report or "",
        status="answered" if letters else "truncated" if truncated else "unreadable",
        by_model=letters,
    )


async def _whole_report(context: Context, options: AgentOptions, found: Findings, update: Findings) -> Examination:
    """The paper's way: one reply holds all six steps. It fills gaps, and never replaces a measurement."""
    reply = await context.ask(report_prompt(found, options.withhold), max_tokens=REPORT_TOKENS, final=True)
    for number, text in split_steps(reply.text).items():
        context.note(f"the model wrote: {text}", step=STEPS[number - 1])
    said = read_report(reply.text)
    signs = {sign: state for sign, state in (said.signs or {}).items() if sign not in (found.signs or {})}
    update |= Findings.by(
        "model's opinion", report=reply.text, summary=said.summary, signs=None if "signs" in options.withhold else signs
    )
    return {"findings": update, "answer": answer_in(said, context, reply.truncated)}
