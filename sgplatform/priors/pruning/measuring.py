"""Measure the fraction of pairs and of true relations that a pruner keeps."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sgplatform.priors.pruning.base import Pruner
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import human_layer


class Kept(NamedTuple):
    pairs: float
    """The fraction of all ordered pairs."""
    relations: float
    """The fraction of annotated relations. Self-relations are always lost."""


def measure_pruner(pruner: Pruner, scenes: Iterable[SceneGraph]) -> Kept:
    """Fractions pooled over the human labels of these scenes."""
    kept = possible = found = annotated = 0
    for scene in map(human_layer, scenes):
        size, relations, pairs = len(scene.objects), scene.relations, pruner.pairs(scene.objects)
        kept += len(pairs)
        possible += size * (size - 1)
        found += int(relations.counts[np.isin(relations.pairs @ [size, 1], pairs @ [size, 1])].sum())
        annotated += int(relations.counts.sum())
    return Kept(kept / max(possible, 1), found / max(annotated, 1))
