"""Select a training run's training and validation scenes from the store."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from sgplatform.disk_set import DiskSet
from sgplatform.errors import InputError
from sgplatform.names import HUMAN, is_held_out, normalise, normalise_split
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import merged
from sgplatform.spool import Spool
from sgplatform.store import Store
from sgplatform.store.schema import node_key
from sgplatform.training.corrections import only_corrected
from sgplatform.training.job import rows_held_out

_WHOLE_QUERY = re.compile(r"(\s|//.*\n)*(MATCH|OPTIONAL|WITH|UNWIND|CALL)\b", re.IGNORECASE)


def choose_scenes(
    store: Store, dataset: str, share: float, split: str | None, where: str | None, source: str | None
) -> tuple[Sequence[SceneGraph], Sequence[SceneGraph]]:
    """Training and validation scenes. The dataset's `val` split validates, or else a `share` of the rest.

    That share takes no scene that was only corrected: those are few, and too incomplete to measure on.
    """
    split = split and normalise_split(split)
    filters = [
        *([_matching(store, where)] if where else []),
        *([] if source else [_labelled(store, dataset)]),
    ]

    def read(ids: Iterable[str]) -> Spool[SceneGraph]:
        scenes = store.scenes(
            dataset, ids=DiskSet(each for each in ids if all(each in some for some in filters))
        )
        labelled = (_as_labels(scene, source) for scene in scenes) if source else scenes
        return Spool(
            scene
            for scene in labelled
            if scene.corrections or scene.objects.is_human.any() or scene.relations.is_human.any()
        )

    splits = [] if split else [row["split"] for row in store.stats(dataset)]
    held_out = [store.listed_ids(dataset, name) for name in splits if is_held_out(name)]
    chosen = read(
        each for each in store.listed_ids(dataset, split) if not any(each in some for some in held_out)
    )
    if not chosen:
        part = f"in the split {split}" if split else "outside its held-out splits"
        labels = f"labels by people or by {source}" if source else "human labels"
        passing = " that passes the filter" if where else ""
        raise InputError(f"dataset {dataset} has no scene with {labels} {part}{passing}")
    validation = read(store.listed_ids(dataset, "val") if split != "val" else ())
    is_corrected = np.fromiter(map(only_corrected, chosen), bool)
    whole = np.flatnonzero(~is_corrected)
    learned, held = rows_held_out(chosen.only(whole), 0 if validation else share)
    training = chosen.only(np.concatenate([whole[learned], np.flatnonzero(is_corrected)]))
    return training, validation or chosen.only(whole[held])


def _labelled(store: Store, dataset: str) -> DiskSet:
    """The ids of scenes with human labels, found without loading the whole dataset."""
    rows = store.cypher(
        """MATCH (d:Sgp {key: $key}) MATCH (d)<-[m:IN_DATASET]-(i:Sgp)
        WHERE m.annotated OR size([(i)-[:CORRECTED_BY]->(c) | 1]) > 0
            OR size([(i)-[:CONTAINS]->(o) WHERE o.source = $human | 1]) > 0
        RETURN i.id AS id""",
        {"key": node_key("Dataset", normalise(dataset)), "human": HUMAN},
    )
    return DiskSet(row["id"] for row in rows)


def _matching(store: Store, where: str) -> DiskSet:
    """`where` is a condition on the image `i`, or a whole query that returns images or their ids first."""
    query = where if _WHOLE_QUERY.match(where) else f"MATCH (i:Image:Sgp) WHERE {where}\nRETURN i.id"
    return DiskSet(_image_id(next(iter(row.values()))) for row in store.cypher(query))


def _image_id(value: object) -> str:
    if not isinstance(found := value.get("id") if isinstance(value, dict) else value, str):
        raise InputError("the filter's first column must hold images or their ids")
    return found


def _as_labels(scene: SceneGraph, source: str) -> SceneGraph:
    """Treat this source's predictions as ground truth (pseudo-labels)."""
    scene, tables = merged(scene), {}
    for name in ("objects", "relations", "attributes"):
        table = getattr(scene, name)
        tables[name] = table.replace(sources=[HUMAN if each == source else each for each in table.sources])
    complete = scene.annotated or source in (*scene.objects.sources, *scene.relations.sources)
    return replace(scene, annotated=complete, **tables)
