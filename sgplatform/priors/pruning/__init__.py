"""Pair pruning: which of a scene's n × (n − 1) ordered pairs of objects are worth scoring."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import NDArray

from sgplatform.errors import InputError
from sgplatform.priors.arrays import unpack
from sgplatform.priors.pruning.abs_rule import AbsPruner
from sgplatform.priors.pruning.base import AllPairs, IouPruner, Pruner
from sgplatform.priors.pruning.default import DefaultPruner
from sgplatform.priors.pruning.measuring import measure_pruner
from sgplatform.priors.pruning.reach import ReachPruner
from sgplatform.priors.statistics import Statistics, statistics_of
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import human_layer

__all__ = ["DEFAULT_RECALL", "PRUNERS", "Pruner", "fit_pruner", "measure_pruner", "pruner_from_arrays"]

DEFAULT_RECALL = 0.99
PRUNERS: dict[str, type[Pruner]] = {
    kind.name: kind for kind in (AllPairs, IouPruner, AbsPruner, ReachPruner, DefaultPruner)
}


def fit_pruner(
    name: str = "default",
    statistics: Statistics | None = None,
    scenes: Iterable[SceneGraph] = (),
    *,
    recall: float = DEFAULT_RECALL,
) -> Pruner:
    """Fit the pruner of this name. Scenes of the val and test splits, and predictions, are left out.

    `recall` is the share of true relations that `default` and `reach` are to keep in new scenes. `default`
    works from nothing, better from statistics, and best from training scenes, which show what is unrelated.
    """
    kind = _kind(name)
    if not 0 < recall < 1:
        raise InputError(
            f"the recall target must be above 0 and below 1, not {recall}; `all` keeps every pair"
        )
    training = [human_layer(scene) for scene in scenes if not scene.held_out]
    return kind.fit(statistics_of(training) if statistics is None else statistics, training, recall)


def pruner_from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Pruner:
    """The pruner that `Pruner.to_arrays` saved."""
    return _kind(unpack(arrays["name"]))(**{key: array for key, array in arrays.items() if key != "name"})


def _kind(name: str) -> type[Pruner]:
    if name not in PRUNERS:
        raise InputError(f"there is no pruner {name!r}; choose from {', '.join(PRUNERS)}")
    return PRUNERS[name]
