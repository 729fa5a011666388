import numpy as np
import pytest

from agentbench.bench.statistics.ranks import spearman
from agentbench.bench.statistics.resampling import Resampler, estimates, holm
from agentbench.bench.suites.funbench.scorer import FunBenchScorer
from agentbench.bench.suites.scorer import OVERALL
from tests.support.data import row
from tests.support.simulation import answers, coverage

SKILLS = [(0.85, 0.75, 0.7), (0.7, 0.6, 0.5)]


@pytest.mark.parametrize("prevalence", [(0.4, 0.3, 0.3), (0.76, 0.2, 0.04)], ids=["common classes", "a rare class"])
def test_intervals_cover_about_95_percent_on_clustered_data(prevalence):
    assert all(0.92 <= share <= 0.985 for share in coverage(300, 80, prevalence, SKILLS))


def test_asking_each_image_again_does_not_narrow_the_interval():
    def width(copies):
        rows = [
            row(n * 9 + c, "xy", "AB"[n % 2], "AB"[n % 2 != (n % 5 == 0)], str(n))
            for n in range(200)
            for c in range(copies)
        ]
        score = estimates(Resampler(rows, FunBenchScorer).draw(rows))[OVERALL]
        return score.high - score.low

    assert width(6) == pytest.approx(width(1), rel=0.1)


def test_p_values_keep_their_level_and_find_a_real_difference():
    rng = np.random.default_rng(1)

    def rejected(skills, trials):
        pairs = (answers(rng, 60, (0.5, 0.3, 0.2), skills) for _ in range(trials))
        return np.mean([Resampler(a, FunBenchScorer, 199).p_values(a, b)[OVERALL] <= 0.05 for a, b in pairs])

    assert rejected([SKILLS[0]] * 2, 200) <= 0.08 and rejected([SKILLS[0], (0.4, 0.4, 0.4)], 20) >= 0.9


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_spearman_has_an_interval_from_four_models():
    found = spearman([1, 2, 3, 4, 5], [1, 3, 2, 4, 5])
    assert found.value == pytest.approx(0.9) and found.low < 0 < 0.9 < found.high < 1
    assert spearman([1, 2, 3], [1, 2, 3]).low is None and spearman([1, 2, 3, 4], [1, 2, 3, 4]).low < 0.9
