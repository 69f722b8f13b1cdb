"""The review queue. Waiting entries are indexed in buckets by dataset and doubt."""

import heapq
import math
from collections.abc import Iterable, Sequence
from typing import Any

from sgplatform.names import HUMAN
from sgplatform.scene import SceneGraph, layers
from sgplatform.store.connection import Run
from sgplatform.store.schema import Properties, collected, node_key, run_rows
from sgplatform.store.search_index.keys import bucket_prefix

PROPERTIES = ("doubt", "queue")
BANDS = 256
_SPARE_ROWS = 100


def properties(entry: SceneGraph, predictions: SceneGraph | None) -> Properties:
    """Those of the entry's `IN_DATASET` edge."""
    if predictions is None or (entry.corrections and entry.corrections.reviewed):
        return dict.fromkeys(PROPERTIES)
    return _waiting(entry.dataset, predictions.objects.scores.tolist(), predictions.relations.scores.tolist())


def _waiting(dataset: str, *tables: Sequence[float]) -> Properties:
    """Objects and relations weigh the same, however many there are. With neither, nothing is in doubt."""
    means = [math.fsum(scores) / len(scores) for scores in tables if scores] or [1]
    doubt = round(1 - sum(means) / len(means), 4)
    return {"doubt": float(doubt), "queue": _bucket(dataset, min(int(BANDS * (1 - doubt)), BANDS - 1))}


def _bucket(dataset: str, band: int) -> str:
    return f"{bucket_prefix((dataset,), 'queue')}{band:02x}"


def first(run: Run, count: int, datasets: list[str], split: str | None) -> list[dict[str, Any]]:
    """Halves a range of bands until it holds few enough entries to sort."""
    rows: list[dict[str, Any]] = []
    ranges = [range(BANDS)]
    while ranges and len(rows) < count:
        bands, most = ranges.pop(), count - len(rows) + _SPARE_ROWS
        buckets = {_bucket(name, band): name for name in datasets for band in bands}
        found = collected(
            run(
                f"""MATCH (i)-[m:IN_DATASET]->() WHERE m.queue IN $buckets
                WITH i, m WHERE $split IS NULL OR m.split = $split
                WITH i, m {"ORDER BY m.doubt DESC, m.layer" if len(bands) == 1 else ""} LIMIT $most
                RETURN collect([m.doubt, m.layer, i.id, m.name, m.queue])""",
                buckets=list(buckets),
                split=split,
                most=most,
            )
        )
        if len(found) == most and (half := len(bands) // 2):
            ranges += [bands[half:], bands[:half]]
            continue
        rows += [
            {"image": image, "name": name, "dataset": buckets[bucket], "doubt": doubt}
            for doubt, _, image, name, bucket in sorted(found, key=lambda one: (-one[0], one[1]))
        ]
    return rows[:count]


def is_ready(run: Run) -> bool:
    """False for a store of format 1, until its upgrade."""
    return all(record[0] for record in run("MATCH (s:Sgp {key: 'Store'}) RETURN s.queue_ready"))


def first_of_scenes(scenes: Iterable[SceneGraph], count: int) -> list[dict[str, Any]]:
    """As `first`, for a store that has no queue yet."""
    rows: Iterable[dict[str, Any]] = (
        {"image": scene.id, "name": scene.image.name, "dataset": scene.dataset}
        | {"doubt": properties(scene, predictions)["doubt"]}
        for scene in scenes
        if len((predictions := layers.predicted_layer(scene)).objects) or scene.predicted_by
    )
    return heapq.nsmallest(count, rows, key=lambda row: -row["doubt"])


def rank(run: Run, ids: list[str]) -> None:
    found = run_rows(
        run,
        """MATCH (i:Sgp {key: row}) WHERE size([(i)-[:CORRECTED_BY]->(c) | 1]) = 0
        WITH [i.key, i.predicted_by, [(i)-[m:IN_DATASET]->(d) WHERE m.doubt IS NULL | [m.layer, d.name]],
            [(i)-[:CONTAINS]->(o) WHERE o.source <> $human
                | [o.score, [(o)-[r:RELATES]->() | coalesce(r.score, 1.0)]]]] AS image
        RETURN collect(image)""",
        [node_key("Image", one) for one in ids],
        human=HUMAN,
    )
    updates = [
        [
            key,
            layer,
            _waiting(dataset, [one[0] for one in objects], [its for one in objects for its in one[1]]),
        ]
        for key, predicted_by, entries, objects in collected(found)
        if predicted_by or objects
        for layer, dataset in entries
    ]
    run_rows(
        run, "MATCH (i:Sgp {key: row[0]})-[m:IN_DATASET]->() WHERE m.layer = row[1] SET m += row[2]", updates
    )
