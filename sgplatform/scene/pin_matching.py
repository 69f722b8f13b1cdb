"""Matches objects to the boxes that corrections refer to (pins), by label and IoU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sgplatform.scene import geometry
from sgplatform.scene.columns import Objects
from sgplatform.scene.corrections import Pin, objects_of
from sgplatform.scene.geometry import Floats, Ints, Mask
from sgplatform.text.synonyms import canonical

SAME_THING_IOU = 0.5
ANY_LABEL_IOU = 0.8
"""Another detector may have another word for a pinned object, but its box must then be nearly the same."""
NEIGHBOUR_IOU = 0.25
"""Objects this near a pin are remembered with it, so that a rejection is not taken to mean them."""
_REJECTED_IOU, _REJECTED_ANY_LABEL_IOU, _NESTED_SHARE = 0.4, 0.7, 0.8
_JITTER = np.array([-4.0, -4.0, 4.0, 4.0])
"""Pixels by which detectors disagree on a box of any size."""
_TIE = 1e-9


class Matches(NamedTuple):
    """For each object, the row of its pin or -1, and how well it fits that."""

    pins: Ints
    fits: Floats


def padded_iou(a: Floats, b: Floats) -> Floats:
    """An IoU under which a shift of a few pixels does not part two small boxes."""
    return geometry.iou(a + _JITTER, b + _JITTER)


def match_pins(objects: Objects, pins: Sequence[Pin], *, predicted: bool = False) -> Matches:
    """An object goes to the pin that it overlaps most, of those that have or had its label.

    A `predicted` one that finds none may still be a rejected object with another box or label.
    """
    if not (len(objects) and pins):
        return Matches(np.full(len(objects), -1), np.zeros(len(objects)))
    shapes = objects_of([thing for pin in pins for thing in pin.shapes])
    starts = np.cumsum([0, *(len(pin.shapes) for pin in pins[:-1])])

    def by_pin(values: Floats) -> Floats:
        return np.maximum.reduceat(values, starts, axis=1)

    # Of equal boxes, the very label comes first, then a pin as it is now, then an accepted one.
    overlap = geometry.iou(objects.boxes[:, None], shapes.boxes[None])
    overlap += 4 * _TIE * np.equal.outer(objects.labels, shapes.labels)
    overlap[:, starts] += _TIE * np.array([3 if pin.verdict else 2 for pin in pins])
    overlap = by_pin(overlap)
    alike = np.equal.outer(*(list(map(canonical, side.labels)) for side in (objects, shapes)))
    fit = overlap * by_pin(alike) * (overlap >= SAME_THING_IOU)
    nearest = np.where(fit.any(axis=1), fit.argmax(axis=1), -1)
    near = np.argwhere((overlap >= ANY_LABEL_IOU) & (nearest < 0)[:, None]).tolist()
    for row, pin in sorted(near, key=lambda pair: -overlap[pair[0], pair[1]]):
        if nearest[row] < 0 and pins[pin].verdict is not False and pin not in nearest:
            nearest[row] = pin
    rejected = np.array([pin.verdict is False for pin in pins])
    if predicted and rejected.any():
        found = np.isin(np.arange(len(pins)), nearest)
        missing = np.repeat(~found, [len(pin.shapes) for pin in pins])
        # A neighbour that has found no object yet may have the better claim.
        loose = by_pin(_loose_fit(objects.boxes[:, None], shapes.boxes[None], alike, missing))
        loose *= rejected | ~found
        returns = (nearest < 0) & loose.any(axis=1) & rejected[loose.argmax(axis=1)]
        nearest = np.where(returns, loose.argmax(axis=1), nearest)
    return Matches(nearest, np.where(nearest < 0, 0, overlap[np.arange(len(objects)), nearest]))


def _loose_fit(boxes: Floats, pinned: Floats, same_label: Mask, missing: Mask) -> Floats:
    """Above 0 where a box is a pinned one that has shifted, is nested with it, or has another label."""
    overlap, padded = geometry.iou(boxes, pinned), padded_iou(boxes, pinned)
    smaller = np.minimum(geometry.area(boxes), geometry.area(pinned))
    nested = geometry.intersection(boxes, pinned) >= _NESTED_SHARE * smaller
    shifted = missing & (padded >= np.where(same_label, NEIGHBOUR_IOU, SAME_THING_IOU))
    least = np.where(same_label, np.where(nested, NEIGHBOUR_IOU, _REJECTED_IOU), _REJECTED_ANY_LABEL_IOU)
    return padded * (shifted | (overlap >= least))


def kept_apart(objects: Objects, others: Objects, pins: Sequence[Pin]) -> Mask:
    """(N, M): the two go to different pins, and a person has accepted one of those as its own object."""
    mine, theirs = match_pins(objects, pins).pins[:, None], match_pins(others, pins).pins[None]
    accepted = np.array([bool(pin.verdict) for pin in pins] + [False])
    return (mine != theirs) & (mine >= 0) & (theirs >= 0) & (accepted[mine] | accepted[theirs])
