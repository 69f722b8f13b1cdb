"""Which variables the search tries thing by thing, and in which order. An assignment binds the others."""

from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from sgplatform.retrieval.pattern import Pattern, Variable


class Order(NamedTuple):
    variables: tuple[Variable, ...]
    """The searched ones, then the other single ones, then the counted ones."""
    searched: int
    links: tuple[tuple[int, int], ...]
    """The places of two variables that constrain each other, the earlier first."""
    ascending: frozenset[tuple[int, int]]
    """Links between interchangeable variables, which need only be tried in one order."""


@lru_cache(maxsize=256)
def order_of(pattern: Pattern, must_search: frozenset[Variable]) -> Order:
    """Searches a smallest vertex cover of the links, so that no link is left among the rest."""
    variables = pattern.required.variables
    pairs = {
        frozenset((fact.subject, fact.object))
        for part in (pattern.required, *pattern.exclusions)
        for fact in part.relations
        if fact.subject != fact.object and not pattern.locals_of(part)
    }
    near = {one: {other for other in variables if {one, other} in pairs} for one in variables}
    singles = [variable for variable in variables if not variable.counted]
    cover = next(
        set(some)
        for size in range(len(singles) + 1)
        for some in combinations(sorted(singles, key=lambda one: -len(near[one])), size)
        if must_search.issubset(some) and not any(pair.isdisjoint(some) for pair in pairs)
    )
    ordered: list[Variable] = []

    def constraints(one: Variable) -> tuple[int, ...]:
        shared = sum(len(near[one] & near[other]) for other in ordered)
        triangles = sum(len(near[one] & near[other]) for other in near[one])
        # An exact count rules out little until its partners are bound.
        exact = any(other.exactly for other in near[one])
        return exact, len(near[one].intersection(ordered)), shared, triangles, len(near[one])

    while waiting := [one for one in singles if one in cover and one not in ordered]:
        ordered.append(max(waiting, key=constraints))
    ascending = set()
    for later, variable in enumerate(ordered):
        twins = [earlier for earlier in range(later) if pattern.interchangeable(ordered[earlier], variable)]
        ascending |= {(earlier, later) for earlier in twins[-1:]}
    ordered += sorted((one for one in variables if one not in cover), key=lambda one: one.counted)
    links = {(a, b) for a, b in combinations(range(len(ordered)), 2) if ordered[b] in near[ordered[a]]}
    return Order(tuple(ordered), len(cover), tuple(sorted(links | ascending)), frozenset(ascending))
