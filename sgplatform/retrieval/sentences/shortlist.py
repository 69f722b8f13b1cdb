"""Picks the views that are worth binding, by an estimate that needs one pass over the pictures' vectors."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np

from sgplatform.retrieval.scene_index.index import SURE, SceneIndex
from sgplatform.retrieval.sentences.candidates import Texts
from sgplatform.retrieval.sentences.chances import Values
from sgplatform.retrieval.sentences.query import Query
from sgplatform.retrieval.sentences.sentence import Clause, Thing
from sgplatform.retrieval.sentences.weights import WEIGHTS, Weights, relation_strength
from sgplatform.scene.geometry import Ints, Mask

_HUMAN_LEAD = 10.0
_MOST_COMPARED = 6
_FOLLOWS_PICTURE = 0.8
"""How much a box's evidence for a text rises with its picture's."""


def shortlist(
    query: Query, index: SceneIndex, views: Ints, texts: Callable[[], Texts | None], size: int
) -> Ints:
    """`texts` is called while another thread reads the graph."""
    if len(views) <= size:
        return views
    weights = WEIGHTS.for_sentence(query.known)
    with ThreadPoolExecutor(1) as pool:
        by_graph = pool.submit(_Estimate(query, index, weights).of_sentence)
        by_looks = _by_looks(query, index, views, its, weights) if (its := texts()) else 0
        logits = by_graph.result()[views] + by_looks
    return np.sort(views[np.argpartition(-logits, size)[:size]])


def _by_looks(query: Query, index: SceneIndex, views: Ints, texts: Texts, weights: Weights) -> Values:
    """Evidence is linear in a text's vector, so all texts add up to one."""
    of_boxes = weights.best_box + weights.mean_box + weights.graph * weights.insisted_box * query.insists
    shares = [(query.sentence.text, weights.picture + _FOLLOWS_PICTURE * of_boxes)]
    for thing, names in query.things.items():
        has_labels = bool(names.labels or names.broader)
        own = _FOLLOWS_PICTURE * weights.box + weights.picture_of_box if has_labels else weights.unboxed
        shares.append(
            (thing.text, weights.graph * (own if thing in query.affirmed else weights.negated_evidence))
        )
        if thing in query.affirmed and (bare := query.bare_text(thing)):
            contrast = weights.graph * _FOLLOWS_PICTURE * weights.contrast
            shares += [(thing.text, contrast), (bare, -contrast)]
        by_clause = weights.graph * _FOLLOWS_PICTURE * weights.clause
        shares += [(query.clause_text(one, thing), by_clause) for one in thing.clauses if not one.negated]
    vectors = (share * texts.vectors[texts.columns[text]] for text, share in shares if text)
    return texts.scale * index.picture_cosines(views, sum(vectors, np.zeros_like(texts.vectors[:1])))[:, 0]


class _Estimate:
    """As `Binder`, but each thing takes its best box whatever the others take, and boxes have no vectors."""

    def __init__(self, query: Query, index: SceneIndex, weights: Weights) -> None:
        self._query, self._index, self._weights = query, index, weights
        self.logits = np.zeros(len(index["view.image"]), np.float32)

    def of_sentence(self) -> Values:
        for thing in self._query.sentence.things:
            self.add(thing, self._weights.graph, negated=thing.negated)
        return self.logits

    def add(self, thing: Thing, share: float, *, negated: bool) -> None:
        index = self._index
        rows = _rows_with(index["object.label"], self._labels(thing))
        views, scores = index["object.view"][rows], index["object.score"][rows].clip(min=1e-3)
        if negated:
            if not (thing.clauses or self._query.bare_text(thing)):
                self.logits += share * self._weights.negation * np.log(1.01 - self._best(views, scores, 0))
            return
        areas = np.square(index["object.side"][rows], dtype=np.float32).clip(min=1e-9)
        fits = (
            self._weights.detection * np.log(scores)
            + self._weights.prominence(areas)
            + _HUMAN_LEAD * (scores == SURE)
        )
        self.logits += share * self._best(views, fits, self._weights.undetected)
        if thing.count and len(rows):
            self.logits += share * self._count(thing, views, scores, areas)
        for clause in thing.clauses:
            if clause.target and not clause.negated:
                self.add(clause.target, share * self._weights.target, negated=False)
                self.logits += share * self._relation(thing, clause, clause.target)
            elif clause.target:
                self.add(clause.target, share / 2, negated=True)

    def _labels(self, thing: Thing) -> Mask:
        names = [self._query.things[one] for one in (thing, *thing.alternatives)]
        return self._index.mask_of("object", {label for its in names for label in its.labels | its.broader})

    def _best(self, views: Ints, values: Values, least: float) -> Values:
        best = np.full(len(self.logits), least, np.float32)
        np.maximum.at(best, views, values.astype(np.float32))
        return best

    def _count(self, thing: Thing, views: Ints, scores: Values, areas: Values) -> Values:
        """By the normal approximation."""
        assert thing.count
        chances = np.where(
            scores == SURE, 1, self._weights.counted(scores, areas / self._best(views, areas, 0)[views])
        )
        mean, variance = (
            np.bincount(views, its, len(self.logits)) for its in (chances, chances * (1 - chances))
        )
        gap = mean - mean.clip(thing.count.least, thing.count.most)
        weight = self._weights.count_loosely if self._query.counts_loosely(thing) else self._weights.count
        return weight * np.maximum(
            -(gap**2) / (2 * variance + 0.2) - np.log1p(6 * variance) / 2, np.log(0.01)
        )

    def _relation(self, thing: Thing, clause: Clause, target: Thing) -> Values:
        index, names = self._index, self._query.clauses[clause]
        weights = self._weights.predicate * index.mask_of("predicate", names.predicates)
        weights += self._weights.related * index.mask_of("predicate", names.related)
        rows = _rows_with(index["relation.name"], weights > 0)
        ends = (
            ("relation.object", "relation.subject")
            if clause.passive
            else ("relation.subject", "relation.object")
        )
        for end, one in zip(ends[::-1], (target, thing), strict=True):
            if one.words:
                rows = rows[self._labels(one).take(index["object.label"][index[end][rows]])]
        scores = index["relation.score"][rows].clip(min=0)
        gains = (weights[index["relation.name"][rows]] + self._weights.any_predicate) * relation_strength(
            scores
        )
        return self._best(
            index["object.view"][index[ends[0]][rows]], gains + _HUMAN_LEAD * (scores == SURE), 0
        )


def _rows_with(column: Ints, wanted: Mask) -> Ints:
    """For a few names, comparing is several times quicker than looking each row up."""
    numbers = np.flatnonzero(wanted).tolist()
    if not 0 < len(numbers) <= _MOST_COMPARED:
        return np.flatnonzero(wanted.take(column)) if numbers else np.empty(0, np.int64)
    return np.flatnonzero(reduce(np.logical_or, (column == number for number in numbers)))
