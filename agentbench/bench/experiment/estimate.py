"""What a run would spend, from its prompts and budgets. No model is loaded or called."""

from dataclasses import dataclass

import numpy as np

from agentbench.bench.experiment.plan import Plan, is_asked
from agentbench.bench.store.schema import Arm
from agentbench.core.image import Picture
from agentbench.core.model import Message, Request
from agentbench.core.model_calls import EVIDENCE_TOKENS, PROTOCOL_TOKENS
from agentbench.core.registry import NO_MODEL
from agentbench.graphs.workflow import find_workflow
from agentbench.models.openai.model import estimate_tokens


@dataclass(frozen=True)
class Cost:
    """Totals for an arm if it makes every call that its graph and budget allow. None is no bound."""

    arm: Arm
    model_calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    dollars: float | None


def estimate(plan: Plan) -> list[Cost]:
    size = plan.info.image_size or 1
    image, estimates = Picture(np.zeros((size, size, 3), np.uint8)), []
    for arm in plan.info.arms:
        workflow, budget = find_workflow(arm.graph), arm.budget
        own = workflow.most_calls(workflow.options.model_validate(arm.options))
        if (calls := 0 if arm.model == NO_MODEL else _least(own, budget.model_calls)) is None:
            estimates.append(Cost(arm, None, None, None, None))
            continue
        inputs, added = 0, 0 if arm.graph == "single_shot" else EVIDENCE_TOKENS // 2
        for item in (item for item in plan.items if is_asked(arm, item, plan.descriptions)):
            prompt = (arm.mode == "emode2" and item.described) or item.question.prompt
            one = estimate_tokens(Request((Message(prompt, (image,)),), 1)) + added
            inputs += _least(calls * one, budget.input_tokens) or 0
        outputs = arm.cases * (_least(calls * PROTOCOL_TOKENS, budget.output_tokens) or 0)
        prices, most = plan.models[arm.model].prices, np.inf if budget.dollars is None else budget.dollars
        dollars = min(prices.of(inputs, outputs), arm.cases * most) if prices else None
        estimates.append(Cost(arm, calls * arm.cases, inputs, outputs, dollars))
    return estimates


def _least(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)
