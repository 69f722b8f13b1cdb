"""Gives an image's rows their search keys, and counts the terms that they add to the index."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sgplatform.names import HUMAN, triple_key
from sgplatform.store.search_index import keys

if TYPE_CHECKING:
    from sgplatform.store.rows import LayerRows

COUNTED_LABELS = ("Category", "Predicate", "Attribute", keys.TERM_LABEL)
"""Labels of the nodes `{key, name, count}` that `count_names` feeds."""
SHARED_KEYS = ("cell", "predicate_cell", "context", "peers")
"""Properties that can change when another layer of the image does."""
_MOST_FACTS = 200
"""An image with more has no signature."""


def add_keys(image_id: str, layers: Sequence["LayerRows"]) -> None:
    """Add properties to an image's rows. Every row of a kind must get the same ones, in the same order."""
    best: dict[str, dict[str, float]] = defaultdict(dict)
    for layer in layers:
        for one in layer.objects:
            things = best[one["label"]]
            things[one["thing"]] = max(one["score"], things.get(one["thing"], 0))
    facts = [fact for layer in layers for fact in _hashed_facts(layer)]
    signature, shard = "".join(facts) if len(facts) <= _MOST_FACTS else None, keys.shard_of(image_id)
    for layer in layers:
        objects, human = layer.objects, _is_human(layer)
        scores = [best[one["label"]][one["thing"]] for one in objects]
        surest = {one["label"]: one for one in sorted(objects, key=lambda one: one["score"])}
        for one in objects:
            one.update(image=image_id, peers=None, cell=None, context=None)
        for label, one in surest.items():  # one row is enough to lead a search to the image
            one.update(peers=min(len(best[label]), keys.MOST_INSTANCES), context=signature)
        for subject, target, one in layer.relations:
            triple = triple_key(objects[subject]["label"], one["predicate"], objects[target]["label"])
            one["triple"], one["image"], one["context"] = triple, image_id, signature
        for owner, name, one in layer.attributes:
            described = f"{objects[owner]['label']}\t{name}"
            one["described"], one["image"], one["context"] = described, image_id, signature
        for term, one, ends in _postings(layer):
            bound = one["score"] * math.prod(scores[end] for end in ends)
            one[keys.TERM_INDEXES[term[0]].bucket] = keys.bucket(term, bound, shard, human=human)


def _postings(layer: "LayerRows") -> Iterator[tuple[tuple[str, ...], dict[str, Any], tuple[int, ...]]]:
    """Each term of the layer, with its row and the objects whose scores multiply that row's."""
    labels = [one["label"] for one in layer.objects]
    for one in layer.objects:
        if one.get("peers"):
            yield ("object", one["label"], "", str(one["peers"])), one, ()
    for subject, target, one in layer.relations:
        ends = (subject,) if subject == target else (subject, target)
        yield ("triple", labels[subject], one["predicate"], labels[target]), one, ends
        yield ("predicate", "", one["predicate"], ""), one, ends
    for owner, name, one in layer.attributes:
        yield ("attribute", labels[owner], name, ""), one, (owner,)


def _is_human(layer: "LayerRows") -> bool:
    return layer.objects[0]["source"] == HUMAN


def _hashed_facts(layer: "LayerRows") -> Iterator[str]:
    labels, human = [one["label"] for one in layer.objects], _is_human(layer)
    facts = [(keys.token(one["label"]), one) for one in layer.objects]
    facts += [(keys.token(labels[s], one["predicate"], labels[o]), one) for s, o, one in layer.relations]
    facts += [(keys.token(labels[owner], name), one) for owner, name, one in layer.attributes]
    return (token + keys.score_mark(one["score"], human=human) for token, one in facts)


def count_names(layer: "LayerRows", counts: Counter[tuple[str, str]]) -> None:
    """Add the layer's uses of each (node label, name). A name's node goes when its count reaches 0."""
    human = _is_human(layer)
    counts.update(("Category", one["label"]) for one in layer.objects)
    counts.update(("Predicate", one["predicate"]) for _, _, one in layer.relations)
    counts.update(("Attribute", name) for _, name, _ in layer.attributes)
    counts.update(
        (keys.TERM_LABEL, keys.term_name(term, keys.block_at(keys.position_of(one["cell"]), human=human)))
        for term, one, _ in _postings(layer)
    )


def name_properties(label: str, name: str) -> dict[str, str]:
    """What a counted node holds beside its key, name and count."""
    if label != keys.TERM_LABEL:
        return {}
    term, block = keys.Term.parse(name)
    return term._asdict() | {"block": block}
