"""Finds the pairs of boxes that lie near each other, without going through all pairs."""

from collections.abc import Iterator

import numpy as np
import shapely

from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats, Ints

_BRUTE_FORCE_LIMIT = 200
"""Up to here, comparing every two boxes is quicker than building trees."""
_LEVELS_PER_DOUBLING = 2


def all_pairs(count: int) -> Ints:
    return np.argwhere(~np.eye(count, dtype=bool))


def pairs_within(boxes: Floats, reach: float) -> Ints:
    """`near_pairs` with one reach for every class."""
    return near_pairs(boxes, np.zeros(len(boxes), np.int64), np.full((1, 1), reach))


def near_pairs(boxes: Floats, classes: Ints, reach: Floats) -> Ints:
    """The ordered pairs whose zoom factor is at most `reach[subject's class, object's class]`, sorted.

    A negative reach rules a pair of classes out.
    """
    if len(boxes) <= _BRUTE_FORCE_LIMIT:
        near = geometry.zoom_factor(boxes[:, None], boxes[None]) <= reach[classes][:, classes]
        np.fill_diagonal(near, False)
        return np.argwhere(near)
    keys = [np.empty(0, np.int64)]
    for subjects, objects in _candidates(boxes, classes, reach):
        near = (
            geometry.zoom_factor(boxes[subjects], boxes[objects])
            <= reach[classes[subjects], classes[objects]]
        )
        keys.append((subjects * len(boxes) + objects)[near & (subjects != objects)])
    return np.stack(np.divmod(np.sort(np.concatenate(keys)), len(boxes)), axis=1)


def _candidates(boxes: Floats, classes: Ints, reach: Floats) -> Iterator[tuple[Ints, Ints]]:
    """Two boxes are within reach r when they meet after both grow r times, which an R-tree can look up.

    Reaches are rounded up to a few levels, so that many pairs of classes share a look-up.
    """
    levels = np.where(reach < 0, -1, np.ceil(np.log2(reach.clip(min=1)) * _LEVELS_PER_DOUBLING)).astype(int)
    centres, halves = geometry.centres(boxes), geometry.sizes(boxes) / 2
    profiles, profile_of = np.unique(levels, axis=0, return_inverse=True)
    for level in np.unique(levels[levels >= 0]):
        radii = halves * 2 ** (level / _LEVELS_PER_DOUBLING) * (1 + 1e-6)  # rounding must not lose a touch
        grown = shapely.box(*(centres - radii).T, *(centres + radii).T)
        for profile in np.flatnonzero((profiles == level).any(axis=1)):
            subjects = np.flatnonzero((profile_of == profile)[classes])
            objects = np.flatnonzero((profiles[profile] == level)[classes])
            found, found_subjects = shapely.STRtree(grown[subjects]).query(grown[objects])
            yield subjects[found_subjects], objects[found]
