"""`similar`: the scenes that are most like one scene, by their graphs and their vectors."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sgplatform.errors import InputError, NotFoundError
from sgplatform.images.paths import image_path
from sgplatform.names import HUMAN
from sgplatform.retrieval.candidates import LAST, Candidates, Rank
from sgplatform.retrieval.compiler import IMAGE_BY_ID, in_scope, where
from sgplatform.retrieval.pattern import SCORE_DIGITS
from sgplatform.retrieval.ranking import best_first
from sgplatform.retrieval.reader import DEFAULT_TIMEOUT, Reader
from sgplatform.retrieval.scene_overlap import Fact, SceneOverlap, facts_of
from sgplatform.retrieval.scope import PREDICTED, Scope
from sgplatform.retrieval.search import Match, MatchedObject, check_limits
from sgplatform.retrieval.similar_pictures import LOOKS_SHARE, Likeness
from sgplatform.retrieval.terms import TermFilter, in_view, term_counts
from sgplatform.scene import SceneGraph, layers
from sgplatform.store import Store
from sgplatform.store.search_index import keys
from sgplatform.text import synonyms

_LEAST_COMPARED = 100
"""Of the pictures that look most alike, this many have their graphs compared."""


@dataclass(frozen=True)
class SimilarScene(Match):
    shared: tuple[str, ...] = ()
    """The facts that it shares with the query, those of most weight first."""


def similar(
    store: Store,
    image: str | Path | SceneGraph,
    *,
    dataset: str | None = None,
    split: str | None = None,
    source: str | None = None,
    limit: int | None = 20,
    layout: bool = False,
    include_self: bool = False,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Iterator[SimilarScene]:
    """Stream the scenes that are like `image`, most alike first. The filters apply to them.

    `image` is a scene, a stored image's id, name or file, or a new file, which is not stored.
    With `layout`, it also counts where in the picture the objects are.
    """
    check_limits(limit)
    reader, scope = Reader(store, timeout), Scope.of(dataset, split, source)
    scope.check_source(reader)
    few = scope.few_images(reader)
    query = layers.merged(image if isinstance(image, SceneGraph) else _scene_of(store, image, scope.dataset))
    likeness = Likeness(store, query.vectors, scope) if query.vectors and scope.sees_predicted else None
    if not (len(query.objects) or likeness):
        raise InputError(f"{query.image.name} has no objects to compare")
    overlap, stored = _overlap_with(query, scope, reader, layout)
    looks = likeness.best(limit and max(_LEAST_COMPARED, 5 * limit)) if likeness else {}
    skip = None if include_self else query.id
    check = partial(_scored, overlap=overlap, scope=scope, reader=reader, skip=skip, looks=looks)
    streams = []
    if likeness:
        candidates = Candidates()
        candidates.heap += sorted((-_blended(its, 1) - keys.SLACK, image) for image, its in looks.items())
        streams.append(best_first(candidates, check, limit))
    if not (likeness and likeness.covers_all):
        with_vectors = likeness.best(None) if likeness else {}

        def check_others(images: list[str], wanted: int) -> Iterator[dict[str, Any]]:
            return check([image for image in images if image not in with_vectors], wanted)

        candidates = Candidates(few) if few else _LabelCandidates(overlap, stored, scope, reader)
        streams.append(best_first(candidates, check_others, limit))
    rows = heapq.merge(*streams, key=lambda row: (-row["score"], row["image"]))
    return (row["scene"] for row in islice(rows, limit))


def _blended(looks: float, graph: float) -> float:
    return round(LOOKS_SHARE * looks + (1 - LOOKS_SHARE) * graph, SCORE_DIGITS)


def _scene_of(store: Store, image: str | Path, dataset: str | None) -> SceneGraph:
    try:
        try:
            return store.scene(image, dataset)
        except NotFoundError:
            return store.scene(image)  # the query need not be in the dataset that is searched
    except NotFoundError:
        if not image_path(image).is_file():
            raise
    from sgplatform.ingest import Pipeline

    return Pipeline(store=store).scene(image)


def _overlap_with(
    query: SceneGraph, scope: Scope, reader: Reader, layout: bool
) -> tuple[SceneOverlap, Counter[Fact]]:
    facts = facts_of(query, {})
    stored = _stored_counts(list(facts), scope, reader)
    renamed = _stored_synonyms(
        [fact[0] for fact in facts if len(fact) == 1 and not stored[fact]], scope, reader
    )
    if renamed:
        facts = facts_of(query, renamed)
        stored = _stored_counts(list(facts), scope, reader)
    places = None
    if layout:
        labels = np.array([renamed.get(label, label) for label in query.objects.labels])
        boxes = query.objects.boxes / query.image.extent
        places = {label: boxes[labels == label] for label in labels.tolist()}
    images = sum(reader.value("MATCH (dataset:Dataset:Sgp) RETURN collect(dataset.count)"))
    return SceneOverlap.of(facts, stored, images, places), stored


def _stored_counts(facts: list[Fact], scope: Scope, reader: Reader) -> Counter[Fact]:
    wanted: list[TermFilter] = [
        ("object", fact, ("",), keys.INSTANCE_COUNTS)
        if len(fact) == 1
        else ("attribute" if len(fact) == 2 else "triple", fact[:1], fact[1:2], fact[2:] or ("",))
        for fact in facts
    ]
    found = zip(facts, term_counts(wanted, reader), strict=True)
    return Counter({fact: sum(in_view(counts, scope).values()) for fact, counts in found})


def _stored_synonyms(labels: list[str], scope: Scope, reader: Reader) -> dict[str, str]:
    """People and detectors name things differently: one's "sofa" is the other's "couch"."""
    if not labels:
        return {}
    from sgplatform.text.neighbours import nearest_names

    (counts,) = term_counts([("object", None, ("",), keys.INSTANCE_COUNTS)], reader)
    known = sorted({term.subject for term, _ in in_view(counts, scope)})
    return nearest_names(labels, known, synonyms.SIMILAR_SCENE_COSINE)


class _LabelCandidates(Candidates):
    """Reads the images of one label at a time. An image with none of those read has no fact about them."""

    def __init__(self, overlap: SceneOverlap, stored: Counter[Fact], scope: Scope, reader: Reader) -> None:
        super().__init__()
        self._overlap, self._scope, self._reader, self._stored = overlap, scope, reader, stored
        self._unread = {fact: sum(weights) for fact, weights in overlap.weights.items() if stored[fact]}
        self._tokens = [(fact, keys.token(*fact)) for fact in self._unread]
        self._seen: set[str] = set()

    @property
    def frontier(self) -> Rank:
        return (-min(sum(self._unread.values()) + keys.SLACK, 1), "") if self._unread else LAST

    def read_more(self, wanted: int, enough: Rank) -> None:
        def rows_for_weight(label: Fact) -> float:
            return self._stored[label] / (
                sum(w for fact, w in self._unread.items() if label[0] in fact[::2]) or 1e-9
            )

        (label,) = min((fact for fact in self._unread if len(fact) == 1), key=rows_for_weight)
        conditions = ["row.cell IS NOT NULL", *self._scope.layer_conditions("row")]
        rows = self._reader.value(
            f"MATCH (row:Object) WHERE row.label = $label WITH row{where(conditions)} "
            "RETURN collect(coalesce(row.context, '') + ' ' + row.image)",
            {"label": label, **self._scope.parameters},
        )
        unread_bound = -self.frontier[0]
        for signature, image in (row.split(" ", 1) for row in rows):
            if image not in self._seen:
                self._seen.add(image)
                self.heap.append((-min(self._bound(signature) if signature else 1, unread_bound), image))
        heapq.heapify(self.heap)
        self._unread = {fact: weight for fact, weight in self._unread.items() if label not in fact[::2]}

    def _bound(self, signature: str) -> float:
        counts = {fact: signature.count(token) for fact, token in self._tokens if token in signature}
        # Human rows may be another dataset's or repeat each other, so they say less about the scene's size.
        size, facts = 0, keys.facts_in(signature)
        if self._scope.source in (None, PREDICTED):
            size = sum(mark != keys.HUMAN_MARK for _, mark in facts)
        if not size and self._scope.sees_human and not self._scope.dataset:
            size = len({token for token, mark in facts if mark == keys.HUMAN_MARK})
        return self._overlap.bound(counts, size) + keys.SLACK


def _scored(
    images: Sequence[str],
    _wanted: int,
    *,
    overlap: SceneOverlap,
    scope: Scope,
    reader: Reader,
    skip: str | None,
    looks: Mapping[str, float],
) -> Iterator[dict[str, Any]]:
    def rows(path: str, row: str, values: str) -> str:
        conditions = where(scope.layer_conditions("o") + scope.version_conditions(row))
        return f"[(image)-[:CONTAINS]->(o){path}{conditions} | [{row}.source, o.thing, o.label, {values}]]"

    found = reader.rows(
        f"""UNWIND $images AS id {IMAGE_BY_ID} {in_scope(scope)}
        RETURN image.id AS id, {scope.image_name} AS name, image.width AS width, image.height AS height,
        {rows("", "o", "o.score, o.id, o.x1, o.y1, o.x2, o.y2")} AS objects,
        {rows("-[r:RELATES]->(t)", "r", "r.predicate, t.label, t.thing")} AS relations,
        {rows("-[h:HAS_ATTRIBUTE]->(a)", "h", "a.name")} AS attributes""",
        {"images": [image for image in images if image != skip], **scope.parameters},
    )
    for row in found:
        if scene := _compared(row, overlap, looks.get(row["id"])):
            yield {"image": scene.image, "score": scene.score, "scene": scene}


def _compared(row: Mapping[str, Any], overlap: SceneOverlap, looks: float | None) -> SimilarScene | None:
    stated: list[tuple[str, Any, Fact]]
    stated = [(source, thing, (label,)) for source, thing, label, *_ in row["objects"]]
    stated += [(source, (thing, end), tuple(triple)) for source, thing, *triple, end in row["relations"]]
    stated += [(source, thing, tuple(pair)) for source, thing, *pair in row["attributes"]]
    # What people have labelled counts once, however many datasets and models say it too.
    once = Counter({one[1:] for one in stated if one[0] == HUMAN}) | Counter(
        one[1:] for one in stated if one[0] != HUMAN
    )
    facts = Counter(fact for _, fact in once.elements())
    things, places, size = {}, defaultdict(list), (row["width"], row["height"]) * 2
    for source, thing, label, score, identifier, *box in sorted(row["objects"], key=lambda one: one[3:5]):
        if (label,) in overlap.weights:
            things[thing] = MatchedObject(label, identifier, label, score, tuple(box), source)
            places[label].append([corner / side for corner, side in zip(box, size, strict=True)])
    score = overlap.score(facts, places)
    if not (score := score if looks is None else _blended(looks, score)):
        return None
    shared = sorted(facts.keys() & overlap.weights, key=lambda fact: (-overlap.weights[fact][0], fact))
    words = tuple(" ".join(fact[::-1] if len(fact) == 2 else fact) for fact in shared)
    return SimilarScene(row["id"], row["name"], score, tuple(things.values()), shared=words)
