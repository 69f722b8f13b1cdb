"""The default pruner."""

import numpy as np

from sgplatform.priors.pruning.base import Pruner
from sgplatform.priors.pruning.search import near_pairs
from sgplatform.scene import Objects
from sgplatform.scene.geometry import Ints


class DefaultPruner(Pruner):
    name = "default"

    def pairs(self, objects: Objects) -> Ints:
        return near_pairs(objects.boxes, np.zeros(len(objects), np.int64), np.full((1, 1), 3.0))
