"""Scores views against a sentence, and tells which box answered which words."""

from collections.abc import Iterator

import numpy as np

from sgplatform.retrieval.scene_index.index import SURE
from sgplatform.retrieval.search import MatchedObject
from sgplatform.retrieval.sentences.binding import Binder, Link
from sgplatform.retrieval.sentences.candidates import Candidates
from sgplatform.retrieval.sentences.chances import IMPOSSIBLE
from sgplatform.retrieval.sentences.query import Query
from sgplatform.retrieval.sentences.weights import WEIGHTS, Weights

_CONFIRMED_FROM = 0.9
"""The least score of a scene in which people have labelled all that the sentence says."""
_EVEN_LOGIT, _LOGIT_UNIT = 2.0, 4.0
_FITTING_CHANCE, _SURE_ENOUGH = 0.25, 0.7
_FITTING_EVIDENCE, _UNPARSED_EVIDENCE = 3.0, 4.3
_TYPICAL_EVIDENCE = 3.0
"""What a scene without vectors is credited with: about that of a picture which the words fit."""


class Scores:
    """Each array has a value for each of the candidates' views."""

    def __init__(self, query: Query, candidates: Candidates, weights: Weights = WEIGHTS) -> None:
        self._boxes, size = candidates, len(candidates.views)
        weights = weights.for_sentence(query.known)
        self._roots = Binder(query, candidates, weights).roots()
        starts, whole = candidates.wholes, candidates.evidence(query.sentence.text)
        whole = whole if candidates.texts else whole + _TYPICAL_EVIDENCE
        own, best = candidates.has_vector | candidates.is_whole, np.maximum.reduceat(whole, starts)
        mean = np.add.reduceat(whole * own, starts) / np.add.reduceat(own, starts, dtype=np.int64)
        looks = weights.picture * whole[starts] + weights.best_box * best + weights.mean_box * mean
        parts = sum((root.score for root in self._roots), np.zeros(size))
        self.logits = looks + weights.graph * parts
        chance = np.min([root.chance for root in self._roots], axis=0) if self._roots else np.full(size, 0.5)
        is_confirmed = (chance == SURE) & bool(query.affirmed)
        # A sigmoid would round all poor fits to 0.
        share = 0.5 + np.arctan((self.logits - _EVEN_LOGIT) / _LOGIT_UNIT) / np.pi
        self.scores = (
            _CONFIRMED_FROM * np.where(is_confirmed, 1, share) + is_confirmed * (1 - _CONFIRMED_FROM) * share
        )
        least = _FITTING_EVIDENCE if self._roots else _UNPARSED_EVIDENCE
        looks_right = (best >= least) & bool(candidates.texts)
        self.fits = (chance >= _SURE_ENOUGH) | ((chance >= _FITTING_CHANCE) & looks_right)
        self.is_result = parts > IMPOSSIBLE / 100
        if not candidates.texts:
            self.is_result &= self._has_a_box(query) | self.fits

    def _has_a_box(self, query: Query) -> np.ndarray:
        names = [query.things[thing] for thing in query.affirmed]
        labelled = self._boxes.labelled({label for its in names for label in its.labels | its.broader})
        return np.bincount(self._boxes.view, labelled & (self._boxes.score >= 0)) > 0

    def objects(self, view: int) -> tuple[MatchedObject, ...]:
        """`variable` holds the words that each one answers."""
        found = dict(pair for root in self._roots if root.link for pair in self._bound(root.link, view))
        return tuple(self._boxes.index.matched_object(row, words) for row, words in found.items())

    def _bound(self, link: Link, owner: int) -> Iterator[tuple[int, str]]:
        options = link.target
        for option in link.chosen[slice(*np.searchsorted(link.owners, [owner, owner + 1]))].tolist():
            if not self._boxes.is_whole[place := options.places[option]]:
                answered = [options.thing, *options.thing.alternatives][options.which[option]]
                yield int(self._boxes.row[place]), answered.name
            for further in options.links:
                yield from self._bound(further, option)
