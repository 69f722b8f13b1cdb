"""The pruner interface, and the pruners without parameters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sgplatform.priors.arrays import Arrays, pack, rows_of, unpack
from sgplatform.priors.pruning.search import all_pairs, pairs_within
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import Objects, SceneGraph, geometry
from sgplatform.scene.geometry import Floats, Ints

MISS_MARGIN = 0.4
"""Pruners aim at this fraction of the misses that the recall target allows, in case of dataset shift."""


@dataclass(frozen=True, eq=False)
class Pruner(ABC):
    """Chooses the pairs of objects that are worth scoring. Its fields are arrays, and are all it saves."""

    name: ClassVar[str]

    @classmethod
    def fit(cls, statistics: Statistics, scenes: Sequence[SceneGraph], recall: float) -> "Pruner":
        return cls()

    @abstractmethod
    def pairs(self, objects: Objects) -> Ints:
        """(P, 2): rows of subject and object, each ordered pair once and no object with itself."""

    def to_arrays(self) -> Arrays:
        """Serialise for `pruner_from_arrays`. The result can be saved with safetensors."""
        return {"name": pack(self.name), **vars(self)}


class AllPairs(Pruner):
    name = "all"

    def pairs(self, objects: Objects) -> Ints:
        return all_pairs(len(objects))


class IouPruner(Pruner):
    """IOU-PRD: the pairs whose boxes overlap."""

    name = "iou"

    def pairs(self, objects: Objects) -> Ints:
        pairs = pairs_within(objects.boxes, 1)
        return pairs[geometry.intersection(*objects.boxes[pairs.T]) > 0]


@dataclass(frozen=True, eq=False)
class PairTablePruner(Pruner):
    """A pruner with one row of `limits` for each category pair that was seen."""

    categories: NDArray[np.uint8]
    category_pairs: Ints
    limits: Floats

    def _table_for(self, objects: Objects, unseen: float) -> tuple[Ints, Ints, Floats]:
        """The scene's C categories (-1 for new labels), each object's index in them, and (C, C) limits."""
        present, classes = np.unique(rows_of(objects.labels, unpack(self.categories)), return_inverse=True)
        seen = np.isin(self.category_pairs, present).all(axis=1)
        table = np.full((len(present), len(present), *self.limits.shape[1:]), unseen, np.float64)
        table[tuple(np.searchsorted(present, self.category_pairs[seen]).T)] = self.limits[seen]
        return present, classes, table
