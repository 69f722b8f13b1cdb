"""AVR's random walk (eq. 10–12), solved exactly without its N²×N² matrix.

Let W be the symmetric similarity of N categories, Δ its row sums and S = Δ⁻¹W. Pairs are as similar as the
product of their categories, so the walk's matrix is S ⊗ S and a step takes D to SᵀDS. With
Δ^-½ W Δ^-½ = U diag(e) Uᵀ, L = Δ^-½ U and R = Δ^½ U, the limit of D ← λ SᵀDS + (1 − λ) D₀ is

    D∞ = R [(Lᵀ D₀ L) ⊙ (1 − λ) / (1 − λ e eᵀ)] Rᵀ
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from sgplatform.scene.geometry import Floats


class Walk:
    """The walk over category pairs. `balance` is λ: the chance of taking another step."""

    def __init__(self, similarity: Floats, balance: float) -> None:
        self.degrees = similarity.sum(axis=1)
        root = np.sqrt(self.degrees)[:, None]
        values, vectors = np.linalg.eigh(similarity / root / root.T)
        self._left, self._right = vectors / root, vectors * root
        self._gain = (1 - balance) / (1 - balance * np.outer(values, values))

    @cached_property
    def return_probability(self) -> Floats:
        """(N, N): the fraction of a pair's initial mass that is on that pair in the limit."""
        returns = self._left * self._right
        return returns @ self._gain @ returns.T

    def limit(self, starts: Sequence[csr_array]) -> Floats:
        """D∞, (K, N, N), from the initial (N, N) counts of each of K predicates."""
        limit = np.empty((len(starts), *self._gain.shape))
        for start, out in zip(starts, limit, strict=True):
            subjects = np.flatnonzero(np.diff(start.indptr))  # most predicates have few
            spectrum = self._left[subjects].T @ (start @ self._left)[subjects]
            spectrum *= self._gain
            np.matmul(self._right @ spectrum, self._right.T, out=out)
        return limit

    def weighted_limit(self, starts: Sequence[csr_array], subjects: Floats, objects: Floats) -> Floats:
        """`subjects @ limit(starts) @ objects`, (K,), at the cost of a single predicate."""
        spectrum = self._gain * np.outer(subjects @ self._right, objects @ self._right)
        influence = self._left @ spectrum @ self._left.T
        return np.array([start.data @ influence[start.tocoo().coords] for start in starts])
