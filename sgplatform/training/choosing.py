"""Which stored scenes a training run learns from, and which it is checked on."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sgplatform.errors import InputError
from sgplatform.names import HUMAN, normalise, normalise_split
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import merged, without_rows
from sgplatform.store import Store
from sgplatform.store.schema import node_key
from sgplatform.training.corrected import only_corrected
from sgplatform.training.job import hold_out
from sgplatform.training.spool import Spool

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

    def read(ids: list[str]) -> Spool[SceneGraph]:
        scenes = store.scenes(dataset, ids=[each for each in ids if all(each in some for some in filters)])
        labelled = (_as_labels(scene, source) for scene in scenes) if source else scenes
        return Spool(
            scene
            for scene in labelled
            if scene.corrections or scene.objects.is_human.any() or scene.relations.is_human.any()
        )

    validating = store.image_ids(dataset, "val") if split != "val" else []
    held_out = set() if split else {*validating, *store.image_ids(dataset, "test")}
    chosen = read([each for each in store.image_ids(dataset, split) if each not in held_out])
    if not chosen:
        part = f"in the split {split}" if split else "outside its val and test splits"
        labels = f"labels by people or by {source}" if source else "human labels"
        passing = " that passes the filter" if where else ""
        raise InputError(f"dataset {dataset} has no scene with {labels} {part}{passing}")
    validation = read(validating)
    whole, corrected, row_of = [], [], {}
    for row, scene in enumerate(chosen):
        if only_corrected(scene):
            corrected.append(row)
        else:
            whole.append(bare := without_rows(scene))
            row_of[id(bare)] = row
    learned, held = (
        [row_of[id(bare)] for bare in some] for some in hold_out(whole, 0 if validation else share)
    )
    return chosen.only(learned + corrected), validation or chosen.only(held)


def _labelled(store: Store, dataset: str) -> set[str]:
    """Spares reading a large dataset's scenes to find the few that people have touched."""
    rows = store.cypher(
        """MATCH (d:Sgp {key: $key}) MATCH (d)<-[m:IN_DATASET]-(i:Sgp)
        WHERE m.annotated OR size([(i)-[:CORRECTED_BY]->(c) | 1]) > 0
            OR size([(i)-[:CONTAINS]->(o) WHERE o.source = $human | 1]) > 0
        RETURN i.id AS id""",
        {"key": node_key("Dataset", normalise(dataset)), "human": HUMAN},
    )
    return {row["id"] for row in rows}


def _matching(store: Store, where: str) -> set[str]:
    """`where` is a condition on the image `i`, or a whole query that returns images or their ids first."""
    query = where if _WHOLE_QUERY.match(where) else f"MATCH (i:Image:Sgp) WHERE {where}\nRETURN i.id"
    values = (next(iter(row.values())) for row in store.cypher(query))
    ids = [value.get("id") if isinstance(value, dict) else value for value in values]
    if not all(isinstance(each, str) for each in ids):
        raise InputError("the filter's first column must hold images or their ids")
    return set(map(str, ids))


def _as_labels(scene: SceneGraph, source: str) -> SceneGraph:
    """The rows of this source, taken for true."""
    scene, tables = merged(scene), {}
    for name in ("objects", "relations", "attributes"):
        table = getattr(scene, name)
        tables[name] = table.replace(sources=[HUMAN if each == source else each for each in table.sources])
    complete = scene.annotated or source in (*scene.objects.sources, *scene.relations.sources)
    return replace(scene, annotated=complete, **tables)
