import pytest

from agentbench.bench.statistics.ranks import spearman
from agentbench.bench.statistics.paired import holm


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_spearman_has_an_interval_from_four_models():
    found = spearman([1, 2, 3, 4, 5], [1, 3, 2, 4, 5])
    assert found.value == pytest.approx(0.9) and found.low < 0 < 0.9 < found.high < 1
    assert spearman([1, 2, 3], [1, 2, 3]).low is None and spearman([1, 2, 3, 4], [1, 2, 3, 4]).low < 0.9
