"""Find the rank of the first prediction that matches each ground-truth row. Recall at any K follows.

All images of a batch are matched at once: triples are joined on their labels, and only then are boxes
compared.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from sgplatform.evaluation.ranking import Ranking
from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats, Ints

MIN_IOU = 0.5
_LAST_PIXEL = np.array([0, 0, 1, 1])
MISSED = np.iinfo(np.int64).max


class _Rows(NamedTuple):
    names: Ints
    """(4, T): image, subject label, predicate, object label."""
    boxes: Floats
    ends: Ints
    """(T, 2): rows of `boxes`."""
    ranks: Ints
    """The rank within the image's own list."""


def first_hits(
    truths: Sequence[Ranking], rankings: Sequence[Ranking], *, one_to_one: bool, phrase: bool = False
) -> Ints:
    """For the rows of all `truths` in turn, the 0-based rank of the prediction that matches each, or MISSED.

    With `one_to_one` (VRD), predictions take, best first, the unmatched row of highest IoU. Without
    (Motifs), a prediction credits every row that it matches. `phrase` compares the enclosing boxes.

    Both protocols add 1 to widths and heights. VRD's boxes gain that pixel as they are read; Motifs takes
    Visual Genome's x + w for the last pixel inside, so it is added here.
    """
    codes: dict[str, int] = defaultdict(count().__next__)
    truth, predicted = _flatten(truths, codes), _flatten(rankings, codes)
    shape = (len(truths), *[len(codes) + 1] * 3)
    rows, predicted_rows = _join(
        *(np.ravel_multi_index(tuple(side.names), shape) for side in (truth, predicted))
    )
    wanted, found = truth.boxes[truth.ends[rows]], predicted.boxes[predicted.ends[predicted_rows]]
    if phrase:
        wanted, found = (geometry.enclosing(ends[:, :1], ends[:, 1:]) for ends in (wanted, found))
    if not one_to_one:
        wanted, found = wanted + _LAST_PIXEL, found + _LAST_PIXEL
    overlap = geometry.iou(wanted, found).min(axis=1)
    close = overlap >= MIN_IOU
    rows, predicted_rows, overlap = rows[close], predicted_rows[close], overlap[close]

    if one_to_one:
        order = np.lexsort((rows, -overlap, predicted_rows))
        taken: dict[int, int] = {}
        last_matched = -1
        for row, candidate in zip(rows[order].tolist(), predicted_rows[order].tolist(), strict=True):
            if candidate != last_matched and row not in taken:
                taken[row] = last_matched = candidate
        rows, predicted_rows = np.fromiter(taken, np.int64), np.fromiter(taken.values(), np.int64)
    hits = np.full(len(truth.ranks), MISSED)
    np.minimum.at(hits, rows, predicted.ranks[predicted_rows])
    return hits


def _flatten(lists: Sequence[Ranking], codes: dict[str, int]) -> _Rows:
    lengths = np.array([len(each.pairs) for each in lists])
    sizes = np.array([len(each.objects) for each in lists])
    images = np.repeat(np.arange(len(lists)), lengths)
    ends = np.concatenate([each.pairs for each in lists]) + (sizes.cumsum() - sizes)[images, None]
    labels, predicates = (
        np.fromiter(map(codes.__getitem__, chain.from_iterable(names)), np.int64)
        for names in ((each.objects.labels for each in lists), (each.predicates for each in lists))
    )
    return _Rows(
        np.stack([images, labels[ends[:, 0]], predicates, labels[ends[:, 1]]]),
        np.concatenate([each.objects.boxes for each in lists]),
        ends,
        np.arange(len(images)) - (lengths.cumsum() - lengths)[images],
    )


def _join(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Every (i, j) with left[i] == right[j]."""
    order = np.argsort(right)
    first, last = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    matches = last - first
    rows = np.repeat(np.arange(len(left)), matches)
    return rows, order[np.arange(len(rows)) + (first - (matches.cumsum() - matches))[rows]]
