"""Lagrangian relaxation of the all-different constraint, which tightens the bound of `elimination`.

They show a pigeonhole that no assignment does, such as four pairs that each need one of three hubs.
"""

from collections.abc import Iterator

import numpy as np

from sgplatform.retrieval.matching.elimination import Elimination
from sgplatform.retrieval.matching.problem import Problem
from sgplatform.retrieval.matching.tables import NEVER

_MOST_HUBS = 7
_MOST_STEPS = 4


def good_prices(problem: Problem, targets: np.ndarray) -> np.ndarray:
    """By scene and thing. A scene's bound need not fall far below its target."""
    degrees = np.zeros(problem.shape)
    for scores in map(np.exp, problem.links.values()):
        degrees += scores.sum(1) + scores.sum(2)
    ranks = np.argsort(np.argsort(-degrees))
    worth = problem.own.max(0)
    worth = np.maximum(worth, np.where(worth > NEVER, worth, 0).min(-1, keepdims=True))
    last_needed = np.sort(worth)[:, -sum(problem.counts), None]
    best, lowest = np.zeros(problem.shape), np.full(len(targets), np.inf)
    for count in range(1, _MOST_HUBS + 1):
        hubs = ranks < count
        # A price takes away a thing's lead over the last that a binding needs, or over the other hubs.
        level = np.minimum(last_needed, np.where(hubs, worth, 0).min(-1, keepdims=True))
        leads = np.maximum(worth - np.where(hubs, level, last_needed), 0)
        for trial in _line_search(problem, leads, hubs, targets):
            lower = trial.bound() < lowest
            best[lower], lowest[lower] = trial.prices[lower], trial.bound()[lower]
    return best


def _line_search(
    problem: Problem, prices: np.ndarray, hubs: np.ndarray, targets: np.ndarray
) -> Iterator[Elimination]:
    """The bound is convex and piecewise linear in a surcharge on the hubs: tangents lead to its minimum."""

    def tangent(trial: Elimination, surcharge: np.ndarray) -> np.ndarray:
        slope, bound = ((1 - trial.uses()) * hubs).sum(-1), trial.bound()
        return np.array([slope, np.where(bound > NEVER, bound, targets) - slope * surcharge])

    yield (trial := Elimination(problem, prices))
    surcharge = 4 * np.maximum(trial.bound() - targets, 0)
    falling = rising = tangent(trial, np.zeros(len(hubs)))
    going = (falling[0] < 0) & (surcharge > 0)
    for _ in range(_MOST_STEPS):
        if not going.any():
            return
        yield (trial := Elimination(problem, prices + hubs * (surcharge * going)[:, None]))
        new = tangent(trial, surcharge)
        falling, rising = np.where(new[0] < 0, new, falling), np.where(new[0] < 0, rising, new)
        going &= rising[0] >= 0
        surcharge = np.maximum((falling[1] - rising[1]) / np.where(going, rising[0] - falling[0], 1), 0)
