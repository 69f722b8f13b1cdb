"""The default pruner: a logistic regression on nearby pairs, cut where held-out scenes meet the target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sgplatform.priors.arrays import rows_of, unpack
from sgplatform.priors.pruning.base import Pruner
from sgplatform.priors.pruning.features import DISJOINT, arrangements, box_features, candidates, label_keys
from sgplatform.priors.pruning.reach import ReachPruner
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import Objects, SceneGraph
from sgplatform.scene.geometry import Floats, Ints


@dataclass(frozen=True, eq=False)
class DefaultPruner(Pruner):
    """Scores the pairs within `reach` by their boxes, their ranks as neighbours, and their labels.

    A label pair has a weight on top of those of its two labels, and all are shrunk to 0. So a rare pair
    behaves as its labels do. Labellers differ in what they relate, so the odds of a second regression
    without labels are added. That one alone judges a pair with a new label, against its own threshold.
    """

    name = "default"
    categories: NDArray[np.uint8]
    reach: Floats
    box_weights: Floats
    """(features, 2, 2): for overlapping boxes and disjoint ones, with labels and without."""
    keys: Ints
    key_weights: Floats
    thresholds: Floats
    """For known labels and for new ones."""

    @classmethod
    def fit(cls, statistics: Statistics, scenes: Sequence[SceneGraph], recall: float) -> Pruner:
        """With too few scenes to check the target on, the `reach` pruner stands in."""
        from sgplatform.priors.pruning.learning import learn  # scipy.optimize is slow to import

        if (learned := learn(scenes, recall)) is None:
            return ReachPruner.fit(statistics, scenes, recall)
        return cls(**learned)

    def pairs(self, objects: Objects) -> Ints:
        pairs = candidates(objects.boxes, self.reach)
        arrangement = arrangements(*objects.boxes[pairs.T])
        disjoint = (arrangement == DISJOINT).astype(np.int64)
        columns = box_features(objects.boxes, rows_of(objects.labels, objects.labels), pairs, arrangement)
        scores = np.zeros((2, len(pairs)))
        for column, weights in zip(columns, self.box_weights, strict=True):
            scores += column * weights.T.take(disjoint, axis=1)

        categories = unpack(self.categories)
        subjects, targets = rows_of(objects.labels, categories)[pairs.T]
        by_labels = scores[0] + self._label_scores(subjects, targets, arrangement, len(categories))
        by_both, by_boxes = np.logaddexp(by_labels, scores[1]), scores[1]
        known = (subjects >= 0) & (targets >= 0)
        return pairs[np.where(known, by_both >= self.thresholds[0], by_boxes >= self.thresholds[1])]

    def _label_scores(self, subjects: Ints, targets: Ints, arrangement: Ints, categories: int) -> Floats:
        """Looks each distinct combination up once. The score of a new label, -1, means nothing."""
        shape = (categories, categories, DISJOINT + 1)
        combinations = np.ravel_multi_index((subjects, targets, arrangement), shape, mode="clip")
        distinct, combination = np.unique(combinations, return_inverse=True)
        subjects, targets, arrangement = np.unravel_index(distinct, shape)
        keys = label_keys(subjects, targets, arrangement, categories)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return (self.key_weights[places] * (self.keys[places] == keys)).sum(axis=1)[combination]
