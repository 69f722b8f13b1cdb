"""Splits a scene into human labels and predictions, and merges the two by label and IoU."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from sgplatform.names import CORRECTED_MARK, HUMAN
from sgplatform.scene import geometry
from sgplatform.scene.columns import Attributes, Objects, Relations
from sgplatform.scene.geometry import Ints
from sgplatform.scene.graph import SceneGraph
from sgplatform.scene.pin_matching import SAME_THING_IOU, kept_apart

_ROUNDING = 0.01
"""In pixels. Formats keep boxes in other units, or in single precision."""
_NO_ROWS = (Objects(), Relations(), Attributes())


def without_rows(scene: SceneGraph) -> SceneGraph:
    return replace(scene, objects=_NO_ROWS[0], relations=_NO_ROWS[1], attributes=_NO_ROWS[2])


def with_rows_of(scene: SceneGraph, other: SceneGraph) -> SceneGraph:
    return replace(scene, objects=other.objects, relations=other.relations, attributes=other.attributes)


def same_rows(a: SceneGraph, b: SceneGraph) -> bool:
    return (a.objects, a.relations, a.attributes) == (b.objects, b.relations, b.attributes)


def equivalent_rows(a: SceneGraph, b: SceneGraph) -> bool:
    """The same things, relations and attributes, in any order and at any scores."""
    return not (rows_lost(a, b) or rows_lost(b, a))


def rows_lost(old: SceneGraph, new: SceneGraph) -> int:
    """How many objects, relations and attributes of `old` are not in `new`. Boxes may differ by rounding."""
    if same_rows(old, new):
        return 0
    if not (len(old.objects) and len(new.objects)):
        return len(old.objects) + len(old.relations) + len(old.attributes)
    both = Objects.concatenate([old.objects, new.objects])
    same = np.abs(both.boxes[:, None] - both.boxes[None]).max(axis=2) <= _ROUNDING
    firsts = (same & np.equal.outer(both.labels, both.labels)).argmax(axis=1).tolist()
    return (_facts(old, firsts) - _facts(new, firsts[len(old.objects) :])).total()


def shows_more(scene: SceneGraph, earlier: SceneGraph) -> bool:
    """Whether it has a thing, relation or attribute that the earlier one lacks."""
    before, after = match_things([earlier, scene])
    return bool(_facts(scene, after) - _facts(earlier, before))


def _facts(scene: SceneGraph, things: list[int]) -> Counter[Hashable]:
    relations, attributes = scene.relations, scene.attributes
    facts: Counter[Hashable] = Counter(things[: len(scene.objects)])
    facts.update((things[s], name, things[o]) for (s, o), name, *_ in relations.rows())
    facts.update((things[owner], name) for owner, name, *_ in attributes.rows())
    return facts


def human_layer(scene: SceneGraph) -> SceneGraph:
    """The human labels alone. A predicted object that carries one comes along, as a human object."""
    layer = _layer(scene, human=True)
    alone = layer.predicted_by is None and layer.uncorrected is None and layer.vectors is None
    return layer if alone else replace(layer, predicted_by=None, uncorrected=None, vectors=None)


def predicted_layer(scene: SceneGraph) -> SceneGraph:
    """The predictions alone. A human object that carries one comes along, under that prediction's source."""
    layer = _layer(scene, human=False)
    return replace(layer, corrections=None) if layer.corrections else layer


def model_output(scene: SceneGraph) -> SceneGraph | None:
    """The predictions before any correction. None if only corrected ones are known."""
    if (scene.predicted_by or "").endswith(CORRECTED_MARK):
        return None
    layer = predicted_layer(scene)
    if scene.uncorrected is not None:
        return replace(with_rows_of(layer, scene.uncorrected), uncorrected=None)
    return None if scene.corrections and scene.corrections.pins and len(layer.objects) else layer


def _layer(scene: SceneGraph, *, human: bool) -> SceneGraph:
    sources = {*scene.objects.sources, *scene.relations.sources, *scene.attributes.sources}
    kinds = {source == HUMAN for source in sources}
    if kinds <= {human}:
        return scene
    if human not in kinds:
        return without_rows(scene)
    relations = scene.relations[scene.relations.is_human == human]
    attributes = scene.attributes[scene.attributes.is_human == human]
    kept, object_sources = scene.objects.is_human == human, list(scene.objects.sources)
    for rows, source in zip(
        [*relations.pairs.tolist(), *attributes.owners[:, None].tolist()],
        relations.sources + attributes.sources,
        strict=True,
    ):
        for row in rows:
            if not kept[row]:
                kept[row], object_sources[row] = True, source
    objects = scene.objects.replace(sources=object_sources)
    return replace(scene, objects=objects, relations=relations, attributes=attributes).keep_objects(kept)


def stacked(layers: Sequence[SceneGraph]) -> SceneGraph:
    """The first layer, with the rows of the others after its own."""
    first, *others = layers
    filled = [first, *(layer for layer in others if len(layer.objects))]
    if len(filled) == 1:
        return first
    starts = np.cumsum([0, *(len(layer.objects) for layer in filled[:-1])])
    placed = list(zip(filled, starts, strict=True))
    return replace(
        first,
        objects=Objects.concatenate([layer.objects for layer in filled]),
        relations=Relations.concatenate(
            [layer.relations.replace(pairs=layer.relations.pairs + start) for layer, start in placed]
        ),
        attributes=Attributes.concatenate(
            [layer.attributes.replace(owners=layer.attributes.owners + start) for layer, start in placed]
        ),
    )


def match_things(scenes: Sequence[SceneGraph]) -> list[list[int]]:
    """For each object of each layer, the first object that describes the same thing, counted through all.

    Objects of different layers are the same thing when they share a label and half their area, unless a
    person has told them apart. The best overlaps pair up first, and two objects of one layer never do.
    """
    layers, things = [scene.objects for scene in scenes], list[list[int]]()
    for index, objects in enumerate(layers):
        start = sum(map(len, things))
        mine = list(range(start, start + len(objects)))
        if start and mine:
            earlier = Objects.concatenate(layers[:index])
            earlier_things = [thing for layer in things for thing in layer]
            overlap = geometry.iou(objects.boxes[:, None], earlier.boxes[None])
            for corrections in filter(None, (scene.corrections for scene in scenes)):
                overlap[kept_apart(objects, earlier, corrections.pins)] = 0
            candidates = np.argwhere(overlap >= SAME_THING_IOU).tolist()
            taken: set[int] = set()
            for row, other in sorted(candidates, key=lambda pair: -overlap[pair[0], pair[1]]):
                thing = earlier_things[other]
                if mine[row] >= start and thing not in taken and objects.labels[row] == earlier.labels[other]:
                    mine[row] = thing
                    taken.add(thing)
        things.append(mine)
    return things


def merged(scene: SceneGraph) -> SceneGraph:
    """Each thing, relation and attribute once. Where both describe it, the human label is the one kept."""
    layers = [human_layer(scene), predicted_layer(scene)]
    if not all(len(layer.objects) for layer in layers):
        return scene
    return with_rows_of(scene, joined(layers)[0])


def joined(layers: Sequence[SceneGraph]) -> tuple[SceneGraph, Ints]:
    """Each thing once, as the earliest layer has it; and those objects' rows, counted through all layers."""
    both = stacked(layers)
    things = [thing for layer in match_things(layers) for thing in layer]
    kept, new_row = np.unique(np.array(things, np.int64), return_inverse=True)
    return without_repeats(both.renumbered(both.objects[kept], new_row), add_counts=False), kept


def without_repeats(scene: SceneGraph, *, add_counts: bool = True) -> SceneGraph:
    """Keep the first of equal relations, and of equal attributes."""
    relations, attributes = scene.relations, scene.attributes
    relation_firsts = _first_rows(zip(*relations.pairs.T.tolist(), relations.predicates, strict=True))
    attribute_firsts = _first_rows(zip(attributes.owners.tolist(), attributes.names, strict=True))
    kept_relations, kept_attributes = sorted(set(relation_firsts)), sorted(set(attribute_firsts))
    if (len(kept_relations), len(kept_attributes)) == (len(relations), len(attributes)):
        return scene
    if add_counts and len(relations):
        relations = relations.replace(
            counts=np.bincount(relation_firsts, relations.counts, len(relations)).clip(1)
        )
    return replace(scene, relations=relations[kept_relations], attributes=attributes[kept_attributes])


def _first_rows(keys: Iterable[Hashable]) -> list[int]:
    """For each row, the first row with its key."""
    first_row: dict[Hashable, int] = {}
    return [first_row.setdefault(key, row) for row, key in enumerate(keys)]
