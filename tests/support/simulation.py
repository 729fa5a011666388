"""Clustered answers with a known true score, to check intervals and tests against."""

import numpy as np

from agentbench.bench.statistics.resampling import Resampler, differences, estimates
from agentbench.bench.suites.funbench.scorer import FunBenchScorer
from agentbench.bench.suites.scorer import OVERALL
from tests.support.data import row

CLASSES, QUESTIONS = "ABC", 3


def true_h(prevalence, skill):
    """A wrong answer is either other class, with equal chance."""
    others = (1 - np.eye(3)) * prevalence
    specificity = 1 - others @ (1 - skill) / 2 / others.sum(axis=1)
    return float(np.mean(2 * skill * specificity / (skill + specificity)))


def answers(rng, patients, prevalence, skills):
    """A patient's questions share the class, and mostly the luck. The arms share half of theirs."""
    arms = [[] for _ in skills]
    for patient in range(patients):
        truth, shared = rng.choice(3, p=prevalence), rng.random()
        for rows, skill in zip(arms, skills, strict=True):
            own, slip = shared if rng.random() < 0.5 else rng.random(), rng.integers(1, 3)
            for _ in range(QUESTIONS):
                luck = own if rng.random() < 0.8 else rng.random()
                chosen = truth if luck < skill[truth] else (truth + slip) % 3
                rows.append(row(len(rows), "xyz", CLASSES[truth], CLASSES[chosen], str(patient)))
    return arms


def coverage(trials, patients, prevalence, skills, resamples=400):
    """The shares of trials whose intervals hold the first arm's true score, and the true difference."""
    rng, skills, held = np.random.default_rng(0), np.array(skills), []
    truths = [true_h(np.array(prevalence), skill) for skill in skills]
    while len(held) < trials:
        first, second = answers(rng, patients, prevalence, skills)
        if len({one.reference.truth for one in first}) < 3:
            continue
        resampler = Resampler(first, FunBenchScorer, resamples, len(held))
        drawn = resampler.draw(first), resampler.draw(second)
        score, gap = estimates(drawn[0])[OVERALL], differences(*drawn)[OVERALL]
        held.append((score.low <= truths[0] <= score.high, gap.low <= truths[0] - truths[1] <= gap.high))
    return np.mean(held, axis=0)
