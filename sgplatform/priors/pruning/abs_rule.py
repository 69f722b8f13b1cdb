"""ABS-PRD as in AUG's Algorithm 2."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sgplatform.errors import InputError
from sgplatform.priors.arrays import rows_of, statistics_to_arrays, unpack
from sgplatform.priors.pruning.base import Pruner
from sgplatform.priors.pruning.search import near_pairs
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import Objects, SceneGraph, geometry
from sgplatform.scene.geometry import Floats, Ints


@dataclass(frozen=True, eq=False)
class AbsPruner(Pruner):
    """Keeps a pair if its categories were seen related in a like arrangement. The highest IoU comes first."""

    name = "abs"
    categories: NDArray[np.uint8]
    category_pairs: Ints
    limits: Floats
    """For each category pair: times containing, times inside, least zoom-out, greatest zoom-in."""

    @classmethod
    def fit(cls, statistics: Statistics, scenes: Sequence[SceneGraph], recall: float) -> Self:
        if not statistics:
            raise InputError("the abs pruner needs statistics: it drops every category pair it has not seen")
        arrays = statistics_to_arrays(statistics)
        limits = np.column_stack([arrays["containment"], arrays["zoom_out"][:, 3], arrays["zoom_in"][:, 4]])
        return cls(arrays["categories"], arrays["pairs"], limits)

    def pairs(self, objects: Objects) -> Ints:
        categories = unpack(self.categories)
        present, classes = np.unique(rows_of(objects.labels, categories), return_inverse=True)
        seen = np.isin(self.category_pairs, present).all(axis=1)
        subject, target = np.searchsorted(present, self.category_pairs[seen]).T
        limits = np.zeros((len(present), len(present), 4))
        limits[subject, target] = self.limits[seen]
        reach = np.full(limits.shape[:2], -1.0)
        reach[subject, target] = self.limits[seen, 3].clip(min=1)

        pairs = near_pairs(objects.boxes, classes, reach)
        first, second = objects.boxes[pairs.T]
        contains, inside, least, greatest = limits[classes[pairs[:, 0]], classes[pairs[:, 1]]].T
        factor = geometry.zoom_factor(first, second)
        passes = np.select(
            [geometry.contains(first, second), geometry.contains(second, first), factor < 1],
            [contains > 0, inside > 0, factor >= least],
            factor <= greatest,
        )
        return pairs[passes][np.argsort(-geometry.iou(first, second)[passes], kind="stable")]
