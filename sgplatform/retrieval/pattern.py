"""A pattern with its words resolved: what `find` looks for."""

from dataclasses import dataclass
from typing import NamedTuple

from sgplatform.errors import InputError

Names = tuple[str, ...] | None
"""The stored names that a word stands for, or None for `*`."""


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


class Relation(NamedTuple):
    subject: Variable
    predicates: Names
    object: Variable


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


@dataclass(frozen=True)
class Pattern:
    clauses: tuple[Conjunction, ...]
    exclusions: tuple[Conjunction, ...] = ()
    """The `not` clauses."""

    @property
    def required(self) -> Conjunction:
        return Conjunction.of(list(self.clauses))
