"""Non-maximum suppression. Boxes come with the best first, and thresholds are on their IoU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats, Ints, Mask

Labels = Sequence[str] | NDArray[Any]
_ROWS_AT_ONCE = 128
"""Bounds the IoU table on a mosaic with thousands of boxes."""


def nms(boxes: Floats, labels: Labels, threshold: float, *, greedy: bool = True) -> Mask:
    """The boxes to keep, class by class. Unless `greedy`, a suppressed box still suppresses (Fast NMS)."""
    kept, classes = np.ones(len(boxes), bool), np.asarray(labels)
    for label in np.unique(classes):
        rows = np.flatnonzero(classes == label)
        kept[rows] = suppressors(boxes[rows], classes[rows], threshold, greedy=greedy) == np.arange(len(rows))
    return kept


def suppressors(
    boxes: Floats, labels: Labels, threshold: float, any_label: float = np.inf, *, greedy: bool = True
) -> Ints:
    """For each box, the row of the box that suppresses it, or its own row if it is kept."""
    owners, classes = list(range(len(boxes))), np.asarray(labels)
    for start in range(0, len(boxes), _ROWS_AT_ONCE):
        better, rest = slice(start, start + _ROWS_AT_ONCE), slice(start, None)
        table = duplicates(boxes[better], classes[better], boxes[rest], classes[rest], threshold, any_label)
        for row, other in (start + np.argwhere(np.triu(table, 1))).tolist():
            if owners[other] == other and (owners[row] == row or not greedy):
                owners[other] = row
    return np.array(owners, np.int64)


def duplicates(
    boxes: Floats,
    labels: Labels,
    others: Floats,
    other_labels: Labels,
    threshold: float,
    any_label: float = np.inf,
) -> Mask:
    """(N, M): which boxes repeat which others. Boxes of different labels need an IoU of `any_label`."""
    same = np.asarray(labels)[:, None] == np.asarray(other_labels)
    with np.errstate(invalid="ignore"):  # a box without area repeats none
        return geometry.iou(boxes[:, None], others[None]) >= np.where(same, threshold, any_label)


def fast_nms_on_device(ious: Any, threshold: float) -> Any:
    """The boxes to keep (B, K), from a torch tensor of IoUs (B, K, K). A CUDA graph can record this."""
    return ious.triu(1).amax(dim=1) < threshold
