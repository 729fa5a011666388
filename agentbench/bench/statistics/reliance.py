"""How an arm's model and its evidence do when each has the last word, and how far the model follows the evidence."""

from collections.abc import Sequence

from agentbench.bench.store.schema import Metric
from agentbench.bench.suites.outcome import Outcome
from agentbench.bench.suites.scorer import Key, Scorer
from agentbench.bench.suites.tally import Score, Tally

FOLLOWS_RIGHT: Key = ("reliance", "follows_right_evidence")
FOLLOWS_WRONG: Key = ("reliance", "follows_wrong_evidence")


def weighed(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The cases in which the model was asked although the evidence had an answer."""
    return [outcome for outcome in outcomes if outcome.by_model is not None and outcome.by_evidence is not None]


class RelianceScorer(Scorer):
    """A model that copies the evidence follows both kinds. One that reads the image parts from wrong evidence."""

    def scores(self, tally: Tally) -> dict[Key, Score]:
        scores = {}
        for key, is_right in ((FOLLOWS_RIGHT, True), (FOLLOWS_WRONG, False)):
            follows = {
                place: outcome.by_model == outcome.by_evidence
                for place, outcome in enumerate(tally.outcomes)
                if outcome.truth is not None
                and outcome.by_evidence
                and (outcome.by_evidence == outcome.truth) == is_right
            }
            scores[key] = tally.mean(list(follows), list(follows.values()))
        return scores

    def metric(self, key: Key) -> Metric:
        return Metric(name=key[1], label=key[1].replace("_", " ").capitalize())
