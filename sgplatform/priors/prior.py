"""AVR's prior: the probability of a predicate given two labels, independent of the image."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from sgplatform.errors import InputError
from sgplatform.names import normalise
from sgplatform.priors.arrays import categories_of, predicates_of, rows_of, statistics_to_arrays
from sgplatform.priors.statistics import CategoryPair, Statistics
from sgplatform.priors.walk import Walk
from sgplatform.scene.geometry import Floats, Ints
from sgplatform.text.embeddings import DEFAULT_ENCODER
from sgplatform.text.label_vectors import label_vectors

DEFAULT_BALANCE = 0.5
DEFAULT_TEMPERATURE = 0.07
DEFAULT_BACK_OFF = 5.0
MAX_CATEGORIES = 5000
MAX_TABLE_BYTES = 8 << 30
_EPSILON = 1e-9
"""A pseudo-count, far below any real count and above the rounding error of the walk."""


class Prior:
    """Counts of (subject, predicate, object), smoothed over similar labels by a random walk.

    `balance` is λ, and 0 gives the plain counts. Label similarity is exp(cosine / `temperature`).
    """

    def __init__(
        self,
        statistics: Statistics,
        *,
        balance: float = DEFAULT_BALANCE,
        temperature: float = DEFAULT_TEMPERATURE,
        embeddings: str | Path = DEFAULT_ENCODER,
        back_off: float | None = None,
    ) -> None:
        if not 0 <= balance < 1:
            raise InputError(f"the walk's λ must be at least 0 and below 1, not {balance}")
        if not temperature > 0:
            raise InputError(f"the similarity's temperature must be above 0, not {temperature}")
        if back_off is not None and not back_off >= 0:
            raise InputError(f"the back-off must be 0 or more rows, not {back_off}")
        if not statistics:
            raise InputError("a prior needs human-labelled relations outside the val and test splits")
        self.statistics = statistics
        self.balance, self.temperature, self.embeddings = balance, temperature, embeddings
        self.back_off = (DEFAULT_BACK_OFF if balance else 1.0) if back_off is None else back_off
        self.categories, self.predicates = categories_of(statistics), predicates_of(statistics)
        arrays = statistics_to_arrays(statistics)
        predicate, pair, count = arrays["observed"].T
        subject, target = arrays["pairs"][pair].T
        size = len(self.categories)
        self._counts = [
            csr_array((count[rows].astype(float), (subject[rows], target[rows])), shape=(size, size))
            for rows in (predicate == row for row in range(len(self.predicates)))
        ]
        self.total = int(count.sum())
        self.marginal: Floats = np.bincount(predicate, count) / self.total
        """Pr(predicate)."""

    def conditional(self, subjects: Sequence[str], objects: Sequence[str]) -> Floats:
        """Pr(predicate | subject label, object label), (P, K), for P pairs of any labels. Never 0.

        Normalising the joint is overconfident for rare pairs, so each pair gets `back_off` pseudo-counts.
        They follow the mass that the walk brings from other pairs or, without the walk, the marginal.
        """
        return self.scores(subjects, objects)[0]

    def scores(self, subjects: Sequence[str], objects: Sequence[str]) -> tuple[Floats, Floats]:
        """`conditional`, and each pair's smoothed count, (P,)."""
        pairs, inverse = _distinct_pairs(subjects, objects)
        observed = self._observed(pairs)
        smoothed = self._smoothed(pairs, observed)
        from_others = np.tile(_EPSILON * self.marginal, (len(pairs), 1))
        if self.balance and pairs:
            # A label outside the categories has no observed rows, so its row of -1 does no harm.
            return_probability = self._walk.return_probability[tuple(self._rows(pairs).T)]
            from_others += (smoothed - return_probability[:, None] * observed).clip(min=0)
        rows = smoothed + self.back_off * _normalise_rows(from_others) + _EPSILON * self.marginal
        return _normalise_rows(rows)[inverse], smoothed.sum(axis=1)[inverse]

    def joint(self, subjects: Sequence[str], objects: Sequence[str]) -> Floats:
        """Pr(subject label, predicate, object label), (P, K). It sums to 1 over the known categories.

        An unknown label gets the mass of one more step of the walk, without changing any other pair.
        """
        pairs, inverse = _distinct_pairs(subjects, objects)
        return self._smoothed(pairs, self._observed(pairs))[inverse] / self.total

    @cached_property
    def table(self) -> Floats:
        """The joint probability over the known categories, (predicate, subject, object)."""
        if (size := len(self.predicates) * len(self.categories) ** 2 * 8) > MAX_TABLE_BYTES:
            raise InputError(
                f"the prior over {len(self.categories):,} categories and {len(self.predicates):,} predicates "
                f"needs {size >> 30:,} GiB, and the limit is {MAX_TABLE_BYTES >> 30}; import with a label map"
            )
        if self.balance:
            table = self._walk.limit(self._counts)
        else:
            table = np.stack([counts.toarray() for counts in self._counts])
        table /= self.total
        return table.clip(min=0, out=table)

    @cached_property
    def similarity(self) -> Floats:
        """W, (N, N), with 1 on the diagonal."""
        similarity = self._similarity_to(self.vectors)
        np.fill_diagonal(similarity, 1)  # also for a label that has no vector
        return similarity

    @cached_property
    def vectors(self) -> Floats:
        """The categories' embeddings, (N, D)."""
        if len(self.categories) > MAX_CATEGORIES:
            raise InputError(
                f"the walk takes up to {MAX_CATEGORIES:,} categories, not {len(self.categories):,}; "
                "import with a label map, or set λ to 0"
            )
        if not (vectors := label_vectors(self.categories, self.embeddings)).any():
            raise InputError(f"{self.embeddings}: no vector for any category, such as {self.categories[0]!r}")
        return vectors

    @cached_property
    def _walk(self) -> Walk:
        return Walk(self.similarity, self.balance)

    def _similarity_to(self, vectors: Floats) -> Floats:
        return np.exp(((vectors @ self.vectors.T).clip(max=1) - 1) / self.temperature)

    def _observed(self, pairs: list[CategoryPair]) -> Floats:
        counts = np.zeros((len(pairs), len(self.predicates)))
        for row, pair in zip(counts, pairs, strict=True):
            if seen := self.statistics.get(pair):
                row[rows_of(seen.predicates, self.predicates)] = list(seen.predicates.values())
        return counts

    def _rows(self, pairs: list[CategoryPair]) -> Ints:
        return rows_of((label for pair in pairs for label in pair), self.categories).reshape(-1, 2)

    def _smoothed(self, pairs: list[CategoryPair], observed: Floats) -> Floats:
        if not (self.balance and pairs):
            return observed
        if len(pairs) == 1 and "table" not in vars(self):
            stepped = self._walk.weighted_limit(self._counts, *self._transitions_to(pairs[0])).clip(min=0)
            return (1 - self.balance) * observed + self.balance * stepped
        rows = self._rows(pairs)
        joint = self.table[:, rows[:, 0], rows[:, 1]].T
        if len(new := np.flatnonzero((rows < 0).any(axis=1))):
            subjects, objects = zip(*(pairs[row] for row in new), strict=True)
            (into_subjects, subject), (into_objects, target) = map(
                self._distinct_transitions, (subjects, objects)
            )
            planes = [(into_subjects @ plane @ into_objects.T)[subject, target] for plane in self.table]
            joint[new] = self.balance * np.stack(planes, axis=1)
        return joint * self.total

    def _distinct_transitions(self, labels: Sequence[str]) -> tuple[Floats, Ints]:
        distinct = sorted(set(labels))
        return self._transitions_to(distinct), rows_of(labels, distinct)

    def _transitions_to(self, labels: Sequence[str]) -> Floats:
        """(len(labels), N): the transition probability from each known category to each of these labels."""
        rows = rows_of(labels, self.categories)
        similarity = self.similarity[rows]
        if new := [label for label, row in zip(labels, rows, strict=True) if row < 0]:
            similarity[rows < 0] = self._similarity_to(label_vectors(new, self.embeddings))
        return similarity / self._walk.degrees


def _distinct_pairs(subjects: Sequence[str], objects: Sequence[str]) -> tuple[list[CategoryPair], list[int]]:
    """The distinct label pairs, and the index of each given pair among them."""
    index_of: dict[CategoryPair, int] = {}
    given = zip(map(normalise, subjects), map(normalise, objects), strict=True)
    inverse = [index_of.setdefault(pair, len(index_of)) for pair in given]
    return list(index_of), inverse


def _normalise_rows(rows: Floats) -> Floats:
    return rows / rows.sum(axis=1, keepdims=True)
