"""Applies corrections to annotations or predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sgplatform.scene import layers
from sgplatform.scene.columns import Attributes, Objects, Relations
from sgplatform.scene.corrections import Corrections, objects_of, things_of
from sgplatform.scene.geometry import Ints
from sgplatform.scene.graph import SceneGraph
from sgplatform.scene.pin_matching import match_pins


def corrected_predictions(layer: SceneGraph, corrections: Corrections) -> SceneGraph:
    """Without what was rejected, and with the label and box of the pin on each accepted object."""
    return _apply_corrections(layer, corrections, predicted=True)


def corrected_labels(layer: SceneGraph, corrections: Corrections) -> SceneGraph:
    """As `corrected_predictions`, and with everything that was accepted."""
    layer = _apply_corrections(layer, corrections, predicted=False)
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


def _apply_corrections(layer: SceneGraph, corrections: Corrections, *, predicted: bool) -> SceneGraph:
    pins, things = corrections.pins, things_of(layer.objects)
    nearest, fits = match_pins(layer.objects, pins, predicted=predicted)

    def allowed(names: Sequence[str], ends: Ints) -> list[int]:
        claims = zip(names, map(tuple, nearest[ends].tolist()), strict=True)
        return [row for row, claim in enumerate(claims) if corrections.claims.get(claim, True)]

    relations, attributes = layer.relations, layer.attributes
    relations = relations[allowed(relations.predicates, relations.pairs)]
    attributes = attributes[allowed(attributes.names, attributes.owners[:, None])]
    merged_into = np.arange(len(things))
    best_matches: dict[int, int] = {}
    for row in np.argsort(-fits, kind="stable").tolist():
        if (index := int(nearest[row])) < 0 or (pin := pins[index]).verdict is None:
            continue
        best_match = best_matches.setdefault(index, row)
        if not pin.verdict:
            merged_into[row] = -1
        # A second box of the right label may be a second object.
        elif row == best_match or things[row] in pin.shapes or things[row].label != pin.thing.label:
            things[row], merged_into[row] = pin.thing, best_match
    ends = merged_into[relations.pairs]
    relations = relations[(ends[:, 0] != ends[:, 1]) | (relations.subjects == relations.objects)]
    kept = merged_into == np.arange(len(things))
    placed = objects_of(things).replace(
        scores=layer.objects.scores, sources=layer.objects.sources, crowd=layer.objects.crowd
    )
    new_row = np.where(merged_into < 0, -1, (np.cumsum(kept) - 1)[merged_into])
    followed = replace(layer, relations=relations, attributes=attributes).renumbered(placed[kept], new_row)
    return layers.without_repeats(followed, add_counts=False)
