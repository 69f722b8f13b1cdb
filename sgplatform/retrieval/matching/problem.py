"""A pattern in several scenes, as weights of single variables and of linked pairs of them.

Variables go by their place in the order of the search. A partial binding gives things to the first few.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sgplatform.retrieval.matching.bindings import Bindings
from sgplatform.retrieval.matching.exclusions import exclusion_of
from sgplatform.retrieval.matching.ordering import order_of
from sgplatform.retrieval.matching.tables import (
    NEVER,
    Tables,
    best_sum,
    bits_of,
    holds,
    partners_among,
    weights_of,
)
from sgplatform.retrieval.pattern import Pattern, Variable

_SPARSE = 0.75
"""Where a greater share of the pairs is related, nearly every thing keeps a partner."""


class Choices(NamedTuple):
    """What is open to the unbound variables of some partial bindings."""

    weights: np.ndarray
    """By variable, binding and thing, with each relation between two unbound variables at its best."""
    possible: np.ndarray
    needed: np.ndarray


class Problem:
    def __init__(self, pattern: Pattern, tables: Tables) -> None:
        self.shape = tables.shape
        self._pattern, self._tables = pattern, tables
        self._plain_exclusions = [one for one in pattern.exclusions if not pattern.locals_of(one)]
        self._exclusions = [
            exclusion_of(one, pattern, tables) for one in pattern.exclusions if pattern.locals_of(one)
        ]
        self._own_scores = {variable: self._scores_of(variable) for variable in pattern.required.variables}
        fitting = {one: holds(scores) for one, scores in self._own_scores.items() if not one.counted}
        deciding = frozenset(variable for one in self._exclusions for variable in one.must_search(fitting))
        self.variables, self.searched, links, ascending = order_of(pattern, deciding)
        self.counts = [variable.count for variable in self.variables]
        self._link_scores = {
            (a, b): self._scores_between(self.variables[a], self.variables[b]) for a, b in links
        }
        for link in ascending:
            self._link_scores[link][:, np.tri(self.shape[1], dtype=bool)] = np.nan
        self.own = weights_of(
            np.array([self._own_scores[one] for one in self.variables]).reshape(-1, *self.shape)
        )
        self.links = {link: weights_of(scores) for link, scores in self._link_scores.items()}
        self._count_links = {
            (a, b): bits_of(weights > NEVER)
            for (a, b), weights in self.links.items()
            if self.variables[b].counted
        }
        self._at_best = self._weights_at_best()
        self._arcs: list[tuple[int, int, np.ndarray]] = []
        """Two single variables, and for each thing of the first its partners for the second, as bits."""

    def use_arc_consistency(self) -> None:
        """From now on, `choices` drops a thing that has no partner left. It pays only in a long search."""
        sparse = [
            (a, b, weights > NEVER)
            for (a, b), weights in sorted(self.links.items())
            if not self.variables[b].counted and np.mean(weights > NEVER) < _SPARSE
        ]
        self._arcs = [(b, a, bits_of(related.swapaxes(1, 2))) for a, b, related in sparse]
        self._arcs += [(a, b, bits_of(related)) for a, b, related in reversed(sparse)]

    def _scores_of(self, variable: Variable) -> np.ndarray:
        scores = self._tables.of_things(variable, self._pattern.required)
        for clause in self._plain_exclusions:
            if clause.variables == (variable,):
                scores[self._tables.fitting(variable, clause)] = np.nan
        return scores

    def _scores_between(self, first: Variable, second: Variable) -> np.ndarray:
        scores = self._tables.of_pairs(first, second, self._pattern.required)
        scores[~(holds(self._own_scores[first])[:, :, None] & holds(self._own_scores[second])[:, None])] = (
            np.nan
        )
        for clause in self._plain_exclusions:
            if set(clause.variables) == {first, second}:
                scores[self._tables.fitting_pairs(first, second, clause)] = np.nan
        return scores

    def _weights_at_best(self) -> list[np.ndarray]:
        """For each depth. An open link is split into a part for each end, whose sum is at least the link."""
        by_depth = [self.own[depth:].copy() for depth in range(self.searched + 1)]
        for (first, second), weights in self.links.items():
            of_second = weights.max(1)
            rest = weights - np.where(of_second > NEVER, of_second, 0)[:, None]
            of_first = best_sum(rest, self.counts[second])
            for depth in range(first + 1):
                by_depth[depth][first - depth] += of_first
                by_depth[depth][second - depth] += of_second
        return by_depth

    def least_weight(self) -> np.ndarray:
        """By scene, no binding weighs less."""
        parts = [*enumerate(self.own), *((second, weights) for (_, second), weights in self.links.items())]
        lows = [
            self.counts[place] * np.where(weights > NEVER, weights, 0).reshape(len(weights), -1).min(-1)
            for place, weights in parts
        ]
        return np.sum(lows, axis=0)

    def next_weights(self, scenes: np.ndarray, things: np.ndarray) -> np.ndarray:
        """By binding and thing, what binding the next variable adds."""
        depth = things.shape[1]
        weights = self.own[depth, scenes]
        for (first, second), table in self.links.items():
            if second == depth:
                weights += table[scenes, things[:, first]]
        return weights

    def choices(self, scenes: np.ndarray, things: np.ndarray) -> Choices:
        """Exact once the searched variables are bound."""
        depth = things.shape[1]
        weights = self._at_best[depth].take(scenes, axis=1)
        for (first, second), table in self.links.items():
            if first < depth <= second:
                weights[second - depth] += table[scenes, things[:, first]]
        weights[:, np.arange(len(scenes))[:, None], things] = NEVER
        for one, other, bits in self._arcs:
            if min(one, other) >= depth:
                partners = partners_among(bits[scenes], weights[other - depth] > NEVER)
                weights[one - depth][partners == 0] = NEVER
        bindings = Bindings(self.variables, scenes, things, weights)
        for exclusion in self._exclusions:
            exclusion.narrow(bindings)
        if bindings.needed.any():  # by a single variable: the members of a count hide nothing from `not`
            singles = len(bindings.singles())
            bindings.possible &= bindings.needed.sum(-1) <= singles
            weights[singles:, bindings.needed] = NEVER
        for place, variable in enumerate(self.variables):
            if variable.counted:
                self._narrow_by_count(place, bindings)
        return Choices(weights, bindings.possible, bindings.needed)

    def _narrow_by_count(self, place: int, bindings: Bindings) -> None:
        """Enough members must stay, and for an exact count the open variables must rule out all others."""
        variable = self.variables[place]
        members = bindings.weights[variable] > NEVER
        anchors = [a for a, b in self._count_links if b == place and self.variables[a] in bindings.weights]
        losses = np.full(len(members), len(bindings.singles()) - len(anchors))
        for anchor in anchors:
            own = bindings.weights[self.variables[anchor]]
            kept = partners_among(self._count_links[anchor, place][bindings.scenes], members)
            own[kept < variable.count] = NEVER
            if variable.exactly:
                losses += np.where(own > NEVER, members.sum(-1, keepdims=True) - kept, 0).max(-1)
        if variable.exactly:
            members &= ~bindings.doubtful.get(variable, np.False_)
            bindings.possible &= members.sum(-1) - losses <= variable.count
            if not anchors:
                bindings.needed |= members

    def scored(self, scenes: np.ndarray, holders: np.ndarray) -> tuple[np.ndarray, Sequence[np.ndarray]]:
        """The scores of whole bindings, and each variable's things, the best first."""
        rows = scenes[:, None]
        things = [
            np.nonzero(holders == place)[1].reshape(-1, count) for place, count in enumerate(self.counts)
        ]
        shares = [self._own_scores[one][rows, some] for one, some in zip(self.variables, things, strict=True)]
        for (first, second), table in self._link_scores.items():
            shares[second] *= table[rows, things[first], things[second]]
        scores = np.ones(len(scenes))
        for place, share in enumerate(shares):
            scores *= share.prod(-1)
            if self.counts[place] > 1:
                things[place] = np.take_along_axis(things[place], np.argsort(-share, kind="stable"), -1)
        return scores, things
