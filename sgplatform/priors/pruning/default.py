"""The default pruner: logistic regression on nearby pairs, with a cross-validated threshold."""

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
    """Score the pairs within `reach` from box geometry, neighbour ranks and labels.

    Each label and each label pair has an L2-regularised weight, so a rare pair backs off to its labels.
    Annotators differ in what they relate, so the odds of a second, geometry-only regression are added.
    A pair with an unknown label uses only that second regression, with its own threshold.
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
        """Fall back to the `reach` pruner if there are too few scenes to validate the recall target."""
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
        """Look up each distinct combination once. The score of an unknown label (-1) is meaningless."""
        shape = (categories, categories, DISJOINT + 1)
        combinations = np.ravel_multi_index((subjects, targets, arrangement), shape, mode="clip")
        distinct, combination = np.unique(combinations, return_inverse=True)
        subjects, targets, arrangement = np.unravel_index(distinct, shape)
        keys = label_keys(subjects, targets, arrangement, categories)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return (self.key_weights[places] * (self.keys[places] == keys)).sum(axis=1)[combination]
