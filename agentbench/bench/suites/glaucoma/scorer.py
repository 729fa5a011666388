"""The glaucoma metrics, always by source, since prevalence alone tells sources apart."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from agentbench.bench.store.reader import Row
from agentbench.bench.suites.glaucoma.step_scores import MEAN_METRICS, SHARES, label_pairs, step_values
from agentbench.bench.suites.roc import auc, ranked_scores, ratio, sensitivity_at_specificity
from agentbench.bench.suites.scorer import OVERALL, PRIOR_CLUSTERS, Choose, Key, final_answer, mean_of_defined
from agentbench.core.image import Array

DIAGNOSIS_METRICS = {
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "recall": "Recall",
    "auc": "AUC",
    "sensitivity_at_95_specificity": "Sensitivity at 95% specificity",
}
POOLED_METRICS = {"rim_macro_f1": "Rim macro-F1", "signs_macro_f1": "Signs macro-F1"}
METRICS = DIAGNOSIS_METRICS | MEAN_METRICS | POOLED_METRICS


class GlaucomaScorer:
    """The overall score is the mean of the sources' balanced accuracy."""

    def __init__(self, rows: Sequence[Row], clusters: Array, choose: Choose | None = final_answer) -> None:
        names = np.array([row.reference.source for row in rows], object)
        self._sources = {
            name: _Source([row for row in rows if row.reference.source == name], clusters[names == name], choose)
            for name in sorted(set(names))
        }
        self.sizes: dict[Key, int] = {
            (name, metric): size for name, source in self._sources.items() for metric, size in source.sizes.items()
        }
        self.sizes[OVERALL] = sum(row.reference.truth is not None for row in rows)

    def __call__(self, weights: Array, prior: Generator | None = None) -> dict[Key, Array]:
        scores = {
            (name, metric): values
            for name, source in self._sources.items()
            for metric, values in source(weights, prior).items()
        }
        accuracies = [values for (_, metric), values in scores.items() if metric == "balanced_accuracy"]
        return {OVERALL: mean_of_defined(accuracies or [np.full(len(weights), np.nan)]), **scores}


class _Source:
    def __init__(self, rows: Sequence[Row], clusters: Array, choose: Choose | None) -> None:
        labelled = np.array([row.reference.truth is not None for row in rows])
        cases = [row for row in rows if row.reference.truth is not None]
        self._clusters, self._labelled = clusters, labelled
        self._cluster_size = np.bincount(clusters)[clusters].mean()
        self._truth = np.array([bool(row.reference.glaucoma) for row in cases], bool)
        self._right = np.array([choose(row) == row.reference.truth if choose else 0.5 for row in cases], float)
        chances = np.array([row.findings.glaucoma_probability for row in cases], float)
        self._ranks = None if np.isnan(chances).all() else ranked_scores(self._truth, chances)
        self._means: dict[str, Array] = {}
        self._pooled: dict[str, Array] = {}
        if choose is final_answer:
            values = [step_values(row) for row in rows]
            columns = {name: np.array([own.get(name, np.nan) for own in values]) for name in MEAN_METRICS}
            self._means = {name: column for name, column in columns.items() if not np.isnan(column).all()}
            for metric, name in zip(POOLED_METRICS, ("rim_status", "signs"), strict=True):
                if any(ours for row in rows for _, ours in label_pairs(row, name)):
                    self._pooled[metric] = _confusions([label_pairs(row, name) for row in rows])
        self.sizes = dict.fromkeys(DIAGNOSIS_METRICS, len(cases))
        self.sizes |= dict.fromkeys(("sensitivity", "recall"), int(self._truth.sum()))
        self.sizes["specificity"] = int((~self._truth).sum())
        self.sizes |= {name: int((~np.isnan(column)).sum()) for name, column in self._means.items()}
        self.sizes |= {name: int(counts.any(axis=(1, 2)).sum()) for name, counts in self._pooled.items()}

    def __call__(self, weights: Array, prior: Generator | None) -> dict[str, Array]:
        def padded(part: Array, rest: Array) -> tuple[Array, Array]:
            extra = prior.gamma(PRIOR_CLUSTERS, size=(2, *part.shape)) * (part + rest > 0) if prior else np.zeros(2)
            return part + extra[0] * self._cluster_size, rest + extra[1] * self._cluster_size

        weights, scores = weights[:, self._clusters], {}
        if self._labelled.any():
            own, truth, right = weights[:, self._labelled], self._truth, self._right
            hits, misses = padded(own @ (truth * right), own @ (truth * (1 - right)))
            rejections, alarms = padded(own @ (~truth * right), own @ (~truth * (1 - right)))
            sensitivity, specificity = ratio(hits, hits + misses), ratio(rejections, rejections + alarms)
            scores = {
                "balanced_accuracy": (sensitivity + specificity) / 2,
                "sensitivity": sensitivity,
                "specificity": specificity,
                "precision": ratio(hits, hits + alarms),
                "recall": sensitivity,
            }
            if self._ranks is not None:
                scores |= self._ranking(self._ranks, own, prior)
        for name, column in self._means.items():
            known = ~np.isnan(column)
            total, count = weights[:, known] @ column[known], weights[:, known].sum(axis=1)
            if name in SHARES:
                total, rest = padded(total, count - total)
                count = total + rest
            scores[name] = ratio(total, count)
        for name, counts in self._pooled.items():
            agreed, disputed = padded(*np.tensordot(weights, counts, 1).transpose(2, 0, 1))
            scores[name] = mean_of_defined(list(ratio(2 * agreed, 2 * agreed + disputed).T))
        return scores

    def _ranking(self, ranks: Array, weights: Array, prior: Generator | None) -> dict[str, Array]:
        """The prior cases are one of each diagnosis at each end of the ranking, at half the usual weight."""
        truth = self._truth
        if prior and truth.any() and not truth.all():
            truth, ranks = np.append(truth, [True, True, False, False]), np.append(ranks, [-2, 3, -2, 3])
            weights = np.hstack([weights, prior.gamma(PRIOR_CLUSTERS / 2, size=(len(weights), 4)) * self._cluster_size])
        return {
            "auc": auc(truth, ranks, weights),
            "sensitivity_at_95_specificity": sensitivity_at_specificity(truth, ranks, weights),
        }


def _confusions(pairs: Sequence[Sequence[tuple[str, str | None]]]) -> Array:
    """Case x level x (agreed, disputed). What an arm did not assess is a miss."""
    levels = sorted({level for own in pairs for pair in own for level in pair if level})
    counts = np.zeros((len(pairs), len(levels), 2))
    for index, own in enumerate(pairs):
        for truth, ours in own:
            for level in filter(None, {truth, ours}):
                counts[index, levels.index(level), int(truth != ours)] += 1
    return counts
