"""An image's record as nodes and edges, and back."""

import hashlib
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from sgplatform.names import HUMAN
from sgplatform.scene import ImageInfo, ImageVectors, SceneBuilder, SceneGraph, layers
from sgplatform.scene.graph import CAPTURE_FIELDS
from sgplatform.store import correction_rows, queue
from sgplatform.store.identity import alias_of, stem_key
from sgplatform.store.record import ImageRecord
from sgplatform.store.schema import Properties, node_key
from sgplatform.store.search_index.building import add_keys
from sgplatform.store.vector_rows import stored_vectors

LAYER_ID_LENGTH = 20


@dataclass
class LayerRows:
    """One dataset's human labels on an image, or its predictions. No edge leaves a layer."""

    objects: list[Properties] = field(default_factory=list)
    relations: list[tuple[int, int, Properties]] = field(default_factory=list)
    attributes: list[tuple[int, str, Properties]] = field(default_factory=list)


@dataclass
class ImageRows:
    image: Properties
    paths: set[str]
    entries: dict[str, tuple[str, Properties]]
    """Dataset and `IN_DATASET` properties, by layer id."""
    layers: dict[str, LayerRows]
    """By layer id, with which the ids of its objects begin."""
    corrections: dict[str, Properties] = field(default_factory=dict)
    """The nodes of `correction_rows`."""
    vectors: ImageVectors | None = None


def rows_of(written: ImageRecord) -> ImageRows:
    record = written.shown
    scenes = {layer_id(record.id, entry.dataset, entry.image.name): entry for entry in record.entries}
    entries = {
        layer: (entry.dataset, _entry_properties(record, entry, layer)) for layer, entry in scenes.items()
    }
    if record.predictions:
        scenes[layer_id(record.id)] = record.predictions
    ids = [f"{layer}-{row}" for layer, scene in scenes.items() for row in range(len(scene.objects))]
    things = layers.match_things(list(scenes.values()))
    filled = {
        layer: _layer_rows(layer, scene, [ids[thing] for thing in layer_things])
        for (layer, scene), layer_things in zip(scenes.items(), things, strict=True)
        if layer_things
    }
    add_keys(record.id, list(filled.values()))
    image = record.image
    properties = {
        "key": node_key("Image", record.id),
        "id": record.id,
        "name": image.name,
        "uri": image.uri,
        "stem": None if image.paths else stem_key(image.name),
        "width": int(image.width),
        "height": int(image.height),
        "has_pixels": image.digest is not None,
        "orientation": image.orientation,
        "nominal_size": image.nominal_size,
        "pixel_boxes": image.pixel_boxes,
        "raw_boxes": image.raw_boxes,
        "predicted_by": record.predictions.predicted_by if record.predictions else None,
        **{name: getattr(image, name) for name in CAPTURE_FIELDS},
    }
    vectors = record.predictions.vectors if record.predictions else None
    return ImageRows(
        properties, set(image.paths), entries, filled, correction_rows.nodes_of(written), vectors
    )


def layer_id(*identity: str) -> str:
    """Of an image's id for its predictions, and with a dataset and its name for that dataset's labels."""
    return hashlib.sha256("\t".join(identity).encode()).hexdigest()[:LAYER_ID_LENGTH]


def _entry_properties(record: ImageRecord, entry: SceneGraph, layer: str) -> Properties:
    seen_once = layers.merged(record.scene(entry)) if record.predictions else entry
    return {
        "layer": layer,
        "name": entry.image.name,
        "split": entry.split,
        "annotated": entry.annotated,
        "split_from_file": (entry.split and entry.split_from_file) or None,
        "held_out": entry.held_out,
        "alias": alias_of(entry.dataset, entry.image.name, has_pixels=record.image.digest is not None),
        "objects": len(seen_once.objects),
        "relations": len(seen_once.relations),
        "attributes": len(seen_once.attributes),
        "human_rows": int(entry.relations.counts.sum()),
        **queue.properties(entry, record.predictions),
    }


def _layer_rows(layer: str, scene: SceneGraph, things: list[str]) -> LayerRows:
    objects, relations, attributes = scene.objects, scene.relations, scene.attributes
    dataset = scene.dataset if objects.sources[0] == HUMAN else None
    rows = LayerRows()
    for row, ((x1, y1, x2, y2), label, score, source, crowd) in enumerate(objects.rows()):
        box = {"x1": x1, "y1": y1, "x2": x2, "y2": y2, "crowd": crowd or None}
        owner = {"source": source, "dataset": dataset, "thing": things[row]}
        rows.objects.append({"id": f"{layer}-{row}", "label": label, "score": score, **box, **owner})
    for row, ((subject, target), predicate, score, source, salience, count) in enumerate(relations.rows()):
        weights = {"score": score, "salience": None if math.isnan(salience) else salience, "count": count}
        rows.relations.append(
            (subject, target, {"predicate": predicate, **weights, "source": source, "row": row})
        )
    for row, (holder, name, score, source) in enumerate(attributes.rows()):
        rows.attributes.append((holder, name, {"score": score, "source": source, "row": row}))
    return rows


def stored_rows(found: Any) -> ImageRows:
    """Rows from one record of `reading.read_rows`' query."""
    image, paths, entries, objects, relations, attributes, corrections, vectors = found
    by_layer: dict[str, LayerRows] = defaultdict(LayerRows)
    places: dict[str, tuple[LayerRows, int]] = {}
    for properties in sorted(objects, key=lambda one: (len(one["id"]), one["id"])):
        layer = by_layer[properties["id"][:LAYER_ID_LENGTH]]
        places[properties["id"]] = layer, len(layer.objects)
        layer.objects.append(properties)
    # Edges that users add with Cypher have no row, and may lead out of the layer.
    for subject, target, properties in sorted(relations, key=_row_order):
        if subject in places and target in places and places[subject][0] is places[target][0]:
            places[subject][0].relations.append((places[subject][1], places[target][1], properties))
    for owner, name, properties in sorted(attributes, key=_row_order):
        if owner in places:
            places[owner][0].attributes.append((places[owner][1], name, properties))
    by_id = {one["layer"]: (dataset, one) for dataset, one in entries}
    by_key = {one["key"]: one for one in corrections}
    return ImageRows(image, set(paths), by_id, dict(by_layer), by_key, stored_vectors(vectors))


def _row_order(edge: list[Any]) -> float:
    return edge[-1].get("row", math.inf)


def image_info(image: Properties, paths: set[str]) -> ImageInfo:
    return ImageInfo(
        image["name"],
        image["width"],
        image["height"],
        image["id"] if image["has_pixels"] else None,
        tuple(sorted(paths, key=lambda path: (path != image.get("uri"), path))),
        image["orientation"],
        image["nominal_size"],
        image["pixel_boxes"],
        image["raw_boxes"],
        *map(image.get, CAPTURE_FIELDS),
    )


def record_of(rows: ImageRows) -> ImageRecord:
    return correction_rows.as_written(shown_record(rows), rows.corrections)


def shown_record(rows: ImageRows) -> ImageRecord:
    """With the layers that the graph holds, which follow any corrections."""
    image = image_info(rows.image, rows.paths)
    entries = tuple(
        _builder(rows.layers.get(layer)).build(
            image if entry["name"] == image.name else replace(image, name=entry["name"]),
            dataset=dataset,
            split=entry.get("split"),
            annotated=entry["annotated"],
            split_from_file=bool(entry.get("split_from_file")),
        )
        for layer, (dataset, entry) in sorted(
            rows.entries.items(), key=lambda item: (item[1][0], item[1][1]["name"])
        )
    )
    predicted, predicted_by = rows.layers.get(layer_id(rows.image["id"])), rows.image.get("predicted_by")
    predictions = (
        _builder(predicted).build(image, predicted_by=predicted_by, vectors=rows.vectors)
        if predicted or predicted_by or rows.vectors
        else None
    )
    return ImageRecord(rows.image["id"], image, entries, predictions)


def _builder(layer: LayerRows | None) -> SceneBuilder:
    builder = SceneBuilder(layer.objects[0]["source"] if layer else HUMAN)
    if layer is None:
        return builder
    for one in layer.objects:
        box = one["x1"], one["y1"], one["x2"], one["y2"]
        builder.add_object(one["label"], box, one["score"], one["source"], bool(one.get("crowd")))
    for subject, target, one in layer.relations:
        given = one.get("score", 1.0), one.get("source"), one.get("salience"), one.get("count", 1)
        builder.add_relation(subject, one["predicate"], target, *given)
    for owner, name, one in layer.attributes:
        builder.add_attribute(owner, name, one.get("score", 1.0), one.get("source"))
    return builder
