"""Matches a layer's objects to pins, and makes the layer follow the corrections."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sgplatform.scene import geometry, layers
from sgplatform.scene.columns import Attributes, Objects, Relations
from sgplatform.scene.corrections import Corrections, Pin, objects_of, things_of
from sgplatform.scene.geometry import Floats, Ints
from sgplatform.scene.graph import SceneGraph
from sgplatform.synonyms import canonical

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
    fit = overlap * by_pin(alike) * (overlap >= layers.SAME_THING_IOU)
    nearest = np.where(fit.any(axis=1), fit.argmax(axis=1), -1)
    near = np.argwhere((overlap >= ANY_LABEL_IOU) & (nearest < 0)[:, None]).tolist()
    for row, pin in sorted(near, key=lambda pair: -overlap[pair[0], pair[1]]):
        if nearest[row] < 0 and pins[pin].verdict is not False and pin not in nearest:
            nearest[row] = pin
    return Matches(nearest, np.where(nearest < 0, 0, overlap[np.arange(len(objects)), nearest]))


def corrected_predictions(layer: SceneGraph, corrections: Corrections) -> SceneGraph:
    """Without what was rejected, and with the label and box of the pin on each accepted object."""
    return _followed(layer, corrections)


def corrected_labels(layer: SceneGraph, corrections: Corrections) -> SceneGraph:
    """As `corrected_predictions`, and with everything that was accepted."""
    layer = _followed(layer, corrections)
    pinned, things = [pin.thing for pin in corrections.pins], things_of(layer.objects)
    there = set(things)
    new = list(dict.fromkeys(pin.thing for pin in corrections.pins if pin.verdict and pin.thing not in there))
    row_of = {thing: row for row, thing in reversed(list(enumerate(things + new)))}
    related, described = corrections.judged(2, True), corrections.judged(1, True)
    relations = Relations(
        [[row_of[pinned[end]] for end in ends] for _, ends in related], [name for name, _ in related]
    )
    attributes = Attributes(
        [row_of[pinned[ends[0]]] for _, ends in described], [name for name, _ in described]
    )
    whole = replace(
        layer,
        objects=Objects.concatenate([layer.objects, objects_of(new)]),
        relations=Relations.concatenate([layer.relations, relations]),
        attributes=Attributes.concatenate([layer.attributes, attributes]),
    )
    return layers.without_repeats(whole, add_counts=False)


def _followed(layer: SceneGraph, corrections: Corrections) -> SceneGraph:
    pins, things = corrections.pins, things_of(layer.objects)
    nearest, fits = match_pins(layer.objects, pins)

    def allowed(names: Sequence[str], ends: Ints) -> list[int]:
        claims = zip(names, map(tuple, nearest[ends].tolist()), strict=True)
        return [row for row, claim in enumerate(claims) if corrections.claims.get(claim, True)]

    relations, attributes = layer.relations, layer.attributes
    relations = relations[allowed(relations.predicates, relations.pairs)]
    attributes = attributes[allowed(attributes.names, attributes.owners[:, None])]
    stand_in = np.arange(len(things))
    leaders: dict[int, int] = {}
    for row in np.argsort(-fits, kind="stable").tolist():
        if (index := int(nearest[row])) < 0 or (pin := pins[index]).verdict is None:
            continue
        leader = leaders.setdefault(index, row)
        if not pin.verdict:
            stand_in[row] = -1
        # A second box of the right label may be a second object.
        elif row == leader or things[row] in pin.shapes or things[row].label != pin.thing.label:
            things[row], stand_in[row] = pin.thing, leader
    ends = stand_in[relations.pairs]
    relations = relations[(ends[:, 0] != ends[:, 1]) | (relations.subjects == relations.objects)]
    kept = stand_in == np.arange(len(things))
    placed = objects_of(things).replace(scores=layer.objects.scores, sources=layer.objects.sources)
    new_row = np.where(stand_in < 0, -1, (np.cumsum(kept) - 1)[stand_in])
    followed = replace(layer, relations=relations, attributes=attributes).renumbered(placed[kept], new_row)
    return layers.without_repeats(followed, add_counts=False)
