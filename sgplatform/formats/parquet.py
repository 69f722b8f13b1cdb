"""Parquet: a row for each scene, with its objects, relations and attributes as lists of structs."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sgplatform.chunks import in_chunks
from sgplatform.dependencies import explain_missing
from sgplatform.scene import Attributes, Objects, Relations, SceneGraph

with explain_missing():
    import pyarrow as pa
    import pyarrow.parquet as pq

_SCENES_PER_ROW_GROUP = 5000


def write(scenes: Iterable[SceneGraph], path: Path) -> None:
    with pq.ParquetWriter(path, _table([]).schema, compression="zstd") as writer:
        for group in in_chunks(scenes, _SCENES_PER_ROW_GROUP):
            writer.write_table(_table(group))


def _table(scenes: Sequence[SceneGraph]) -> pa.Table:
    images = [scene.image for scene in scenes]
    objects = Objects.concatenate([Objects(), *(scene.objects for scene in scenes)])
    relations = Relations.concatenate([Relations(), *(scene.relations for scene in scenes)])
    attributes = Attributes.concatenate([Attributes(), *(scene.attributes for scene in scenes)])
    triples = [triple for scene in scenes for triple in scene.triples()]

    def lists(name: str, table: Objects | Relations | Attributes, /, **columns: Any) -> pa.Array:
        columns |= {"score": table.scores, "source": _text(table.sources)}
        starts = np.cumsum([0, *(len(getattr(scene, name)) for scene in scenes)], dtype=np.int32)
        return pa.ListArray.from_arrays(starts, pa.StructArray.from_arrays(columns.values(), list(columns)))

    corners = dict(zip(("x1", "y1", "x2", "y2"), objects.boxes.T.copy(), strict=True))
    return pa.table(
        {
            "image": _text(scene.id for scene in scenes),
            "name": _text(image.name for image in images),
            "uri": _text(image.uri for image in images),
            "dataset": _text(scene.dataset for scene in scenes),
            "split": _text(scene.split for scene in scenes),
            "width": pa.array([image.width for image in images], pa.int64()),
            "height": pa.array([image.height for image in images], pa.int64()),
            "nominal_size": pa.array([image.nominal_size for image in images], pa.bool_()),
            "partly_labelled": pa.array([scene.partly_labelled for scene in scenes], pa.bool_()),
            "objects": lists("objects", objects, label=_text(objects.labels), **corners, crowd=objects.crowd),
            "relations": lists(
                "relations",
                relations,
                subject=relations.subjects,
                object=relations.objects,
                subject_label=_text(triple[0] for triple in triples),
                predicate=_text(relations.predicates),
                object_label=_text(triple[2] for triple in triples),
                count=relations.counts,
                salience=pa.array(relations.salience, mask=np.isnan(relations.salience)),
            ),
            "attributes": lists(
                "attributes", attributes, object=attributes.owners, name=_text(attributes.names)
            ),
        }
    )


def _text(values: Iterable[str | None]) -> pa.Array:
    return pa.array(list(values), pa.string())
