"""Turns the difference between images' old and new rows into Cypher statements."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from sgplatform.store import correction_rows, revisions, schema, vector_rows
from sgplatform.store.connection import Run
from sgplatform.store.identity import stem_key
from sgplatform.store.rows import LAYER_ID_LENGTH, ImageRows, LayerRows
from sgplatform.store.schema import Properties, node_key, property_map, run_rows
from sgplatform.store.search_index.updating import update_keys


def replace_rows(run: Run, changes: Sequence[tuple[ImageRows, ImageRows]]) -> None:
    """Touch only what differs, so that what users have attached to the other nodes stays."""
    if not changes:
        return
    revisions.advance(run)
    changes = update_keys(run, changes)
    vector_rows.delete_vectors(
        run,
        [
            old.image["key"]
            for old, new in changes
            if old.image and (old.vectors != new.vectors or not new.image)
        ],
    )
    stale_layers = [
        [old.image["key"], stale]
        for old, new in changes
        if (stale := [layer for layer, rows in old.layers.items() if new.layers.get(layer) != rows])
    ]
    run_rows(
        run,
        f"""MATCH (i:Sgp {{key: row[0]}})-[:CONTAINS]->(o:Sgp)
        WHERE left(o.id, {LAYER_ID_LENGTH}) IN row[1] DETACH DELETE o""",
        stale_layers,
    )
    schema.delete_nodes(
        run, [node_key("File", path) for old, new in changes for path in old.paths - new.paths]
    )
    schema.delete_nodes(run, [old.image["key"] for old, new in changes if not new.image])
    kept = [(old, new) for old, new in changes if new.image]
    schema.create_nodes(run, "Image", [_image_node(new) for old, new in kept if not old.image])
    schema.update_nodes(run, [_image_node(new) for old, new in kept if old.image])
    vector_rows.create_vectors(
        run,
        [(new.image["key"], new.vectors) for old, new in kept if new.vectors and new.vectors != old.vectors],
    )
    run_rows(
        run,
        """MATCH (i:Sgp {key: row[0]})
        CREATE (:File:Sgp {key: row[1], path: row[2], stem: row[3]})-[:HOLDS]->(i)""",
        [
            [new.image["key"], node_key("File", path), path, stem_key(path)]
            for old, new in kept
            for path in new.paths - old.paths
        ],
    )
    _replace_entries(run, kept)
    _replace_corrections(run, changes)
    _create_layers(
        run,
        [
            (new.image["key"], rows)
            for old, new in kept
            for layer, rows in new.layers.items()
            if old.layers.get(layer) != rows
        ],
    )


def _image_node(rows: ImageRows) -> Properties:
    """`revision` is a hash of all its rows, so that equal scenes give equal graphs."""
    content = rows.image, rows.entries, rows.layers, rows.corrections, rows.vectors and rows.vectors.model
    digest = hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY))
    if rows.vectors:
        digest.update(rows.vectors.values.tobytes() + rows.vectors.boxes.tobytes())
    return rows.image | {"revision": digest.hexdigest()[: revisions.MARK_LENGTH]}


def _replace_entries(run: Run, changes: Iterable[tuple[ImageRows, ImageRows]]) -> None:
    gone, changed = [], []
    added: dict[str, list[tuple[str, Properties]]] = defaultdict(list)
    for old, new in changes:
        key = new.image["key"]
        gone += [[key, layer] for layer in old.entries if layer not in new.entries]
        for layer, (dataset, properties) in new.entries.items():
            if layer not in old.entries:
                added[dataset].append((key, properties))
            elif old.entries[layer][1] != properties:
                changed.append([key, layer, properties])
    entry = "MATCH (i:Sgp {key: row[0]})-[m:IN_DATASET]->() WHERE m.layer = row[1]"
    run_rows(run, f"{entry} DELETE m", gone)
    run_rows(run, f"{entry} SET m += row[2]", changed)
    for dataset, entries in added.items():
        run(
            f"""MATCH (d:Sgp {{key: $dataset}}) UNWIND $rows AS row MATCH (i:Sgp {{key: row[0]}})
            CREATE (i)-[:IN_DATASET {property_map("row", entries[0][1], 1)}]->(d)""",
            dataset=node_key("Dataset", dataset),
            rows=[[key, *properties.values()] for key, properties in entries],
        )


def _replace_corrections(run: Run, changes: Sequence[tuple[ImageRows, ImageRows]]) -> None:
    stale = [
        key
        for old, new in changes
        for key, node in old.corrections.items()
        if new.corrections.get(key) != node
    ]
    schema.delete_nodes(run, stale)
    for label in correction_rows.LABELS:
        added = [
            [new.image["key"], node]
            for old, new in changes
            for key, node in new.corrections.items()
            if key.startswith(label) and old.corrections.get(key) != node
        ]
        schema.create_nodes(run, label, [node for _, node in added])
        run_rows(
            run,
            "MATCH (i:Sgp {key: row[0]}) MATCH (n:Sgp {key: row[1]}) CREATE (i)-[:CORRECTED_BY]->(n)",
            [[image, node["key"]] for image, node in added],
        )


def _create_layers(run: Run, layers: Sequence[tuple[str, LayerRows]]) -> None:
    """One statement, in which edges find their ends by position: objects need no index of ids."""
    if not layers:
        return
    images: list[Any] = []
    relations: list[Any] = []
    attributes: list[Any] = []
    relation_columns: Iterable[str] = ()
    attribute_columns: Iterable[str] = ()
    start = 0
    for key, layer in layers:
        images.append([key, [[row, *one.values()] for row, one in enumerate(layer.objects, start)]])
        for subject, target, relation_columns in layer.relations:
            relations.append([start + subject, start + target, *relation_columns.values()])
        for owner, name, attribute_columns in layer.attributes:
            attributes.append([start + owner, node_key("Attribute", name), *attribute_columns.values()])
        start += len(layer.objects)
    # Each WITH drops the list just unwound, or ArcadeDB would charge its size to every buffered row.
    run(
        f"""UNWIND $images AS image MATCH (i:Sgp {{key: image[0]}}) UNWIND image[1] AS row WITH i, row
        CREATE (i)-[:CONTAINS]->(o:Object:Sgp {property_map("row", layers[0][1].objects[0], 1)})
        WITH o, row[0] AS position ORDER BY position WITH collect(o) AS objects
        CALL (objects) {{
            UNWIND $relations AS row WITH objects[row[0]] AS s, objects[row[1]] AS t, row
            CREATE (s)-[:RELATES {property_map("row", relation_columns, 2)}]->(t)
        }}
        UNWIND $attributes AS row WITH objects[row[0]] AS o, row MATCH (a:Sgp {{key: row[1]}})
        CREATE (o)-[:HAS_ATTRIBUTE {property_map("row", attribute_columns, 2)}]->(a)""",
        images=images,
        relations=relations,
        attributes=attributes,
    )
