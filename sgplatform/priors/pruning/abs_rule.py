"""ABS-PRD as in AUG's Algorithm 2."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from sgplatform.errors import InputError
from sgplatform.priors.arrays import statistics_to_arrays
from sgplatform.priors.pruning.base import PairTablePruner
from sgplatform.priors.pruning.search import near_pairs
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import Objects, SceneGraph, geometry
from sgplatform.scene.geometry import Ints


class AbsPruner(PairTablePruner):
    """Keep a pair if its categories were related in a similar arrangement in training. Sorted by IoU.

    `limits` holds the contains and inside counts, the minimum zoom-out and the maximum zoom-in factor.
    """

    name = "abs"

    @classmethod
    def fit(cls, statistics: Statistics, scenes: Sequence[SceneGraph], recall: float) -> Self:
        if not statistics:
            raise InputError("the abs pruner needs statistics: it drops every category pair it has not seen")
        arrays = statistics_to_arrays(statistics)
        limits = np.column_stack([arrays["containment"], arrays["zoom_out"][:, 3], arrays["zoom_in"][:, 4]])
        return cls(arrays["categories"], arrays["pairs"], limits)

    def pairs(self, objects: Objects) -> Ints:
        _, classes, limits = self._table_for(objects, np.nan)  # NaN passes no comparison
        reach = np.nan_to_num(limits[..., 3].clip(min=1), nan=-1)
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
