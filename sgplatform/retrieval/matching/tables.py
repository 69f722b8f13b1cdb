"""The scores that a pattern's facts have in several scenes, as arrays padded to the largest scene."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sgplatform.retrieval.matching.fetching import Scene
from sgplatform.retrieval.pattern import Conjunction, Names, Variable
from sgplatform.retrieval.positions import holds_between, position_in

NEVER = -np.inf
_LEAST_SCORE = 1e-20
"""A fact of score 0 still holds, so it needs a finite weight."""


def weights_of(scores: np.ndarray) -> np.ndarray:
    return np.fmax(np.log(np.maximum(scores, _LEAST_SCORE)), NEVER)


def holds(scores: np.ndarray) -> np.ndarray:
    return ~np.isnan(scores)


def best_sum(weights: np.ndarray, count: int) -> np.ndarray:
    """The sum of the `count` greatest along the last axis."""
    if count == 1:
        return weights.max(-1)
    if count > weights.shape[-1]:
        return np.full(weights.shape[:-1], NEVER)
    return np.sort(weights)[..., -count:].sum(-1)


def bits_of(flags: np.ndarray) -> np.ndarray:
    """The last axis as 64-bit words."""
    padded = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 64), bool)
    padded[..., : flags.shape[-1]] = flags
    return np.packbits(padded, axis=-1).view(np.uint64)


def partners_among(related_bits: np.ndarray, things: np.ndarray) -> np.ndarray:
    """By binding and thing, to how many of the binding's flagged things it is related."""
    return np.bitwise_count(related_bits & bits_of(things)[:, None]).sum(-1, dtype=int)


class Tables:
    """Scores are NaN where a fact does not hold."""

    def __init__(self, scenes: Sequence[Scene], version: str | None) -> None:
        self._scenes, self._version = scenes, version
        self.shape = len(scenes), max(1, *(len(scene.things) for scene in scenes))
        self._objects: dict[tuple[Names, str | None], np.ndarray] = {}
        self._relations: dict[Names, np.ndarray] = {}

    def of_things(self, variable: Variable, among: Conjunction) -> np.ndarray:
        """By scene and thing, the product of the facts about the variable alone."""
        # One model's relations may join another's boxes, so only a bare object must be the model's own.
        source = self._version if self._version and among.is_bare(variable) else None
        scores = self._labelled(variable.labels, source).copy()
        for subject, predicates, target in among.relations:
            if subject == variable == target:
                scores *= self._related(predicates).diagonal(axis1=1, axis2=2)
        for owner, names in among.attributes:
            if owner == variable:
                scores *= self._described(names)
        return scores

    def of_pairs(self, first: Variable, second: Variable, among: Conjunction) -> np.ndarray:
        """By scene and two different things, the product of the relations between the variables."""
        scenes, things = self.shape
        scores = np.ones((scenes, things, things))
        scores.reshape(scenes, -1)[:, :: things + 1] = np.nan
        for subject, predicates, target in among.relations:
            if (subject, target) == (first, second):
                scores *= self._related(predicates)
            elif (subject, target) == (second, first):
                scores *= self._related(predicates).swapaxes(1, 2)
        return scores

    def fitting(self, variable: Variable, clause: Conjunction) -> np.ndarray:
        return holds(self.of_things(variable, clause))

    def fitting_pairs(self, first: Variable, second: Variable, clause: Conjunction) -> np.ndarray:
        ends = self.fitting(first, clause)[:, :, None] & self.fitting(second, clause)[:, None]
        return ends & holds(self.of_pairs(first, second, clause))

    def _labelled(self, labels: Names, source: str | None) -> np.ndarray:
        if (labels, source) not in self._objects:
            rows = [
                (row, number, one.score)
                for row, scene in enumerate(self._scenes)
                for number, one in enumerate(scene.things)
                if (labels is None or one.label in labels) and source in (None, one.source)
            ]
            self._objects[labels, source] = self._best(self.shape, rows)
        return self._objects[labels, source]

    def _related(self, predicates: Names) -> np.ndarray:
        if predicates not in self._relations and (position := position_in(predicates)):
            self._relations[predicates] = self._positioned(position)
        if predicates not in self._relations:
            rows = [
                (row, subject, target, score)
                for row, scene in enumerate(self._scenes)
                for subject, target, predicate, score in scene.relations
                if predicates is None or predicate in predicates
            ]
            self._relations[predicates] = self._best((*self.shape, self.shape[1]), rows)
        return self._relations[predicates]

    def _positioned(self, position: str) -> np.ndarray:
        table = np.full((*self.shape, self.shape[1]), np.nan)
        for row, scene in enumerate(self._scenes):
            if seen := [
                (thing, one.box) for thing, one in scene.objects if self._version in (None, one.source)
            ]:
                things, boxes = map(np.array, zip(*seen, strict=True))
                subjects, targets = np.nonzero(holds_between(position, boxes))
                table[row, things[subjects], things[targets]] = 1
        return table

    def _described(self, names: tuple[str, ...]) -> np.ndarray:
        rows = [
            (row, owner, score)
            for row, scene in enumerate(self._scenes)
            for owner, name, score in scene.attributes
            if name in names
        ]
        return self._best(self.shape, rows)

    @staticmethod
    def _best(shape: tuple[int, ...], rows: Sequence[tuple[Any, ...]]) -> np.ndarray:
        """Each row is a place and a score. A fact that several layers state counts with its best."""
        table = np.full(shape, np.nan)
        if rows:
            *places, scores = zip(*rows, strict=True)
            np.fmax.at(table, tuple(np.array(places)), np.array(scores, float))
        return table
