"""Which stored scenes a training run learns from, and which it is checked on."""

import re
from dataclasses import replace

from sgplatform.errors import InputError
from sgplatform.names import HUMAN, normalise_split
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import merged
from sgplatform.store import Store
from sgplatform.training.job import hold_out

_WHOLE_QUERY = re.compile(r"(\s|//.*\n)*(MATCH|OPTIONAL|WITH|UNWIND|CALL)\b", re.IGNORECASE)


def choose_scenes(
    store: Store, dataset: str, share: float, split: str | None, where: str | None, source: str | None
) -> tuple[list[SceneGraph], list[SceneGraph]]:
    """Training and validation scenes. The dataset's `val` split validates, or else a `share` of the rest."""
    split = split and normalise_split(split)
    allowed = _matching(store, where) if where else None

    def read(ids: list[str]) -> list[SceneGraph]:
        scenes = store.scenes(dataset, ids=[each for each in ids if allowed is None or each in allowed])
        labelled = (_as_labels(scene, source) for scene in scenes) if source else scenes
        return [scene for scene in labelled if scene.objects.is_human.any() or scene.relations.is_human.any()]

    validating = store.image_ids(dataset, "val") if split != "val" else []
    held_out = set() if split else {*validating, *store.image_ids(dataset, "test")}
    chosen = read([each for each in store.image_ids(dataset, split) if each not in held_out])
    if not chosen:
        part = f"in the split {split}" if split else "outside its val and test splits"
        labels = f"labels by people or by {source}" if source else "human labels"
        passing = " that passes the filter" if where else ""
        raise InputError(f"dataset {dataset} has no scene with {labels} {part}{passing}")
    if validation := read(validating):
        return hold_out(chosen, 0)[0], validation
    return hold_out(chosen, share)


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
    return replace(scene, **tables)
