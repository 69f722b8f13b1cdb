"""Partial bindings of the same variables, and what is still open to the other variables."""

from collections.abc import Sequence

import numpy as np

from sgplatform.retrieval.matching.tables import NEVER
from sgplatform.retrieval.pattern import Variable


def can_take(weights: np.ndarray, things: np.ndarray) -> np.ndarray:
    return ((weights > NEVER) & things).any(-1)


class Bindings:
    """All arrays are by binding, and then by thing."""

    def __init__(
        self, variables: Sequence[Variable], scenes: np.ndarray, things: np.ndarray, weights: np.ndarray
    ) -> None:
        self.scenes = scenes
        self.things = dict(zip(variables, things.T, strict=False))
        self.weights = dict(zip(variables[things.shape[1] :], weights, strict=True))
        """For each open variable, the most that it can add. These are views of the given weights."""
        self.free = np.ones(weights.shape[1:], bool)
        self.free[np.arange(len(scenes))[:, None], things] = False
        self.possible = np.ones(len(scenes), bool)
        self.needed = np.zeros(self.free.shape, bool)
        """Things that some open variable must take."""
        self.doubtful: dict[Variable, np.ndarray] = {}
        """Things that fit an open variable only if single ones take what a `not` clause finds for them."""

    def singles(self, but: Variable | None = None) -> list[np.ndarray]:
        return [own for variable, own in self.weights.items() if not variable.counted and variable != but]

    def takers(self, things: np.ndarray, but: Variable | None = None) -> np.ndarray:
        """How many open single variables could take one of the things."""
        return sum((can_take(own, things) for own in self.singles(but)), np.zeros(len(things), int))
