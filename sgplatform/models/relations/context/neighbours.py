"""The k-nearest-neighbour graph of a scene, and rank features of pairs. Invariant to object order."""

import numpy as np
from numpy.typing import NDArray

from sgplatform.scene import Objects, geometry
from sgplatform.scene.geometry import Floats, Ints

RANK_FEATURES = 10
_PAIRS_PER_CHUNK = 1 << 19


class Neighbourhood:
    """The `size` nearest neighbours of each object: its message-passing edges and its candidate pairs."""

    def __init__(self, objects: Objects, size: int) -> None:
        count = len(objects)
        self._coordinates, self._scores = objects.boxes.T.copy(), objects.scores
        self._areas = geometry.area(objects.boxes)
        self._classes = np.unique(objects.labels, return_inverse=True)[1]
        size, rows = max(min(size, count - 1), 0), np.arange(count)
        # Sorted by content first, so that equally near objects are not told apart by their rows.
        ordered = np.lexsort((self._classes, *self._coordinates))
        parts = []
        for chunk in np.array_split(rows, 1 + count * count // _PAIRS_PER_CHUNK):
            cost = self._cost(chunk[:, None], ordered[None])
            cost[chunk[:, None] == ordered] = np.inf
            parts.append(ordered[np.argsort(cost, axis=1, kind="stable")[:, :size]])
        self._nearest = np.concatenate(parts)
        self._measures = self._measure(rows[:, None], self._nearest)
        self.pairs: Ints = np.stack([np.repeat(rows, size), self._nearest.ravel()], axis=1)

    def _cost(self, subjects: Ints, others: Ints) -> Floats:
        """Distance, plus a penalty for much smaller or low-confidence neighbours."""
        smaller = np.log(self._areas[subjects] / self._areas[others]).clip(min=0)
        zoom = geometry.zoom_factor(self._boxes_of(subjects), self._boxes_of(others))
        return np.log(zoom + 1) + 0.15 * smaller + 1 - self._scores[others]

    def _measure(self, subjects: Ints, others: Ints) -> Floats:
        """Three distances: the zoom factor, the centre distance, and the area of a covering box."""
        mine, theirs = self._boxes_of(subjects), self._boxes_of(others)
        distance = np.linalg.norm(geometry.centres(mine) - geometry.centres(theirs), axis=-1)
        covered = geometry.intersection(mine, theirs) > 0.8 * self._areas[subjects]
        cover = np.where(covered, self._areas[others], np.inf)
        return np.stack([geometry.zoom_factor(mine, theirs), distance, cover], axis=1)

    def _boxes_of(self, rows: Ints) -> Floats:
        """(..., 4), laid out a coordinate at a time. Numpy is several times slower on runs of two numbers."""
        return self._coordinates.take(rows, axis=1).transpose(*range(1, rows.ndim + 1), 0)

    def ranks(self, pairs: Ints) -> NDArray[np.float32]:
        """(P, RANK_FEATURES): the rank of each end of a pair among the neighbours of the other end."""
        if not len(pairs):
            return np.empty((0, RANK_FEATURES), np.float32)
        near, far = pairs.ravel(), pairs[:, ::-1].ravel()
        closer = self._measures.take(near, axis=0) < self._measure(near, far)[..., None]
        weights = np.empty((len(near), closer.shape[2], 2), np.float32)
        weights[..., 0] = self._scores[self._nearest].take(near, axis=0)
        alike = self._classes[self._nearest].take(near, axis=0) == self._classes[far, None]
        np.multiply(weights[..., 0], alike, out=weights[..., 1])
        # All three measures among all neighbours, then the first and last among those of the far end's label.
        counts = (closer.astype(np.float32) @ weights).reshape(-1, 6)[:, [0, 2, 4, 1, 5]]
        return (2 / (1 + counts) - 1).astype(np.float32).reshape(-1, RANK_FEATURES)
