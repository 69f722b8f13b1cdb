"""Box arithmetic. Boxes are (..., 4) arrays of x1, y1, x2, y2; functions of two boxes broadcast."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def sizes(boxes: Floats) -> Floats:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Floats, b: Floats) -> Floats:
    overlap = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0)
    return overlap[..., 0] * overlap[..., 1]


def iou(a: Floats, b: Floats) -> Floats:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared)


def enclosing(a: Floats, b: Floats) -> Floats:
    return np.concatenate([np.minimum(a[..., :2], b[..., :2]), np.maximum(a[..., 2:], b[..., 2:])], axis=-1)


def contains(outer: Floats, inner: Floats) -> Mask:
    inside = (outer[..., :2] <= inner[..., :2]) & (outer[..., 2:] >= inner[..., 2:])
    return inside[..., 0] & inside[..., 1]


def zoom_factor(a: Floats, b: Floats) -> Floats:
    """The scale, about their own centres, at which two boxes just touch (AUG §4.1 in closed form).

    Below 1 it is the zoom-out factor of overlapping boxes; from 1 on, the zoom-in factor of disjoint ones.
    """
    return (2 * np.abs(centres(a) - centres(b)) / (sizes(a) + sizes(b))).max(axis=-1)


def to_upright(unit_boxes: Floats, orientation: int) -> Floats:
    """Turn boxes, given as fractions of a file's raw pixels, as its EXIF orientation turns the picture."""
    boxes = unit_boxes[..., [1, 0, 3, 2]] if orientation >= 5 else unit_boxes.copy()
    if orientation in (2, 3, 6, 7):
        boxes[..., [0, 2]] = 1 - boxes[..., [2, 0]]
    if orientation in (3, 4, 7, 8):
        boxes[..., [1, 3]] = 1 - boxes[..., [3, 1]]
    return boxes
