"""A pattern with its words resolved: what `find` looks for."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from sgplatform.errors import InputError
from sgplatform.retrieval.positions import position_in

Names = tuple[str, ...] | None
"""The stored names that a word stands for, or None for `*`."""
SCORE_DIGITS = 12
"""Scores are rounded, so that the order of multiplication cannot break a tie."""
SCORE_SCALE = 10.0**SCORE_DIGITS


class PatternError(InputError):
    """A pattern that cannot be searched for. The message points at the place."""

    def __init__(self, problem: str, text: str, start: int, end: int) -> None:
        shown = "".join(letter if letter.isprintable() else " " for letter in text)
        super().__init__(f"{problem}\n  {shown}\n  {' ' * start}{'^' * max(end - start, 1)}")
        self.start, self.end = start, end


@dataclass(frozen=True)
class Variable:
    """One name in the pattern. Different variables bind different things."""

    name: str
    labels: Names
    count: int = 1
    exactly: bool = False

    @property
    def counted(self) -> bool:
        return self.count > 1 or self.exactly

    def overlaps(self, other: "Variable") -> bool:
        """Whether one thing could stand for either."""
        return not (self.labels and other.labels) or not set(self.labels).isdisjoint(other.labels)


class Relation(NamedTuple):
    subject: Variable
    predicates: Names
    object: Variable

    @property
    def position(self) -> str | None:
        """Such as `@left`, if the boxes decide it and no stored relation does."""
        return position_in(self.predicates)


class Attribute(NamedTuple):
    owner: Variable
    names: tuple[str, ...]


@dataclass(frozen=True)
class Conjunction:
    """Things and the facts that must all hold among them."""

    variables: tuple[Variable, ...] = ()
    relations: tuple[Relation, ...] = ()
    attributes: tuple[Attribute, ...] = ()

    @staticmethod
    def of(parts: "list[Conjunction]") -> "Conjunction":
        """All the parts at once. A fact that is stated twice counts once."""
        return Conjunction(
            tuple(dict.fromkeys(variable for part in parts for variable in part.variables)),
            tuple(dict.fromkeys(relation for part in parts for relation in part.relations)),
            tuple(dict.fromkeys(attribute for part in parts for attribute in part.attributes)),
        )

    def renamed(self, changes: Mapping[Variable, Variable]) -> "Conjunction":
        new = {variable: changes.get(variable, variable) for variable in self.variables}
        return Conjunction(
            tuple(new.values()),
            tuple(Relation(new[subject], names, new[target]) for subject, names, target in self.relations),
            tuple(Attribute(new[owner], names) for owner, names in self.attributes),
        )

    @property
    def stored_relations(self) -> list[Relation]:
        return [fact for fact in self.relations if not fact.position]

    def is_bare(self, variable: Variable) -> bool:
        """Whether no stored relation or attribute speaks of it."""
        return not any(variable in fact for fact in (*self.stored_relations, *self.attributes))


@dataclass(frozen=True)
class Pattern:
    clauses: tuple[Conjunction, ...]
    exclusions: tuple[Conjunction, ...] = ()
    """The `not` clauses."""

    @cached_property
    def required(self) -> Conjunction:
        return Conjunction.of(list(self.clauses))

    def locals_of(self, exclusion: Conjunction) -> list[Variable]:
        return [variable for variable in exclusion.variables if variable not in self.required.variables]

    def interchangeable(self, one: Variable, other: Variable) -> bool:
        """Whether the two can swap names, and leave the facts as they are. Their counts may differ."""
        return one.labels == other.labels and self._facts({one: other, other: one}) == self._facts({})

    def _facts(self, renamed: dict[Variable, Variable]) -> list[set[Hashable]]:
        def facts(part: Conjunction) -> frozenset[Hashable]:
            nameless = {one: replace(one, name=str(n)) for n, one in enumerate(self.locals_of(part))}
            part = part.renamed(renamed | nameless)
            return frozenset((*part.variables, *part.relations, *part.attributes))

        return [set(facts(self.required)), set(map(facts, self.exclusions))]
