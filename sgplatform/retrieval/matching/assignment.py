"""Solves many small assignment problems at once, by the Hungarian method with shortest augmenting paths.

SciPy's solver takes one problem a call, gives no prices, and takes longer to import than a search may last.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sgplatform.retrieval.matching.tables import NEVER

NOBODY = -1


class Assignment(NamedTuple):
    weight: np.ndarray
    """By problem. NEVER where there is no solution."""
    holders: np.ndarray
    """By problem and thing, the variable that takes it, or NOBODY."""
    prices: np.ndarray
    """The dual solution. Every variable holds what is best for it, by weight less price."""


def assign(weights: np.ndarray, counts: Sequence[int], needed: np.ndarray | None = None) -> Assignment:
    """Give each variable its count of things, none twice and all the `needed` ones, at the greatest weight.

    `weights` are by variable, problem and thing, at most 0. No thing fits two variables of counts over 1.
    """
    offered = weights
    if needed is not None:
        worst = np.where(weights > NEVER, weights, 0).min(-1, initial=0)
        bonus = needed * (1 - np.array(counts) @ worst)[:, None]  # more than any other choice could gain
        offered = weights + bonus
    holders, prices = np.full(weights.shape[1:], NOBODY, np.int8), np.zeros(weights.shape[1:])
    for variable in sorted(range(len(counts)), key=lambda variable: counts[variable] == 1):
        if counts[variable] == 1:
            _add_single(variable, offered, holders, prices)
        else:
            _add_counted(variable, counts[variable], offered[variable], holders, prices)
    weight = np.zeros(len(holders))
    for variable, own in enumerate(weights):
        weight += np.where(holders == variable, own, 0).sum(-1)
    weight[(holders != NOBODY).sum(-1) < sum(counts)] = NEVER
    if needed is not None:
        weight[(needed & (holders == NOBODY)).any(-1)] = NEVER
        prices -= bonus
    return Assignment(weight, holders, prices)


def _add_counted(
    variable: int, count: int, weights: np.ndarray, holders: np.ndarray, prices: np.ndarray
) -> None:
    best = np.argsort(-weights, kind="stable")[:, :count]
    chosen = np.take_along_axis(weights, best, -1)
    rows = np.flatnonzero(chosen[:, -1] > NEVER)
    holders[rows[:, None], best[rows]] = variable
    prices[rows[:, None], best[rows]] = chosen[rows] - chosen[rows, -1:]


def _add_single(variable: int, weights: np.ndarray, holders: np.ndarray, prices: np.ndarray) -> None:
    gains, rows = weights[variable] - prices, np.arange(len(holders))
    free_gains = np.where(holders == NOBODY, gains, NEVER)
    thing = free_gains.argmax(-1)
    gain = free_gains[rows, thing]
    contested = gains.max(-1) > gain
    easy = ~contested & (gain > NEVER)
    holders[easy, thing[easy]] = variable
    if contested.any():
        _augment(variable, rows[contested], gains[contested], weights, holders, prices)


def _augment(
    variable: int,
    rows: np.ndarray,
    gains: np.ndarray,
    weights: np.ndarray,
    holders: np.ndarray,
    prices: np.ndarray,
) -> None:
    """Find the shortest augmenting path, by Dijkstra's algorithm.

    `gains` are those of the best chain so far that ends by taking each thing, and NEVER once it is settled.
    """
    holder_of, price_of = holders[rows], prices[rows]
    takers = np.full(gains.shape, variable, np.int8)
    given_up = np.zeros((len(rows), len(weights)), int)
    settled = np.full(gains.shape, NEVER)
    last, last_gain = np.zeros(len(rows), int), np.zeros(len(rows))
    active = np.arange(len(rows))
    while True:
        thing = gains.argmax(-1)
        gain, holder = gains[np.arange(len(active)), thing], holder_of[active, thing]
        last[active], last_gain[active] = thing, gain
        going = (holder != NOBODY) & (gain > NEVER)
        if not going.any():
            break
        active, gains, thing, gain, holder = (one[going] for one in (active, gains, thing, gain, holder))
        given_up[active, holder] = thing
        reached = np.where(holder_of[active] == holder[:, None], gain[:, None], settled[active])
        settled[active] = reached
        onward = weights[holder, rows[active]] - price_of[active]
        onward += (gain - onward[np.arange(len(active)), thing])[:, None]
        unsettled = reached == NEVER
        takers[active] = np.where(unsettled & (onward > gains), holder[:, None], takers[active])
        gains = np.where(unsettled, np.maximum(gains, onward), NEVER)
    active = np.flatnonzero(last_gain > NEVER)
    prices[rows[active]] += np.maximum(settled[active] - last_gain[active, None], 0)
    thing = last[active]
    while len(active):
        holders[rows[active], thing] = taker = takers[active, thing]
        going = taker != variable
        active, thing = active[going], given_up[active, taker][going]
