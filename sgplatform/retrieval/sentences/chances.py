"""Scores rank, and chances count and negate. A chance is 1 only if it rests on human labels alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgplatform.retrieval.sentences.sentence import Count
from sgplatform.scene.geometry import Ints

Values = NDArray[np.floating]
IMPOSSIBLE = -1e12
"""The score of what a person has rejected, and of a box that is taken."""
LIKELY = 0.99
"""The greatest chance that pixels can give."""


class Fit(NamedTuple):
    score: Values
    chance: Values


def sigmoid(logits: Values) -> Values:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def chance_of_count(count: Count, chances: Values, owners: Ints, size: int) -> Values:
    """For each of `size` owners, by the Poisson binomial distribution of its boxes. `owners` is sorted."""
    chances, owners = chances[chances > 0], owners[chances > 0]
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    top = min(count.least if count.most is None else count.most + 1, ranks.max(initial=-1) + 2)
    numbers = np.zeros((size, top + 1))  # the last column also holds all greater numbers
    numbers[:, 0] = 1
    order = np.argsort(ranks, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(ranks[order])) + 1):
        moved = numbers[owners[rows], :-1] * chances[rows, None]
        numbers[owners[rows], :-1] -= moved
        numbers[owners[rows], 1:] += moved
    return numbers[:, count.least : None if count.most is None else count.most + 1].sum(axis=1).clip(0, 1)
