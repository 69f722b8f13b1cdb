"""An image's vectors as `Vector` nodes of their own, so that other queries never load them."""

from collections.abc import Sequence
from typing import Any

from sgplatform.scene.vectors import ImageVectors
from sgplatform.store.connection import Run
from sgplatform.store.schema import run_rows

VECTORS_OF_IMAGE = "[(i)-[:HAS_VECTOR]->(v:Sgp) | [v.row, v.model, v.values, v.x1, v.y1, v.x2, v.y2]]"


def stored_vectors(rows: list[list[Any]]) -> ImageVectors | None:
    """From `VECTORS_OF_IMAGE`. Without the picture's own, which a user may have deleted, there are none."""
    rows = sorted(rows, key=lambda row: row[0])
    if not rows or rows[0][0] != 0:
        return None
    return ImageVectors.of_bytes(rows[0][1], [row[2] for row in rows], [row[3:] for row in rows[1:]])


def delete_vectors(run: Run, image_keys: Sequence[str]) -> None:
    run_rows(run, "MATCH (i:Sgp {key: row})-[:HAS_VECTOR]->(v:Sgp) DETACH DELETE v", image_keys)


def create_vectors(run: Run, by_image_key: Sequence[tuple[str, ImageVectors]]) -> None:
    pictures = [[key, its.model, its.values[0].tobytes()] for key, its in by_image_key]
    run_rows(
        run,
        """MATCH (i:Sgp {key: row[0]})
        CREATE (i)-[:HAS_VECTOR]->(:Vector:Sgp {row: 0, model: row[1], values: row[2]})""",
        pictures,
    )
    boxes = [
        [key, [[n, its.values[n].tobytes(), *box] for n, box in enumerate(its.boxes.tolist(), 1)]]
        for key, its in by_image_key
        if len(its.boxes)
    ]
    run_rows(
        run,
        """MATCH (i:Sgp {key: row[0]}) UNWIND row[1] AS v WITH i, v
        CREATE (i)-[:HAS_VECTOR]->(:Vector:Sgp {
            row: v[0], values: v[1], x1: v[2], y1: v[3], x2: v[4], y2: v[5]})""",
        boxes,
    )
