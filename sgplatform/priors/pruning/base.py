"""The pruner interface, and the two pruners that learn nothing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from sgplatform.priors.arrays import Arrays, pack
from sgplatform.priors.pruning.search import all_pairs, near_pairs
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import Objects, SceneGraph, geometry
from sgplatform.scene.geometry import Ints


@dataclass(frozen=True, eq=False)
class Pruner(ABC):
    """Chooses the pairs of objects that are worth scoring. Its fields are arrays, and are all it saves."""

    name: ClassVar[str]

    @classmethod
    def fit(cls, statistics: Statistics, scenes: Sequence[SceneGraph], recall: float) -> Self:
        return cls()

    @abstractmethod
    def pairs(self, objects: Objects) -> Ints:
        """(P, 2): rows of subject and object, each ordered pair once and no object with itself."""

    def to_arrays(self) -> Arrays:
        """What `pruner_from_arrays` needs, fit for safetensors."""
        return {"name": pack(self.name), **vars(self)}


class AllPairs(Pruner):
    name = "all"

    def pairs(self, objects: Objects) -> Ints:
        return all_pairs(len(objects))


class IouPruner(Pruner):
    """IOU-PRD: the pairs whose boxes overlap."""

    name = "iou"

    def pairs(self, objects: Objects) -> Ints:
        pairs = near_pairs(objects.boxes, np.zeros(len(objects), np.int64), np.ones((1, 1)))
        return pairs[geometry.intersection(*objects.boxes[pairs.T]) > 0]
