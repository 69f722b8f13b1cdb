"""Each object's neighbours, and where any pair stands among them. Row order plays no part."""

import numpy as np
from numpy.typing import NDArray

from sgplatform.scene import Objects, geometry
from sgplatform.scene.geometry import Floats, Ints

STANDING_FEATURES = 10
_PAIRS_AT_ONCE = 1 << 19


class Neighbourhood:
    """The `size` likeliest partners of each object. They are its context and its candidate pairs."""

    def __init__(self, objects: Objects, size: int) -> None:
        count = len(objects)
        self._boxes, self._scores = objects.boxes, objects.scores
        self._classes = np.unique(objects.labels, return_inverse=True)[1]
        size, rows = max(min(size, count - 1), 0), np.arange(count)
        # Sorted by content first, so that equally near objects are not told apart by their rows.
        ordered = np.lexsort((self._classes, *self._boxes.T))
        parts = []
        for chunk in np.array_split(rows, 1 + count * count // _PAIRS_AT_ONCE):
            cost = self._cost(chunk[:, None], ordered[None])
            cost[chunk[:, None] == ordered] = np.inf
            parts.append(ordered[np.argsort(cost, axis=1, kind="stable")[:, :size]])
        self._nearest = np.concatenate(parts)
        self._measures = self._measure(rows[:, None], self._nearest)
        self.pairs: Ints = np.stack([np.repeat(rows, size), self._nearest.ravel()], axis=1)

    def _cost(self, subjects: Ints, others: Ints) -> Floats:
        """Near boxes come first, but a lawn is sooner related to the path than to each of its flowers."""
        mine, theirs = self._boxes[subjects], self._boxes[others]
        smaller = np.log(geometry.area(mine) / geometry.area(theirs)).clip(min=0)
        return np.log(geometry.zoom_factor(mine, theirs) + 1) + 0.15 * smaller + 1 - self._scores[others]

    def _measure(self, subjects: Ints, others: Ints) -> Floats:
        """Three ways to be close, lower being closer: zoom factor, centre distance, and a tight cover."""
        mine, theirs = self._boxes[subjects], self._boxes[others]
        distance = np.linalg.norm(geometry.centres(mine) - geometry.centres(theirs), axis=-1)
        covered = geometry.intersection(mine, theirs) > 0.8 * geometry.area(mine)
        cover = np.where(covered, geometry.area(theirs), np.inf)
        return np.stack([geometry.zoom_factor(mine, theirs), distance, cover], axis=-1)

    def standing(self, pairs: Ints) -> NDArray[np.float32]:
        """(P, STANDING_FEATURES): how many neighbours of each end are closer to it than the other end is."""
        columns = []
        for near, far in (pairs.T, pairs.T[::-1]):
            rivals = self._nearest[near]
            closer = (self._measures[near] < self._measure(near, far)[:, None]) * self._scores[rivals][
                ..., None
            ]
            alike = self._classes[rivals] == self._classes[far][:, None]
            columns += [closer.sum(axis=1), np.einsum("pkm,pk->pm", closer[..., ::2], alike)]
        return (2 / (1 + np.concatenate(columns, axis=1)) - 1).astype(np.float32)
