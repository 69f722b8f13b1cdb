"""What ingest and evaluation ask of a relation model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Floats, Ints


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

    @abstractmethod
    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        """Score the given pairs of each scene's objects, in that order, or else the model's own candidates.

        A model reads a scene's image, objects and attributes, never its relations.
        """
