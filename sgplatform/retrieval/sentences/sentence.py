"""A parsed sentence: things, and clauses that lead from a thing to another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Count(NamedTuple):
    least: int
    most: int | None = None

    def __str__(self) -> str:
        if self.most is None:
            return f"{self.least} or more"
        return f"exactly {self.least}" if self.least == self.most else f"{self.least} to {self.most}"


@dataclass(eq=False)
class Thing:
    words: list[str]
    """Adjectives and nouns, the head last. Empty for "something"."""
    count: Count | None = None
    plural: bool = False
    negated: bool = False
    clauses: list[Clause] = field(default_factory=list)
    alternatives: list[Thing] = field(default_factory=list)
    """What follows "or". They share this thing's clauses."""

    @property
    def name(self) -> str:
        return " ".join(self.words) or "something"

    @property
    def phrase(self) -> str:
        """With its article."""
        if self.plural or not self.words:
            return self.name
        return f"{'an' if self.name[0] in 'aeiou' else 'a'} {self.name}"

    @property
    def text(self) -> str:
        """What a box is compared with, which is nothing for "something"."""
        return self.phrase if self.words else ""

    @property
    def insists(self) -> bool:
        """That one and the same does several things."""
        affirmed = [clause for clause in self.clauses if not clause.negated]
        return len(affirmed) > 1 and any(one.insists for one in affirmed) and not (self.plural or self.count)

    def things(self, *, negated: bool = True) -> Iterator[Thing]:
        """Itself and all that its clauses lead to; with or without the negated ones."""
        yield from (self, *self.alternatives)
        for clause in self.clauses:
            for one in (clause, *clause.alternatives) if negated or not clause.negated else ():
                if one.target:
                    yield from one.target.things(negated=negated)


@dataclass(eq=False)
class Clause:
    verb: str = ""
    """Or, after "is", an adjective."""
    preposition: str = ""
    target: Thing | None = None
    negated: bool = False
    passive: bool = False
    """The target does it to the thing that has this clause."""
    insists: bool = False
    """A verb after "who", or after "and": the sentence stresses that it is the same one who does this."""
    alternatives: list[Clause] = field(default_factory=list)

    @property
    def predicate(self) -> str:
        return f"{self.verb} {self.preposition}".strip()

    def phrase(self, owner: Thing) -> str:
        """For the text encoder, without any negation."""
        predicate = f"{self.predicate} by" if self.passive else self.predicate
        return f"{owner.phrase} {predicate} {self.target.phrase if self.target else ''}".strip()


@dataclass
class Sentence:
    text: str
    """What the whole picture is compared with: the words as typed, less the negated ones."""
    things: list[Thing]
    """Empty if it could not be parsed."""
