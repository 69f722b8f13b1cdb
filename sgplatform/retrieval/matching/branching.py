"""Branch and bound for the best binding in each scene, on many partial bindings at a time.

Only a vertex cover of the pattern is searched. The other variables are then independent but for the rule that
no thing is bound twice, which makes them an assignment problem. Higher up, the same problem with each open
relation at its best is a bound (Gilmore and Lawler's), and `elimination` gives others.
"""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sgplatform.errors import QueryTimeoutError
from sgplatform.retrieval.matching.assignment import NOBODY, assign
from sgplatform.retrieval.matching.elimination import Elimination
from sgplatform.retrieval.matching.pricing import good_prices
from sgplatform.retrieval.matching.problem import Problem
from sgplatform.retrieval.matching.tables import NEVER, best_sum
from sgplatform.retrieval.pattern import SCORE_SCALE, Variable

_MOST_CELLS = 50_000
"""Bindings times things in one step: enough to hide NumPy's overhead, and few enough for the CPU's cache."""
_VISITS_A_PAIR = 8
"""Finding prices costs about as much as visiting this many bindings for each pair of things."""
_NOISE = 1e-14
"""The relative error of a sum of weights."""
_ANY_WEIGHT = -1e300


class Best(NamedTuple):
    scene: int
    score: float
    things: dict[Variable, list[int]]


def best_bindings(problem: Problem, limit: int, min_score: float, deadline: float) -> Iterator[Best]:
    """Exact for the best `limit` scenes and those that tie with them. The others may score too little."""
    search = _Search(problem, limit, min_score, deadline)
    search.run()
    scenes = np.flatnonzero(search.best > NEVER)
    scores, things = problem.scored(scenes, search.holders[scenes])
    columns = (scenes, _rounded(scores), *things)
    for scene, score, *members in zip(*(column.tolist() for column in columns), strict=True):
        if score >= min_score:
            yield Best(scene, score, dict(zip(problem.variables, members, strict=True)))


class _Search:
    def __init__(self, problem: Problem, limit: int, min_score: float, deadline: float) -> None:
        self._problem, self._limit, self._deadline = problem, limit, deadline
        scenes = problem.shape[0]
        self.best, self.holders = np.full(scenes, NEVER), np.full(problem.shape, NOBODY)
        self._wanted = np.full(scenes, _least_weight(min_score))
        """By scene, the weight below which a binding changes nothing."""
        self._eliminations = [Elimination(problem)] if problem.searched > 1 else []
        self._visited, self._most_visits = 0, math.inf

    def run(self) -> None:
        """Most searches end before better bounds would pay. The others start again with them."""
        problem, (count, things) = self._problem, self._problem.shape
        start = np.arange(count), np.zeros((count, 0), int), np.zeros(count)
        if self._eliminations:
            self._most_visits = _VISITS_A_PAIR * count * max(things, 30) ** 2
        self._extend(*start)
        if self._visited > self._most_visits:
            self._wanted = np.maximum(self._wanted, problem.least_weight() - 1)
            problem.use_arc_consistency()
            if (prices := good_prices(problem, self._wanted)).any():
                self._eliminations.append(Elimination(problem, prices))
            self._visited, self._most_visits = 0, math.inf
            self._extend(*start)

    def _extend(self, scenes: np.ndarray, things: np.ndarray, weight: np.ndarray) -> None:
        """Find all that is wanted among the completions of these partial bindings."""
        if time.monotonic() > self._deadline:
            raise QueryTimeoutError("the matching ran past its time limit")
        self._visited += len(scenes)
        problem, depth = self._problem, things.shape[1]
        counts = problem.counts[depth:]
        weights, possible, needed = problem.choices(scenes, things)
        quick_bound = sum(map(best_sum, weights, counts), weight)
        rows = np.flatnonzero(possible & (quick_bound >= self._wanted[scenes]))
        if not len(rows):
            return
        assignment = assign(weights[:, rows], counts, needed[rows] if needed.any() else None)
        bound = weight[rows] + assignment.weight
        kept = bound >= self._wanted[scenes[rows]]
        rows, bound = rows[kept], bound[kept]
        scenes, things = scenes[rows], things[rows]
        if not len(rows):
            return
        if depth == problem.searched:
            self._record(scenes, things, bound, assignment.holders[kept])
            return
        gains = weights[0, rows] - assignment.prices[kept]
        bounds = gains + (bound - gains.max(-1))[:, None]
        longer = weight[rows, None] + problem.next_weights(scenes, things)
        for elimination in self._eliminations:
            bounds = np.minimum(bounds, longer + elimination.rest(scenes, things))
        self._branch(scenes, things, longer, bounds)

    def _branch(self, scenes: np.ndarray, things: np.ndarray, weight: np.ndarray, bounds: np.ndarray) -> None:
        """Try things for the next variable: each scene's most promising alone, then ever more at once."""
        parents, choices = np.nonzero(bounds >= self._wanted[scenes, None])
        scenes, bounds = scenes[parents], bounds[parents, choices]
        waiting, size = _best_first(scenes, bounds)
        while len(waiting) and self._visited <= self._most_visits:
            size = min(max(size, self._visited // 8), max(_MOST_CELLS // self._problem.shape[1], 1))
            now, waiting = waiting[:size], waiting[size:]
            parent, choice = parents[now], choices[now]
            self._extend(scenes[now], np.column_stack([things[parent], choice]), weight[parent, choice])
            waiting = waiting[bounds[waiting] >= self._wanted[scenes[waiting]]]
            size *= 2

    def _record(
        self, scenes: np.ndarray, things: np.ndarray, weight: np.ndarray, holders: np.ndarray
    ) -> None:
        rows, leaders = _best_first(scenes, weight)
        rows, depth = rows[:leaders], things.shape[1]
        scenes, weight, holders = scenes[rows], weight[rows], holders[rows]
        self.best[scenes] = weight
        self.holders[scenes] = np.where(holders == NOBODY, NOBODY, holders + depth)
        self.holders[scenes[:, None], things[rows]] = np.arange(depth)
        # Only a binding whose score rounds to more is better.
        better = _least_weight(_rounded(np.exp(weight)) + 1 / SCORE_SCALE)
        self._wanted[scenes] = np.maximum(better, weight + _NOISE * (1 - weight))
        if self._limit < len(self.best):
            last = np.exp(np.sort(self.best)[-self._limit])
            self._wanted = np.maximum(self._wanted, _least_weight(last - 1 / SCORE_SCALE))


def _best_first(scenes: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows in order (each scene's best, then each one's second best), and the number of scenes."""
    rows = np.lexsort((-bounds, scenes))
    ranks = np.arange(len(rows)) - np.searchsorted(scenes[rows], scenes[rows])
    return rows[np.argsort(ranks, kind="stable")], int(np.count_nonzero(ranks == 0))


def _rounded(scores: np.ndarray) -> np.ndarray:
    return np.floor(scores * SCORE_SCALE + 0.5) / SCORE_SCALE


def _least_weight(score: float | np.ndarray) -> np.ndarray:
    """Of a binding whose score rounds to this or more."""
    least = score - 0.5 / SCORE_SCALE
    weight = np.log(np.maximum(least, 1e-300))
    return np.where(least > 0, weight - _NOISE * (1 - weight), _ANY_WEIGHT)
