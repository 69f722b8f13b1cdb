"""Expands a counted variable into single ones, where that makes the search smaller."""

from dataclasses import replace
from itertools import permutations

from sgplatform.retrieval.pattern import Conjunction, Pattern, Variable


def members_of(variable: Variable) -> list[Variable]:
    return [replace(variable, name=f"{variable.name}\t{n}", count=1) for n in range(variable.count)]


def written_out(pattern: Pattern, variable: Variable) -> Pattern | None:
    """A pattern with the same matches and `members_of(variable)` in its place, if there is one."""
    if variable.exactly:
        return None
    members = members_of(variable)

    def for_each_member(parts: tuple[Conjunction, ...]) -> list[Conjunction]:
        return list(dict.fromkeys(part.renamed({variable: one}) for part in parts for one in members))

    exclusions = for_each_member(pattern.exclusions)
    # A name that only a `not` clause uses passes over single variables, and must not pass over members.
    for clause in pattern.exclusions:
        for local in filter(variable.overlaps, pattern.locals_of(clause)):
            is_partner = len(clause.variables) == 2 and pattern.locals_of(clause) == [local]
            if not is_partner or local.labels not in (None, variable.labels):
                return None
            exclusions += [
                clause.renamed({variable: one, local: other}) for one, other in permutations(members, 2)
            ]
    return Pattern(tuple(for_each_member(pattern.clauses)), tuple(dict.fromkeys(exclusions)))
