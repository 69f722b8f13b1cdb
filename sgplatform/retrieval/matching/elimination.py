"""Bounds by mini-bucket elimination: the best that a binding can become if far variables may share a thing.

It sees along chains and around cycles, where an assignment does not. See Kask and Dechter, "A general scheme
for automatic generation of search heuristics from specification dependencies" (2001).
"""

from typing import NamedTuple

import numpy as np

from sgplatform.retrieval.matching.problem import Problem
from sgplatform.retrieval.matching.tables import NEVER, best_sum

_MOST_CELLS = 1 << 20


class _Message(NamedTuple):
    """The most that a variable and those behind it can add, by scene and the things of up to two others."""

    sender: int
    receivers: tuple[int, ...]
    weights: np.ndarray


class Elimination:
    """With `prices`, each use of a thing costs its price, and each price is given back once.

    A binding uses no thing twice, so any prices of 0 or more give a bound (a Lagrangian relaxation).
    """

    def __init__(self, problem: Problem, prices: np.ndarray | None = None) -> None:
        self.prices = np.zeros(problem.shape) if prices is None else prices
        self._counts, self._messages = problem.counts, list[_Message]()
        self._own, self._links = own, links = problem.own - self.prices, dict(problem.links)
        for variable, count in reversed(list(enumerate(self._counts))):
            earlier = sorted(first for first, second in links if second == variable)
            size = 2 if count == 1 else 1
            groups = [tuple(earlier[start : start + size]) for start in range(0, len(earlier), size)] or [()]
            share = own[variable] / len(groups)
            for group in groups:
                tables = [links[first, variable] for first in group]
                if not group:
                    weights = best_sum(share, count)
                elif len(group) == 1:
                    weights = best_sum(tables[0] + share[:, None], count)
                    own[group[0]] += weights
                else:
                    weights = _best_through(tables[0] + share[:, None], tables[1])
                    links[group[0], group[1]] = links.get((group[0], group[1]), 0) + weights
                self._messages.append(_Message(variable, group, weights))

    def bound(self) -> np.ndarray:
        """By scene."""
        return sum((one.weights for one in self._messages if not one.receivers), self.prices.sum(-1))

    def rest(self, scenes: np.ndarray, things: np.ndarray) -> np.ndarray:
        """By binding and thing of the next variable, the most that the later variables can add."""
        depth, prices = things.shape[1], self.prices[scenes]
        prices[np.arange(len(scenes))[:, None], things] = 0
        # Sums of prices are less precise than the weights that the bound is compared with.
        total = prices.sum(-1, keepdims=True) * (1 + 1e-13) - prices
        for sender, receivers, weights in self._messages:
            if sender > depth and all(one <= depth for one in receivers):
                known = weights[scenes, *(things[:, one] for one in receivers if one < depth)]
                total += known.reshape(len(scenes), -1)
        return total

    def uses(self) -> np.ndarray:
        """By scene and thing, how many variables take it in a choice that comes near the bound."""
        scenes, uses = np.arange(len(self.prices)), np.zeros(self.prices.shape)
        things: list[np.ndarray] = []
        for variable, count in enumerate(self._counts):
            links = (table[scenes, things[a]] for (a, b), table in self._links.items() if b == variable)
            best = np.argsort(-sum(links, self._own[variable]), kind="stable")[:, :count]
            uses[scenes[:, None], best] += 1
            things.append(best[:, 0])
        return uses


def _best_through(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """By scene and two different things, their best sum at a third. It passes over NEVER in `first`."""
    size = first.shape[-1]
    best, onward = np.full(first.shape, NEVER), second.swapaxes(1, 2)
    entries, step = np.argwhere(first > NEVER), max(_MOST_CELLS // size, 1)
    for start in range(0, len(entries), step):
        scenes, things, thirds = entries[start : start + step].T
        sums = first[scenes, things, thirds, None] + onward[scenes, thirds]
        starts = np.flatnonzero(np.diff(scenes * size + things, prepend=-1))
        places = scenes[starts], things[starts]
        best[places] = np.maximum(best[places], np.maximum.reduceat(sums, starts))
    best.reshape(len(best), -1)[:, :: size + 1] = NEVER
    return best
