"""Picks the views that are worth binding, by an estimate that needs one pass over the pictures' vectors."""

import numpy as np

from sgplatform.retrieval.scene_index.index import SURE, SceneIndex
from sgplatform.retrieval.sentences.candidates import Texts
from sgplatform.retrieval.sentences.chances import Values
from sgplatform.retrieval.sentences.query import Query
from sgplatform.retrieval.sentences.sentence import Clause, Thing
from sgplatform.retrieval.sentences.weights import WEIGHTS, Weights, relation_strength
from sgplatform.scene.geometry import Ints, Mask

_HUMAN_LEAD = 10.0
_FOLLOWS_PICTURE = 0.8
"""How much a box's evidence for a text rises with its picture's."""


def shortlist(query: Query, index: SceneIndex, views: Ints, texts: Texts | None, size: int) -> Ints:
    if len(views) <= size:
        return views
    weights = WEIGHTS.for_sentence(query.known)
    estimate = _Estimate(query, index, weights)
    for thing in query.sentence.things:
        estimate.add(thing, weights.graph, negated=thing.negated)
    logits = estimate.logits[views]
    if texts:
        shares = [
            *estimate.text_shares,
            (query.sentence.text, WEIGHTS.picture + _FOLLOWS_PICTURE * (WEIGHTS.best_box + WEIGHTS.mean_box)),
        ]
        vectors = (share * texts.vectors[texts.columns[text]] for text, share in shares if text)
        direction = sum(vectors, np.zeros_like(texts.vectors[0]))
        logits += texts.scale * index.picture_cosines(views, direction[None])[:, 0]
    return np.sort(views[np.argpartition(-logits, size)[:size]])


class _Estimate:
    """As `Binder`, but each thing takes its best box whatever the others take, and boxes have no vectors."""

    def __init__(self, query: Query, index: SceneIndex, weights: Weights) -> None:
        self._query, self._index, self._weights = query, index, weights
        self.logits = np.zeros(len(index["view.image"]), np.float32)
        self.text_shares: list[tuple[str, float]] = []

    def add(self, thing: Thing, share: float, *, negated: bool) -> None:
        index, choices = self._index, (thing, *thing.alternatives)
        rows = np.flatnonzero(self._labels(thing).take(index["object.label"]))
        views, scores = index["object.view"][rows], index["object.score"][rows].clip(min=1e-3)
        by_words = (
            self._weights.negated_evidence
            if negated
            else _FOLLOWS_PICTURE * self._weights.box + self._weights.picture_of_box
        )
        self.text_shares += [(one.phrase, share * by_words / len(choices)) for one in choices if one.words]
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
            if not clause.negated:
                text = self._query.clause_text(clause, thing)
                self.text_shares.append((text, share * _FOLLOWS_PICTURE * self._weights.clause))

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
        rows = np.flatnonzero((weights > 0).take(index["relation.name"]))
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
