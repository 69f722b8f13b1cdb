"""AVR's prior: how likely a predicate is between two labels, before any look at the image."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from sgplatform.errors import InputError
from sgplatform.models.embeddings import DEFAULT_ENCODER
from sgplatform.names import normalise
from sgplatform.priors.arrays import categories_of, predicates_of, rows_of, statistics_to_arrays
from sgplatform.priors.similarity import label_vectors
from sgplatform.priors.statistics import Statistics
from sgplatform.priors.walk import Walk
from sgplatform.scene.geometry import Floats, Ints

DEFAULT_BALANCE = 0.5
DEFAULT_TEMPERATURE = 0.1


class Prior:
    """Counts of (subject, predicate, object), spread to pairs with similar labels by the random walk.

    `balance` is λ, and 0 gives the plain counts. Labels are as similar as exp(cosine / `temperature`).
    """

    def __init__(
        self,
        statistics: Statistics,
        *,
        balance: float = DEFAULT_BALANCE,
        temperature: float = DEFAULT_TEMPERATURE,
        embeddings: str | Path = DEFAULT_ENCODER,
    ) -> None:
        if not 0 <= balance < 1:
            raise InputError(f"the walk's λ must be at least 0 and below 1, not {balance}")
        if not temperature > 0:
            raise InputError(f"the similarity's temperature must be above 0, not {temperature}")
        if not statistics:
            raise InputError("a prior needs human-labelled relations outside the val and test splits")
        self.statistics = statistics
        self.balance, self.temperature, self.embeddings = balance, temperature, embeddings
        self.categories, self.predicates = categories_of(statistics), predicates_of(statistics)
        arrays = statistics_to_arrays(statistics)
        predicate, pair, count = arrays["observed"].T
        subject, target = arrays["pairs"][pair].T
        size = len(self.categories)
        self._counts = [
            csr_array((count[rows].astype(float), (subject[rows], target[rows])), shape=(size, size))
            for rows in (predicate == row for row in range(len(self.predicates)))
        ]
        self.back_off = 1.0
        self.total = int(count.sum())
        self.marginal: Floats = np.bincount(predicate, count) / self.total
        """Pr(predicate)."""

    def conditional(self, subjects: Sequence[str], objects: Sequence[str]) -> Floats:
        """Pr(predicate | subject label, object label), (P, K), for P pairs of any labels. Never 0."""
        counts = self.counts(subjects, objects)
        return counts / counts.sum(axis=1, keepdims=True)

    def counts(self, subjects: Sequence[str], objects: Sequence[str]) -> Floats:
        """Walked rows of each predicate, (P, K), and one more row shared as the predicates are overall."""
        return self.joint(subjects, objects) * self.total + self.back_off * self.marginal

    def joint(self, subjects: Sequence[str], objects: Sequence[str]) -> Floats:
        """Pr(subject label, predicate, object label), (P, K). It sums to 1 over the known categories.

        A label outside them gets what one more step of the walk would bring it, and changes nothing else.
        """
        pairs = list(zip(map(normalise, subjects), map(normalise, objects), strict=True))
        distinct = list(dict.fromkeys(pairs))
        row_of = {pair: row for row, pair in enumerate(distinct)}
        counts = self._walked(distinct) if self.balance and distinct else self._observed(distinct)
        return counts[[row_of[pair] for pair in pairs]] / self.total

    @cached_property
    def table(self) -> Floats:
        """The joint probability over the known categories, (predicate, subject, object)."""
        if self.balance:
            table = self._walk.limit(self._counts)
        else:
            table = np.stack([counts.toarray() for counts in self._counts])
        table /= self.total
        return table.clip(min=0, out=table)

    @cached_property
    def similarity(self) -> Floats:
        """W, (N, N), with 1 on the diagonal."""
        similarity = self._similarity_to(self._vectors)
        np.fill_diagonal(similarity, 1)  # also for a label that has no vector
        return similarity

    @cached_property
    def _vectors(self) -> Floats:
        return label_vectors(self.categories, self.embeddings)

    @cached_property
    def _walk(self) -> Walk:
        return Walk(self.similarity, self.balance)

    def _similarity_to(self, vectors: Floats) -> Floats:
        return np.exp(((vectors @ self._vectors.T).clip(max=1) - 1) / self.temperature)

    def _observed(self, pairs: list[tuple[str, str]]) -> Floats:
        counts = np.zeros((len(pairs), len(self.predicates)))
        for row, pair in zip(counts, pairs, strict=True):
            if seen := self.statistics.get(pair):
                row[rows_of(seen.predicates, self.predicates)] = list(seen.predicates.values())
        return counts

    def _walked(self, pairs: list[tuple[str, str]]) -> Floats:
        if len(pairs) == 1 and "table" not in vars(self):
            stepped = self._walk.weighted_limit(self._counts, *self._arrivals(pairs[0])).clip(min=0)
            return (1 - self.balance) * self._observed(pairs) + self.balance * stepped
        rows = rows_of((label for pair in pairs for label in pair), self.categories).reshape(-1, 2)
        joint = self.table[:, rows[:, 0], rows[:, 1]].T
        if len(new := np.flatnonzero((rows < 0).any(axis=1))):
            subjects, objects = zip(*(pairs[row] for row in new), strict=True)
            (into_subjects, subject), (into_objects, target) = map(
                self._distinct_arrivals, (subjects, objects)
            )
            stepped = [(into_subjects @ plane @ into_objects.T)[subject, target] for plane in self.table]
            joint[new] = self.balance * np.stack(stepped, axis=1)
        return joint * self.total

    def _distinct_arrivals(self, labels: Sequence[str]) -> tuple[Floats, Ints]:
        distinct = sorted(set(labels))
        return self._arrivals(distinct), rows_of(labels, distinct)

    def _arrivals(self, labels: Sequence[str]) -> Floats:
        """(len(labels), N): the chance of a step from each known category to each of these labels."""
        rows = rows_of(labels, self.categories)
        similarity = self.similarity[rows]
        if new := [label for label, row in zip(labels, rows, strict=True) if row < 0]:
            similarity[rows < 0] = self._similarity_to(label_vectors(new, self.embeddings))
        return similarity / self._walk.degrees
