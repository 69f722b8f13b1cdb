"""Pruning by a maximum zoom factor (the reach) for each category pair. It needs no training scenes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sgplatform.priors.arrays import statistics_to_arrays
from sgplatform.priors.pruning.base import MISS_MARGIN, PairTablePruner
from sgplatform.priors.pruning.search import near_pairs
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import Objects, SceneGraph
from sgplatform.scene.geometry import Floats, Ints

_PRIOR_DISJOINT_FRACTION, _PRIOR_MEAN_EXCESS = 0.2, 0.8
"""p and m of VRD's train split, used as a prior worth `_PRIOR_COUNT` relations."""
_PRIOR_COUNT = 30
_PSEUDO_COUNT = 0.5
_NEW_LABEL_STRETCH = 2
"""An unknown label gets a larger reach, since nothing is known of its distances."""


@dataclass(frozen=True, eq=False)
class ReachPruner(PairTablePruner):
    """Keeps overlapping boxes, and disjoint ones up to a zoom factor that depends on their categories.

    If a share p of the relations is disjoint, with a mean zoom factor of 1 + m, about p / (1 + x / m)² of
    them lie beyond 1 + x. The recall target gives x. A category pair stretches x if it has more disjoint
    relations (`limits`) than chance would give it, and shrinks x if fewer. Rare and unseen ones stay near x.
    """

    name = "reach"
    excess: Floats
    """x, as (1,)."""
    chance: Floats
    """The product for two categories is their expected count of disjoint relations. Last: new labels."""

    @classmethod
    def fit(cls, statistics: Statistics, scenes: Sequence[SceneGraph], recall: float) -> Self:
        arrays = statistics_to_arrays(statistics)
        disjoint, zoom_total = arrays["zoom_in"][:, :2].T
        rows = arrays["containment"].sum(axis=1) + arrays["zoom_out"][:, 0] + disjoint
        share = _smoothed_mean(disjoint.sum(), rows.sum(), _PRIOR_DISJOINT_FRACTION)
        mean_excess = _smoothed_mean((zoom_total - disjoint).sum(), disjoint.sum(), _PRIOR_MEAN_EXCESS)
        excess = mean_excess * max(np.sqrt(share / ((1 - recall) * MISS_MARGIN)) - 1, 0)
        ends = np.bincount(arrays["pairs"].ravel(), np.repeat(rows, 2))
        chance = np.append(ends / max(ends.sum(), 1) * np.sqrt(disjoint.sum()), 0)
        return cls(arrays["categories"], arrays["pairs"], disjoint.copy(), np.array([excess]), chance)

    def pairs(self, objects: Objects) -> Ints:
        present, classes, disjoint = self._table_for(objects, 0)
        by_chance = np.outer(self.chance[present], self.chance[present])
        stretch = np.sqrt((disjoint + _PSEUDO_COUNT) / (by_chance + _PSEUDO_COUNT))
        if len(self.category_pairs):
            stretch[present < 0] = stretch[:, present < 0] = _NEW_LABEL_STRETCH
        return near_pairs(objects.boxes, classes, 1 + self.excess * stretch)


def _smoothed_mean(total: float, rows: float, prior: float) -> float:
    return (total + _PRIOR_COUNT * prior) / (rows + _PRIOR_COUNT)
