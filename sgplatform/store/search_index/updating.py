"""Sets search keys in place where another layer has changed them, so that a layer's nodes outlive that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sgplatform.store.connection import Run
from sgplatform.store.rows import LAYER_ID_LENGTH, ImageRows, LayerRows
from sgplatform.store.schema import Properties, run_rows
from sgplatform.store.search_index.building import SHARED_KEYS

_OBJECTS = f"MATCH (i:Sgp {{key: row[0]}})-[:CONTAINS]->(o:Sgp) WHERE left(o.id, {LAYER_ID_LENGTH}) = row[1]"
_UPDATES = (
    f"{_OBJECTS} SET o += row[2][o.id]",
    *(
        f"{_OBJECTS} MATCH (o)-[e:{kind}]->() WHERE e.row IS NOT NULL SET e += row[2][e.row]"
        for kind in ("RELATES", "HAS_ATTRIBUTE")
    ),
)


def update_keys(
    run: Run, changes: Sequence[tuple[ImageRows, ImageRows]]
) -> list[tuple[ImageRows, ImageRows]]:
    """Return the changes that remain."""
    remaining = []
    updates: tuple[list[Any], ...] = ([], [], [])
    for old, new in changes:
        updated = {
            layer: rows
            for layer, rows in new.layers.items()
            if old.layers.get(layer, rows) != rows and _without_keys(old.layers[layer]) == _without_keys(rows)
        }
        for layer, rows in updated.items():
            keys = (
                {one["id"]: _keys(one) for one in rows.objects},
                *([_keys(edge[-1]) for edge in edges] for edges in (rows.relations, rows.attributes)),
            )
            for update, values in zip(updates, keys, strict=True):
                if values:
                    update.append([new.image["key"], layer, values])
        remaining.append((replace(old, layers=old.layers | updated) if updated else old, new))
    for text, update in zip(_UPDATES, updates, strict=True):
        run_rows(run, text, update)
    return remaining


def _keys(properties: Properties) -> Properties:
    return {name: properties[name] for name in SHARED_KEYS if name in properties}


def _without_keys(layer: LayerRows) -> list[Any]:
    blank = dict.fromkeys(SHARED_KEYS)
    edges = [(*edge[:-1], edge[-1] | blank) for edge in (*layer.relations, *layer.attributes)]
    return [[one | blank for one in layer.objects], edges]
