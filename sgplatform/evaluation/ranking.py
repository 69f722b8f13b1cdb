"""One image's predictions as a list of triples, best first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgplatform.scene import Objects
from sgplatform.scene.geometry import Floats, Ints


class Ranking(NamedTuple):
    objects: Objects
    pairs: Ints
    predicates: Sequence[str]

    def take(self, rows: Ints) -> "Ranking":
        objects, pairs, predicates = self
        return Ranking(objects, pairs[rows], [predicates[row] for row in rows.tolist()])


@dataclass(frozen=True)
class ScoredPairs:
    """A model's output: `scores` is (P, K), for each of `pairs` and each of `predicates`."""

    objects: Objects
    pairs: Ints
    predicates: Sequence[str]
    scores: Floats

    def ranked(self, per_pair: int | None, limit: int) -> Ranking:
        """The best `limit` triples, of which at most `per_pair` share a pair."""
        if not self.scores.size:
            return Ranking(self.objects, self.pairs[:0], [])
        # A pair with a triple in the list is one of the `limit` pairs with the best top scores.
        rows = _best(self.scores.max(axis=1), limit)
        scores = self.scores[rows]
        if per_pair == 1:
            columns = scores.argmax(axis=1)
        else:
            if per_pair is not None and per_pair < scores.shape[1]:
                allowed = np.argsort(-scores, axis=1, kind="stable")[:, :per_pair]
            else:
                allowed = np.broadcast_to(np.arange(scores.shape[1]), scores.shape)
            best = _best(np.take_along_axis(scores, allowed, axis=1).ravel(), limit)
            places = np.divmod(best, allowed.shape[1])
            rows, columns = rows[places[0]], allowed[places]
        return Ranking(self.objects, self.pairs[rows], [self.predicates[i] for i in columns.tolist()])


@dataclass(frozen=True)
class ScoredTriples:
    """Listed predictions: one pair, predicate and score per row. Ties keep their order."""

    objects: Objects
    pairs: Ints
    predicates: Sequence[str]
    scores: Floats
    per_row: bool = False
    """There is exactly one prediction per ground-truth row, and two rows of a pair may differ."""

    def ranked(self, per_pair: int | None, limit: int) -> Ranking:
        """The best `limit` rows, of which at most `per_pair` share a pair."""
        order = np.argsort(-self.scores, kind="stable")
        if per_pair is not None and not self.per_row:
            keys = (self.pairs[:, 0] * len(self.objects) + self.pairs[:, 1])[order]
            by_pair = keys.argsort(kind="stable")
            grouped = keys[by_pair]
            order = np.delete(order, by_pair[per_pair:][grouped[per_pair:] == grouped[:-per_pair]])
        return Ranking(self.objects, self.pairs, self.predicates).take(order[:limit])


Prediction = ScoredPairs | ScoredTriples


def _best(scores: Floats, limit: int) -> Ints:
    """Indices of the highest scores, highest first and equal ones in order."""
    if len(scores) <= limit:
        return np.argsort(-scores, kind="stable")
    chosen = np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
    return chosen[np.argsort(-scores[chosen], kind="stable")[:limit]]
