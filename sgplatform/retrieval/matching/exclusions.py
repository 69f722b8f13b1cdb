"""`not` clauses with a name of their own. What they find, the *witnesses*, must be bound to single variables.

So unlike any other fact, they can come to hold as more is bound.
"""

from collections.abc import Mapping

import numpy as np

from sgplatform.retrieval.matching.bindings import Bindings, can_take
from sgplatform.retrieval.matching.tables import NEVER, Tables, bits_of, partners_among
from sgplatform.retrieval.pattern import Conjunction, Pattern, Variable


class Exclusion:
    witnesses: np.ndarray
    """By scene and thing, whether it matters to the clause that the thing is bound."""

    def must_search(self, fitting: Mapping[Variable, np.ndarray]) -> set[Variable]:
        """Of the single variables, given with the things that fit them, those that decide the clause."""
        return {variable for variable, things in fitting.items() if (things & self.witnesses).any()}

    def narrow(self, bindings: Bindings) -> None:
        """Rule out what must break the clause. With the deciding variables bound, that is all that does."""
        raise NotImplementedError


def exclusion_of(clause: Conjunction, pattern: Pattern, tables: Tables) -> Exclusion:
    local, *others = sorted(clause.variables, key=pattern.required.variables.__contains__)
    if not others:
        return _NoObject(tables.fitting(local, clause), local)
    (other,) = others
    related = tables.fitting_pairs(other, local, clause)
    return _NoPartner(related, other) if other in pattern.required.variables else _NoPair(related)


class _NoObject(Exclusion):
    """`not dog`, `not 3+ dog` or `not 3 dog`."""

    def __init__(self, fitting: np.ndarray, variable: Variable) -> None:
        self.witnesses = fitting & (fitting.sum(-1, keepdims=True) >= variable.count)
        self._variable = variable

    def must_search(self, fitting: Mapping[Variable, np.ndarray]) -> set[Variable]:
        return super().must_search(fitting) if self._variable.counted else set()

    def narrow(self, bindings: Bindings) -> None:
        left = self.witnesses[bindings.scenes] & bindings.free
        if not self._variable.counted:
            bindings.needed |= left
            return
        # How many of the variables that could take a witness may take something else.
        spare = bindings.takers(left) - (left.sum(-1) - self._variable.count + 1)
        undecided = np.zeros(len(left), bool)
        for own in bindings.singles():
            has_choice = can_take(own, left) & can_take(own, ~left)
            undecided[has_choice] = True
            if not self._variable.exactly:
                own[(has_choice & (spare == 0))[:, None] & ~left] = NEVER
        bindings.possible &= np.where(self._variable.exactly, undecided | (spare != -1), spare >= 0)


class _NoPartner(Exclusion):
    """`not person wear hat`, where the pattern binds the person."""

    def __init__(self, related: np.ndarray, owner: Variable) -> None:
        self.witnesses, self._owner = np.asarray(related.any(1)), owner
        self._related, self._bits = related, bits_of(related)

    def must_search(self, fitting: Mapping[Variable, np.ndarray]) -> set[Variable]:
        takers = super().must_search(fitting) - {self._owner}
        return {self._owner} if takers and not self._owner.counted else takers

    def narrow(self, bindings: Bindings) -> None:
        scenes, owner = bindings.scenes, self._owner
        if owner in bindings.things:
            bindings.needed |= self._related[scenes, bindings.things[owner]] & bindings.free
            return
        partners = partners_among(self._bits[scenes], bindings.free)
        takers = bindings.takers(self.witnesses[scenes], but=owner)
        bindings.weights[owner][partners > takers[:, None]] = NEVER
        bindings.doubtful[owner] = bindings.doubtful.get(owner, False) | (partners > 0)


class _NoPair(Exclusion):
    """`not dog on sofa`: the bound things must be a vertex cover of these relations."""

    def __init__(self, related: np.ndarray) -> None:
        related = related | related.swapaxes(1, 2)
        self.witnesses, self._bits = related.any(1), bits_of(related)

    def narrow(self, bindings: Bindings) -> None:
        partners = partners_among(self._bits[bindings.scenes], bindings.free) * bindings.free
        takers = bindings.takers(partners > 0)[:, None]
        bindings.needed |= partners > takers
        most_covered = (-np.sort(-partners) * (np.arange(partners.shape[1]) < takers)).sum(-1)
        bindings.possible &= 2 * most_covered >= partners.sum(-1)
