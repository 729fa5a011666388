import asyncio
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbench.bench.execution.run_case import run_case
from agentbench.core.budget import Budget, Meter
from agentbench.core.case import GLAUCOMA, Case, Question
from agentbench.core.image import Picture
from agentbench.core.model import Reply, ToolRequest
from agentbench.core.model_client import ModelClient
from agentbench.core.recording import Conditions, Recording
from agentbench.core.registry import GRAPHS, TOOLS, load
from agentbench.core.tool import Scene, Tool
from agentbench.core.trace import ToolCall
from agentbench.graphs.workflow import find_workflow
from tests.support.data import SIDES, retina

NAMES = ["locate_landmarks", "measure_rim", "zoom_disc", "no_such_tool"]
CALLS = st.builds(
    ToolRequest, id=st.just("1"), name=st.sampled_from(NAMES), arguments=st.sampled_from(["{}", "{", '{"a": 1}'])
)
REPLIES = st.builds(
    Reply,
    text=st.sampled_from(["A", "B", "", "no idea", "word " * 3000, *NAMES]),
    truncated=st.booleans(),
    input_tokens=st.none() | st.integers(0, 10**5),
    output_tokens=st.none() | st.integers(0, 10**4),
    seconds=st.floats(0, 100),
    tool_calls=st.lists(CALLS, max_size=4).map(tuple),
)
BUDGETS = st.builds(
    Budget,
    model_calls=st.integers(0, 9),
    tool_calls=st.integers(0, 9),
    output_tokens=st.integers(0, 600),
    input_tokens=st.none() | st.integers(0, 5000),
    seconds=st.none() | st.floats(0, 200),
)


class Unruly:
    def __init__(self, replies, abilities):
        self.replies, self.abilities, self.identity = cycle(replies), abilities, {}
        self.calls = self.generated = 0

    def estimate_input(self, request):
        return 100

    async def complete(self, request):
        reply = next(self.replies)
        self.calls += 1
        self.generated += min(
            request.max_tokens, request.max_tokens if reply.output_tokens is None else reply.output_tokens
        )
        return reply


@pytest.fixture(scope="module")
def bench():
    """The real tools' results, measured once."""
    picture = Picture(np.asarray(retina(400)))
    real = [
        load(TOOLS[name]) for name in TOOLS if name not in ("segment_lesions", "grade_retinopathy", "find_diseases")
    ]
    return picture, {t.name: Tool(t.name, "", lambda *_, t=t: t(Scene(picture)), t.needs, tell=t.tell) for t in real}


@pytest.mark.parametrize("name", GRAPHS)
@settings(max_examples=40)
@given(
    budget=BUDGETS,
    replies=st.lists(REPLIES, min_size=1, max_size=5),
    abilities=st.frozensets(st.sampled_from(["tools", "choice"])),
    question=st.sampled_from([GLAUCOMA, Question.worded("Which eye is this?", SIDES)]),
)
def test_no_graph_exceeds_its_budget_however_the_model_behaves(name, bench, budget, replies, abilities, question):
    (picture, tools), model = bench, Unruly(replies, abilities)
    conditions = Conditions(budget, 32, service=ModelClient(model), tool_overrides=tools, tools=tuple(tools.values()))
    recording, graph = Recording(Meter(budget, None)), find_workflow(name).compiled({})
    result, _ = asyncio.run(run_case(graph, Case(Picture(picture.pixels), question), conditions, recording, 60))
    assert result.answer.status not in ("failed", "error"), result.answer.reply
    assert model.calls == result.usage.model_calls <= budget.model_calls
    assert model.generated == result.usage.output_tokens <= budget.output_tokens
    assert (
        sum(isinstance(event, ToolCall) for event in recording.events) == result.usage.tool_calls <= budget.tool_calls
    )
