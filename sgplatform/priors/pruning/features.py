"""Pair features of the default pruner. All are invariant to image size and resolution."""

from collections.abc import Iterator

import numpy as np

from sgplatform.priors.pruning.search import pairs_within
from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats, Ints

CONTAINS, INSIDE, OVERLAPS, DISJOINT = range(4)
_CONTAINMENT_RATIO = 0.9


def candidates(boxes: Floats, reach: Floats) -> Ints:
    """Candidate pairs: boxes that intersect when scaled by `reach[0]`, with a margin of at most `reach[1]`.

    The margin is in median box sizes. It stops a large box, such as a road, from pairing with everything.
    """
    margins = np.minimum((reach[0] - 1) * geometry.sizes(boxes) / 2, reach[1] * _median_size(boxes))
    return pairs_within(boxes + np.hstack([-margins, margins]), 1 + 1e-9)


def reach_needed(boxes: Floats, pairs: Ints) -> Floats:
    """(P, 2): a `reach` that is large enough to make each pair a candidate."""
    first, second = boxes[pairs.T]
    gaps = np.maximum(first[:, :2] - second[:, 2:], second[:, :2] - first[:, 2:]).max(axis=1)
    return np.stack([geometry.zoom_factor(first, second), gaps / _median_size(boxes)], axis=1)


def arrangements(first: Floats, second: Floats) -> Ints:
    """AUG's four arrangements of two boxes, with a tolerance for imprecise annotation."""
    shared = geometry.intersection(first, second) / _CONTAINMENT_RATIO
    return np.select(
        [shared > geometry.area(second), shared > geometry.area(first), shared > 0],
        [CONTAINS, INSIDE, OVERLAPS],
        DISJOINT,
    )


def box_features(boxes: Floats, classes: Ints, pairs: Ints, arrangement: Ints) -> Iterator[Floats]:
    """One column at a time, to spare memory. `pairs` is sorted and holds the reverse of each pair."""
    subjects, objects = pairs.T
    first, second = boxes[subjects], boxes[objects]
    areas = geometry.area(boxes)
    shared = geometry.intersection(first, second)
    factor = geometry.zoom_factor(first, second)
    spans = (geometry.sizes(first) + geometry.sizes(second)) / 2
    offset = np.abs(geometry.centres(first) - geometry.centres(second))
    distance = np.hypot(*offset.T)
    gap = np.hypot(*(offset - spans).clip(min=0).T)
    size_ratio = np.log(areas[subjects] / areas[objects]) / 3

    yield np.ones(len(pairs))
    yield (arrangement == CONTAINS).astype(np.float64)
    yield (arrangement == INSIDE).astype(np.float64)
    yield factor.clip(max=1)
    yield np.log(factor.clip(min=1))
    yield size_ratio
    yield np.abs(size_ratio)
    yield (classes[subjects] == classes[objects]).astype(np.float64)
    for extreme in (np.minimum, np.maximum):
        yield np.log1p(gap / np.sqrt(extreme(areas[subjects], areas[objects])))

    yield np.log1p(np.minimum(*(offset / spans).T))  # 0 for boxes in a row or a column
    aspects = np.log(np.divide(*geometry.sizes(boxes).T))
    yield np.abs(aspects[subjects] - aspects[objects])

    for of_object in (
        np.abs(aspects),
        np.log(areas / _median_size(boxes) ** 2) / 4,
        np.log1p(np.bincount(subjects, minlength=len(boxes))),
        np.log1p(np.bincount(subjects, arrangement != DISJOINT, len(boxes))),
        np.bincount(subjects, arrangement == INSIDE, len(boxes)).clip(max=1),
    ):
        yield of_object[subjects]
        yield of_object[objects]

    reverse = np.argsort(objects, kind="stable")
    of_its_class = subjects * (classes.max(initial=0) + 1) + classes[objects]
    for from_subject in (
        shared / areas[subjects],
        _log_rank(subjects, gap + distance / 1000),
        _log_rank(subjects, distance),
        _log_rank(of_its_class, factor),
    ):
        yield from_subject
        yield from_subject[reverse]


def label_keys(subjects: Ints, objects: Ints, arrangement: Ints, categories: int) -> Ints:
    """(P, 6): keys for both labels and for each alone, with the arrangement and without it."""
    either, any_arrangement = categories, DISJOINT + 1
    keys = [
        (subject * (categories + 1) + target) * (any_arrangement + 1) + placed
        for subject in (subjects, either)
        for target in (objects, either)
        for placed in (arrangement, any_arrangement)
    ]
    return np.stack(keys[:-2], axis=1)


def _median_size(boxes: Floats) -> float:
    return float(np.sqrt(np.median(geometry.area(boxes)))) if len(boxes) else 1


def _log_rank(groups: Ints, distances: Floats) -> Floats:
    """log(1 + rank by distance within the group). Ties share a rank, so object order does not matter."""
    keys = groups + distances / (2 * distances.max(initial=0) + 1e-300)
    order = np.argsort(keys)
    ordered = keys[order]
    ranks = np.empty(len(keys))
    ranks[order] = np.searchsorted(ordered, ordered) - np.searchsorted(ordered, groups[order])
    return np.log1p(ranks)
