"""FunBench's score: H, the harmonic mean of sensitivity and specificity, averaged up from classes to levels."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from agentbench.bench.store.reader import Row
from agentbench.bench.suites.roc import ratio
from agentbench.bench.suites.scorer import OVERALL, PRIOR_CLUSTERS, Choose, Key, final_answer, mean_of_defined
from agentbench.core.case import LETTERS
from agentbench.core.image import Array

SENSITIVITY_ONLY = "L1a"
# The four counts of a class.
HIT, MISS, REJECTION, FALSE_ALARM = range(4)


class FunBenchScorer:
    def __init__(self, rows: Sequence[Row], clusters: Array, choose: Choose | None = final_answer) -> None:
        true: dict[tuple[str, str], set[str]] = {}
        for row in rows:
            file = row.reference.task, row.reference.subtask
            true.setdefault(file, set()).update(row.question.texts_of(row.reference.truth or ()))
        self._files = {file: sorted(true[file], key=lambda text: (text != "Yes", text)) for file in sorted(true)}
        places = [(subtask, text) for (_, subtask), texts in self._files.items() for text in texts]
        self._column = {place: index for index, place in enumerate(places)}
        offers: list[tuple[int, int, bool, float]] = []
        for row, cluster in zip(rows, clusters.tolist(), strict=True):
            letters, subtask, truth = (choose(row) if choose else (), row.reference.subtask, row.reference.truth or ())
            luck = 0.5 if row.question.several else 1 / len(row.question.options)
            for letter, text in zip(LETTERS, row.question.options, strict=False):
                if (column := self._column.get((subtask, text))) is not None:
                    is_true = letter in truth
                    # Silence is wrong for every class that the question offers.
                    right = (
                        (bool(letters) and (letter in letters) == is_true) if choose else luck if is_true else 1 - luck
                    )
                    offers.append((cluster, column, is_true, right))
        cluster, column, positive, right = np.array(offers, float).reshape(-1, 4).T
        cell = (4 * column + np.where(positive, HIT, REJECTION)).astype(int)
        self._counts = csr_array(
            (np.concatenate([right, 1 - right]), (np.concatenate([cell, cell + 1]), np.tile(cluster.astype(int), 2))),
            shape=(4 * len(places), int(clusters.max(initial=-1)) + 1),
        )
        self._counts.eliminate_zeros()
        sides = self._counts[::2] + self._counts[1::2]
        self._cluster_size = ratio((sides * sides).sum(axis=1), sides.sum(axis=1)).reshape(-1, 2, 1, 1)
        self.sizes: dict[Key, int] = Counter({OVERALL: len(rows)})
        for (task, subtask), count in Counter((row.reference.task, row.reference.subtask) for row in rows).items():
            for key in (("level", task[:2]), ("task", task), ("subtask", subtask)):
                self.sizes[key] += count
        positives = np.bincount(column.astype(int), positive, len(places))
        self.sizes.update({("class", f"{s}: {text}"): int(n) for (s, text), n in zip(places, positives, strict=True)})

    def __call__(self, weights: Array, prior: Generator | None = None) -> dict[Key, Array]:
        counts = self._counts @ np.ascontiguousarray(weights[:, : self._counts.shape[1]].T)
        counts = counts.reshape(-1, 2, 2, len(weights))
        if prior:
            counts += prior.gamma(PRIOR_CLUSTERS, size=counts.shape) * np.nan_to_num(self._cluster_size)
        sensitivity, specificity = ratio(counts[:, :, 0], counts.sum(axis=2)).transpose(1, 0, 2)
        both = sensitivity + specificity
        h = np.where(both == 0, 0, ratio(2 * sensitivity * specificity, both))
        scores: dict[Key, Array] = {}
        for (task, subtask), texts in self._files.items():
            columns = [self._column[subtask, text] for text in texts]
            own = sensitivity if task == SENSITIVITY_ONLY else h
            for text, column in zip(texts, columns, strict=True):
                for family, values in (("class", own), ("sensitivity", sensitivity), ("specificity", specificity)):
                    scores[family, f"{subtask}: {text}"] = values[column]
            if len(texts) == 1 and task != SENSITIVITY_ONLY:
                scores["subtask", subtask] = np.full(len(weights), np.nan)
            else:
                scores["subtask", subtask] = mean_of_defined(list(own[columns[:1] if len(texts) == 2 else columns]))
        tasks = sorted({task for task, _ in self._files})
        for task in tasks:
            scores["task", task] = mean_of_defined([scores["subtask", s] for t, s in self._files if t == task])
        levels = sorted({task[:2] for task in tasks})
        for level in levels:
            scores["level", level] = mean_of_defined([scores["task", task] for task in tasks if task[:2] == level])
        undefined = [np.full(len(weights), np.nan)]
        scores[OVERALL] = mean_of_defined([scores["level", level] for level in levels] or undefined)
        return scores
