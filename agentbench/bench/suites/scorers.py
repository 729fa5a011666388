"""Finds the scorer of a stored run, with none of a user's code."""

from agentbench.bench.store.schema import Data
from agentbench.bench.suites.catalogue import built_in_benchmarks
from agentbench.bench.suites.questions.scorer import QuestionScorer
from agentbench.bench.suites.scorer import Scorer


def scorer_class(kind: str) -> type[Scorer]:
    """A benchmark that is not built in is scored as a question file."""
    benchmark = built_in_benchmarks().get(kind)
    return benchmark.scorer if benchmark and benchmark.scorer else QuestionScorer


def scorer_for(data: Data) -> Scorer:
    return scorer_class(data.kind)(data)
