"""Turns stored images into the index's columns.

A *view* is an image as one dataset sees it, with each thing once. An image that several datasets have
labelled gets one more, which joins them all. Whatever was rejected is a row with a negative score.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from sgplatform.names import HUMAN
from sgplatform.retrieval.scene_index.index import DTYPES, NONE, REJECTED, SURE, TABLES, vector_columns
from sgplatform.retrieval.scene_index.packing import pack_regions
from sgplatform.scene import ImageVectors, Objects, SceneGraph, geometry, layers
from sgplatform.store.record import ImageRecord
from sgplatform.store.rows import layer_id

_SUREST_PREDICTION = 0.999
Layer = tuple[str, SceneGraph]
"""With the id that its objects' ids begin with."""


class Encoder:
    """`names` numbers each kind of name, and grows. `lengths` says how many rows each column has so far."""

    def __init__(self, names: dict[str, list[str]], lengths: Mapping[str, int]) -> None:
        self._names, self._lengths = names, defaultdict(int, lengths)
        self._numbers = {kind: {name: n for n, name in enumerate(its)} for kind, its in names.items()}
        self._parts: dict[str, list[Any]] = defaultdict(list)

    def columns(self, records: Iterable[ImageRecord], revisions: Mapping[str, str]) -> dict[str, np.ndarray]:
        self._parts = defaultdict(list)
        for record in records:
            self._add_image(record.shown, revisions[record.id])
        return {name: np.array(rows, DTYPES.get(name)) for name, rows in self._parts.items() if rows}

    def _number(self, kind: str, name: str | None) -> int:
        if name is None:
            return NONE
        if (number := self._numbers[kind].setdefault(name, len(self._names[kind]))) == len(self._names[kind]):
            self._names[kind].append(name)
        return number

    def _add(self, columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
        for name, values in columns.items():
            self._parts[name].extend(values)
            self._lengths[name] += len(values)

    def _add_image(self, record: ImageRecord, revision: str) -> None:
        vectors = record.predictions.vectors if record.predictions else None
        model, picture, first_region = self._add_vectors(vectors) if vectors else (NONE, NONE, 0)
        predicted = [(layer_id(record.id), record.predictions)] if record.predictions else []
        for entry, human, is_default in _views(record):
            details = [entry.image.name if entry else record.image.name]
            self._add_rows(record, human + predicted, vectors, first_region, details)
            self._add({"details": orjson.dumps(details)})
            view = {
                "image": record.id + revision,
                "dataset": self._number("dataset", entry.dataset if entry else None),
                "split": self._number("split", entry.split if entry else None),
                "is_default": is_default,
                "size": (record.image.width, record.image.height),
                "model": model,
                "picture": picture,
                **{f"{table}_end": self._lengths[column] for table, column in TABLES.items()},
            }
            self._add({f"view.{name}": [value] for name, value in view.items()})

    def _add_vectors(self, vectors: ImageVectors) -> tuple[int, int, int]:
        model = self._number("model", f"{vectors.values.shape[1]} {vectors.model}")
        pictures, _, regions, _ = names = vector_columns(model)
        starts = self._lengths[pictures], self._lengths[regions]
        own = vectors.values[:1]
        scale = 1 / np.linalg.norm(own.astype(np.float32), axis=1)
        self._add(dict(zip(names, (own, scale, *pack_regions(vectors.unit)), strict=True)))
        return model, *starts

    def _add_rows(
        self,
        record: ImageRecord,
        parts: list[Layer],
        vectors: ImageVectors | None,
        first_region: int,
        details: list[Any],
    ) -> None:
        """`details` gains the layer id and source of each kind of object."""
        scenes = [scene for _, scene in parts] or [SceneGraph(record.image)]
        filled = [scene for scene in scenes if len(scene.objects)] or scenes
        scene, kept = layers.joined(filled) if filled[1:] else (filled[0], np.arange(len(filled[0].objects)))
        places = [(layer, row) for layer, its in parts for row in range(len(its.objects))]
        origins = [(places[row][0], source) for row, source in zip(kept, scene.objects.sources, strict=True)]
        details += (kinds := list(dict.fromkeys(origins)))
        refused = [its.rejected_objects for its in scenes if its.corrections]
        objects = Objects.concatenate([scene.objects, *refused]) if refused else scene.objects
        padding = [0] * (len(objects) - len(kept))
        regions = vectors.rows_for(objects.boxes) if vectors else np.full(len(objects), NONE)
        self._add(
            {
                "object.view": [self._lengths["view.image"]] * len(objects),
                "object.label": [self._number("object", label) for label in objects.labels],
                "object.score": _scores(scene.objects) + [REJECTED] * len(padding),
                "object.side": np.sqrt(geometry.area(objects.boxes / record.image.extent))
                .clip(max=1)
                .tolist(),
                "object.box": objects.boxes.tolist(),
                "object.region": np.where(regions > 0, regions - 1 + first_region, NONE).tolist(),
                "object.origin": [kinds.index(origin) for origin in origins] + padding,
                "object.row": [places[row][1] for row in kept] + padding,
            }
        )
        start = self._lengths["object.view"] - len(objects)
        relations, attributes = scene.relations, scene.attributes
        facts = [
            *zip(relations.predicates, _scores(relations), *relations.pairs.T.tolist(), strict=True),
            *zip(attributes.names, _scores(attributes), attributes.owners.tolist(), strict=True),
            *_rejected_facts(scenes, scene.objects),
        ]
        for table, kind, ends in (
            ("relation", "predicate", ("subject", "object")),
            ("attribute", "attribute", ("owner",)),
        ):
            rows = [fact for fact in facts if len(fact) == 2 + len(ends)]
            self._add(
                {
                    f"{table}.name": [self._number(kind, row[0]) for row in rows],
                    f"{table}.score": [row[1] for row in rows],
                    **{f"{table}.{end}": [start + row[n] for row in rows] for n, end in enumerate(ends, 2)},
                }
            )


def _views(record: ImageRecord) -> Iterator[tuple[SceneGraph | None, list[Layer], bool]]:
    """The dataset's entry, the human layers, and whether a search of all datasets takes this view."""
    human = [(layer_id(record.id, entry.dataset, entry.image.name), entry) for entry in record.entries]
    labelled = [layer for layer in human if len(layer[1].objects) or layer[1].corrections]
    default = None if labelled[1:] else next(iter(labelled or human), None)
    for layer in human:
        # Predictions are shared, so a rejection in one dataset holds in all.
        others = [
            (name, layers.without_rows(its))
            for name, its in labelled
            if its.corrections and its is not layer[1]
        ]
        yield layer[1], [layer, *others], layer is default
    if labelled[1:]:
        yield None, labelled, True


def _scores(table: Any) -> list[float]:
    rows = zip(table.scores.tolist(), table.sources, strict=True)
    return [SURE if source == HUMAN else min(score, _SUREST_PREDICTION) for score, source in rows]


def _rejected_facts(scenes: list[SceneGraph], objects: Objects) -> Iterator[tuple[Any, ...]]:
    def row_of(box: Sequence[float], label: str | None) -> int:
        overlap = geometry.iou(objects.boxes, np.array(box)) * np.equal(objects.labels, label or "")
        return int(overlap.argmax()) if overlap.any() else NONE

    for corrections in filter(None, (scene.corrections for scene in scenes if len(objects))):
        for _, one in corrections.rejections():
            ends = [
                row_of(one.box, one.label),
                *([row_of(one.object_box, one.object_label)] if one.object_box else []),
            ]
            if one.name and NONE not in ends:
                yield one.name, REJECTED, *ends
