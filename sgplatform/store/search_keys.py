"""What the graph holds only to make searches fast. All of it follows from the scenes.

A *term* is something that patterns ask for: a triple, a predicate, an attribute on a class, or a class with
how many of it the image has. A term's rows are dealt into *cells* in the order of search results, so a search
can read the best few. Cells stand in for a range scan, which ArcadeDB's edge indexes cannot do.

A row's *context* lists everything else in its image, three characters a fact, so that a search can pass over
the image, or bound its score, without visiting it. Hashes may collide: that costs time, never a result.
"""

import base64
import hashlib
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from sgplatform.names import HUMAN, triple_key

if TYPE_CHECKING:
    from sgplatform.store.rows import LayerRows

INDEXES = (
    "CREATE INDEX sgp_image_id IF NOT EXISTS FOR (i:Image) ON (i.id)",
    "CREATE INDEX sgp_label IF NOT EXISTS FOR (o:Object) ON (o.label)",
    # Also finds a category pair's relations when its extremes must be counted again.
    "CREATE INDEX sgp_triple IF NOT EXISTS FOR ()-[r:RELATES]-() ON (r.triple)",
    "CREATE INDEX sgp_described IF NOT EXISTS FOR ()-[h:HAS_ATTRIBUTE]-() ON (h.described)",
    "CREATE INDEX sgp_object_cell IF NOT EXISTS FOR (o:Object) ON (o.cell)",
    "CREATE INDEX sgp_triple_cell IF NOT EXISTS FOR ()-[r:RELATES]-() ON (r.cell)",
    "CREATE INDEX sgp_predicate_cell IF NOT EXISTS FOR ()-[r:RELATES]-() ON (r.predicate_cell)",
    "CREATE INDEX sgp_attribute_cell IF NOT EXISTS FOR ()-[h:HAS_ATTRIBUTE]-() ON (h.cell)",
    "CREATE INDEX sgp_term_subject IF NOT EXISTS FOR (t:SearchTerm) ON (t.subject)",
    "CREATE INDEX sgp_term_predicate IF NOT EXISTS FOR (t:SearchTerm) ON (t.predicate)",
    "CREATE INDEX sgp_term_object IF NOT EXISTS FOR (t:SearchTerm) ON (t.object)",
)
TERM_LABEL = "SearchTerm"
COUNTED_LABELS = ("Category", "Predicate", "Attribute", TERM_LABEL)
"""Labels of the nodes `{key, name, count}` that `count_names` feeds."""
SHARED_KEYS = ("cell", "predicate_cell", "context", "peers")
"""Properties that can change when another layer of the image does."""

CERTAIN, SCORED = "certain", "scored"
BLOCKS = (HUMAN, CERTAIN, SCORED)
"""Human rows and predictions of score 1 tie, so their cells go by image id. The others go by score."""
SHARDS, BANDS = 1024, 256
POSITIONS = SHARDS + BANDS
SHARD_STARTS = ["", *(f"{shard * 4:03x}" for shard in range(1, SHARDS))]
MOST_PEERS = 6
SLACK = 1e-9
"""More than rounding can move a score."""

_LETTERS = [chr(code) for code in range(35, 127)]
HUMAN_MARK = "!"
"""In a context, stands where a prediction has its score."""
_MOST_FACTS = 200


class Term(NamedTuple):
    """An attribute's name stands as `predicate`, and a class's number of things as `object`."""

    kind: str
    subject: str
    predicate: str
    object: str

    def name(self, block: str) -> str:
        return "\t".join((*self, block))


def _level(score: float, levels: int) -> int:
    """Levels are narrowest near 1, where searches stop."""
    return min(int(levels * math.sqrt(max(1 - score, 0))), levels - 1)


def _highest_score(level: int, levels: int) -> float:
    return min(1 - (level / levels) ** 2 + SLACK, 1.0)


CONTEXT_SCORES = {HUMAN_MARK: 1.0} | {one: _highest_score(n, len(_LETTERS)) for n, one in enumerate(_LETTERS)}


def highest_score(position: int) -> float:
    """No binding that uses a row at this position scores more."""
    return 1.0 if position < SHARDS else min(_highest_score(position - SHARDS, BANDS), 1 - SLACK / 2)


@lru_cache(maxsize=1 << 17)
def cell_prefix(term: tuple[str, ...], block: str) -> str:
    digest = hashlib.blake2b("\t".join((*term, block)).encode(), digest_size=6).digest()
    return base64.b64encode(digest).decode()


CELL_SUFFIXES = [f"{position:03x}" for position in range(POSITIONS)]


def position_of(cell: str) -> int:
    return int(cell[-3:], 16)


@lru_cache(maxsize=1 << 17)
def token(*names: str) -> str:
    """Stands in a context for a label, a label and its attribute, or a triple."""
    number = int.from_bytes(hashlib.blake2b("\t".join(names).encode(), digest_size=4).digest())
    return _LETTERS[number % len(_LETTERS)] + _LETTERS[number // len(_LETTERS) % len(_LETTERS)]


def add_keys(image_id: str, layers: Sequence["LayerRows"]) -> None:
    """Add properties to an image's rows. Every row of a kind must get the same ones, in the same order."""
    best: dict[str, dict[str, float]] = defaultdict(dict)
    for layer in layers:
        for one in layer.objects:
            things = best[one["label"]]
            things[one["thing"]] = max(one["score"], things.get(one["thing"], 0))
    facts = [fact for layer in layers for fact in _context(layer)]
    context = "".join(facts) if len(facts) <= _MOST_FACTS else None
    shard = CELL_SUFFIXES[bisect_right(SHARD_STARTS, image_id) - 1]

    def place(human: bool, bound: float) -> tuple[str, str]:
        if human or bound > 1 - SLACK:
            return HUMAN if human else CERTAIN, shard
        return SCORED, CELL_SUFFIXES[SHARDS + _level(bound, BANDS)]

    for layer in layers:
        objects, human = layer.objects, _is_human(layer)
        scores = [best[one["label"]][one["thing"]] for one in objects]
        leaders = {one["label"]: one for one in sorted(objects, key=lambda one: one["score"])}
        for one in objects:
            one.update(image=image_id, peers=None, cell=None, context=None)
        for label, one in leaders.items():  # one row is enough to lead a search to the image
            peers = min(len(best[label]), MOST_PEERS)
            block, suffix = place(human, one["score"])
            cell = cell_prefix(("object", label, "", str(peers)), block) + suffix
            one.update(peers=peers, cell=cell, context=context)
        for subject, target, one in layer.relations:
            triple = objects[subject]["label"], one["predicate"], objects[target]["label"]
            ends = scores[subject] * (scores[target] if target != subject else 1)
            block, suffix = place(human, one["score"] * ends)
            one["triple"], one["image"], one["context"] = triple_key(*triple), image_id, context
            one["cell"] = cell_prefix(("triple", *triple), block) + suffix
            one["predicate_cell"] = cell_prefix(("predicate", "", triple[1], ""), block) + suffix
        for owner, name, one in layer.attributes:
            label = objects[owner]["label"]
            block, suffix = place(human, one["score"] * scores[owner])
            one["described"], one["image"], one["context"] = f"{label}\t{name}", image_id, context
            one["cell"] = cell_prefix(("attribute", label, name, ""), block) + suffix


def _is_human(layer: "LayerRows") -> bool:
    return layer.objects[0]["source"] == HUMAN


def _context(layer: "LayerRows") -> Iterator[str]:
    labels, human = [one["label"] for one in layer.objects], _is_human(layer)
    facts = [(token(one["label"]), one) for one in layer.objects]
    facts += [(token(labels[s], one["predicate"], labels[o]), one) for s, o, one in layer.relations]
    facts += [(token(labels[owner], name), one) for owner, name, one in layer.attributes]
    for fact, one in facts:
        yield fact + (HUMAN_MARK if human else _LETTERS[_level(one["score"], len(_LETTERS))])


def count_names(layer: "LayerRows", counts: Counter[tuple[str, str]]) -> None:
    """Add the layer's uses of each (node label, name). A name's node goes when its count reaches 0."""
    human, names = _is_human(layer), []

    def block(one: dict[str, Any]) -> str:
        return HUMAN if human else CERTAIN if position_of(one["cell"]) < SHARDS else SCORED

    for one in layer.objects:
        names.append(("Category", one["label"]))
        if one.get("cell"):
            names.append((TERM_LABEL, f"object\t{one['label']}\t\t{one['peers']}\t{block(one)}"))
    for _, _, one in layer.relations:
        names.append(("Predicate", one["predicate"]))
        names.append((TERM_LABEL, f"triple\t{one['triple']}\t{block(one)}"))
        names.append((TERM_LABEL, f"predicate\t\t{one['predicate']}\t\t{block(one)}"))
    for _, name, one in layer.attributes:
        names.append(("Attribute", name))
        names.append((TERM_LABEL, f"attribute\t{one['described']}\t\t{block(one)}"))
    counts.update(names)


def name_properties(label: str, name: str) -> dict[str, str]:
    """What a counted node holds beside its key, name and count."""
    return dict(zip((*Term._fields, "block"), name.split("\t"), strict=True)) if label == TERM_LABEL else {}
