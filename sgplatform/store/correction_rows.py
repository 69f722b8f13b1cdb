"""The nodes of a corrected image: one that holds its corrections, and one for each rejection.

Objects and their edges show the scene as corrected, so no query has to filter. The layers as they were
written are kept here, for undo and for the next correction.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import orjson

from sgplatform.scene import Attributes, Objects, Relations, SceneGraph
from sgplatform.scene.corrections import Corrections
from sgplatform.scene.layers import same_rows
from sgplatform.store.record import Corrected, ImageRecord
from sgplatform.store.schema import Properties, node_key

LABELS = ("Corrections", "Rejection")


def nodes_of(record: ImageRecord) -> dict[str, Properties]:
    """By key."""
    if not record.corrections:
        return {}
    written, shown = _layers(record), _layers(record.shown)
    state = {
        "corrections": {dataset: its.to_record() for dataset, its in sorted(record.corrections.items())},
        "written": {
            name: columns_of(layer) for name, layer in written.items() if not same_rows(layer, shown[name])
        },
    }
    nodes: list[Properties] = [
        {"key": node_key("Corrections", record.id), "state": orjson.dumps(state).decode()}
    ]
    for dataset, its in sorted(record.corrections.items()):
        for row, (_, rejection) in enumerate(its.now.rejections()):
            fields = {
                name: list(value) if isinstance(value, tuple) else value
                for name, value in rejection._asdict().items()
                if value is not None
            }
            nodes.append(
                {"key": node_key("Rejection", record.id, dataset, str(row)), "dataset": dataset, **fields}
            )
    return {node["key"]: node for node in nodes}


def as_written(shown: ImageRecord, nodes: Mapping[str, Properties]) -> ImageRecord:
    """The record whose corrected form the graph holds."""
    if not (node := nodes.get(node_key("Corrections", shown.id))):
        return shown
    state = orjson.loads(node["state"])

    def restored(name: str, layer: SceneGraph) -> SceneGraph:
        if not (columns := state["written"].get(name)):
            return layer
        objects, relations, attributes = columns
        return replace(
            layer,
            objects=Objects(**objects),
            relations=Relations(**relations),
            attributes=Attributes(**attributes),
        )

    predictions = shown.predictions or (SceneGraph(shown.image) if "" in state["written"] else None)
    return replace(
        shown,
        entries=tuple(restored(_layer_name(entry), entry) for entry in shown.entries),
        predictions=predictions and restored("", predictions),
        corrections={
            dataset: Corrected(Corrections.of_record(its), tuple(its["history"]))
            for dataset, its in state["corrections"].items()
        },
    )


def columns_of(scene: SceneGraph) -> list[dict[str, Any]]:
    """The three tables as plain values."""
    return [table.as_lists() for table in (scene.objects, scene.relations, scene.attributes)]


def _layer_name(entry: SceneGraph) -> str:
    return f"{entry.dataset}\t{entry.image.name}"


def _layers(record: ImageRecord) -> dict[str, SceneGraph]:
    layers = {_layer_name(entry): entry for entry in record.entries}
    return layers | ({"": record.predictions} if record.predictions else {})
