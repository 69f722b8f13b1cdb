"""Tells which of a layer's objects each correction is about."""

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
_TIE = 1e-9


class Matches(NamedTuple):
    """For each object, the row of its pin or -1, and how well it fits that."""

    pins: Ints
    fits: Floats


def match_pins(objects: Objects, pins: Sequence[Pin]) -> Matches:
    """An object goes to the pin that it overlaps most, of those that have or had its label."""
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
    return Matches(nearest, np.where(nearest < 0, 0, overlap[np.arange(len(objects)), nearest]))


def kept_apart(objects: Objects, others: Objects, pins: Sequence[Pin]) -> Mask:
    """(N, M): the two go to different pins, and a person has accepted one of those as its own object."""
    mine, theirs = match_pins(objects, pins).pins[:, None], match_pins(others, pins).pins[None]
    accepted = np.array([bool(pin.verdict) for pin in pins] + [False])
    return (mine != theirs) & (mine >= 0) & (theirs >= 0) & (accepted[mine] | accepted[theirs])
