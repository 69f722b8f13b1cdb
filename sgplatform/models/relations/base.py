"""The relation model interface that ingest and evaluation use."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sgplatform.modelzoo.folder import ModelCard, Seen
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Floats, Ints

BoxFeatures = NDArray[np.float32]
"""(N, D): pooled visual features of each box of a scene."""


@dataclass(frozen=True)
class PairScores:
    pairs: Ints
    """(P, 2): rows of subject and object."""
    probabilities: Floats
    """(P, K): Pr(predicate | the pair is related), in the order of the model's `predicates`."""
    salience: Floats
    """(P,): Pr(a person would mention this pair)."""


class RelationModel(ABC):
    version: str
    """The `source` of this model's predictions."""
    predicates: tuple[str, ...]
    card: ModelCard = ModelCard()
    statistics: Statistics = {}  # noqa: RUF012
    """Of the scenes that it was trained on."""
    backbone: tuple[str, str] | None = None
    """The name and the version of the backbone whose box features `score_with_features` takes."""

    @cached_property
    def frequencies(self) -> Floats:
        """The relative frequency of each predicate in those scenes."""
        counts = Counter(self.predicates)
        for pair in self.statistics.values():
            counts.update(pair.predicates)
        seen = np.array([counts[name] for name in self.predicates], dtype=float)
        return seen / seen.sum()

    @abstractmethod
    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        """Score the given pairs of each scene's objects, in that order, or else the model's own candidates.

        A model reads a scene's image, objects and attributes, never its relations.
        """

    def score_with_features(
        self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None, features: Sequence[BoxFeatures]
    ) -> list[PairScores]:
        """As `score`, for a caller that has just run the detector. A pixel branch need not run it again."""
        return self.score(scenes, pairs)

    def is_calibrated_for(self, sources: Iterable[str]) -> bool:
        return set(sources) == {self.card.data.get("detector")}

    def training_images_for(self, sources: Iterable[str] = ()) -> dict[str, Seen]:
        """The training images of the components that affect scores on boxes from these sources."""
        unused = "" if self.is_calibrated_for(sources) else "calibration"
        return {name: seen for name, seen in self.card.learned_from.items() if name != unused}
