"""Looser patterns, whose matches follow the exact ones: near synonyms first, then parts of the pattern."""

import heapq
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import TYPE_CHECKING, Any

from sgplatform.retrieval.parser import parse, warn_of_absent
from sgplatform.retrieval.pattern import Conjunction, Pattern, PatternError
from sgplatform.retrieval.ranking import ranked_rows
from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.stored_names import Role, StoredNames
from sgplatform.text.neighbours import ranked_by_meaning
from sgplatform.text.synonyms import LAST_RESORT_COSINE, SYNONYM_COSINE, person_synonyms

if TYPE_CHECKING:
    from sgplatform.retrieval.search import Quality

Tier = tuple["Quality", list[Pattern]]

MOST_SYNONYMS = 3
LEAST_SPELLING_SIMILARITY = 0.8
MOST_PARTS = 30
"""Partial matches end before a tier that would take more searches than this."""


def relaxations(text: str, vocabulary: StoredNames) -> list[Tier]:
    @cache
    def widen(role: Role, phrase: str, names: tuple[str, ...]) -> tuple[str, ...]:
        found = {
            *names,
            *vocabulary.inflections(role, phrase),
            *(person_synonyms(phrase) & vocabulary.names[role]),
        }
        found = found or set(vocabulary.nearest(role, phrase, 1, LEAST_SPELLING_SIMILARITY))
        if found and role == "attribute":  # the neighbours of "red" are other colours, which nobody means
            return tuple(sorted(found))
        near = ranked_by_meaning(phrase, sorted(vocabulary.names[role] - found))
        found.update(name for cosine, name in near[:MOST_SYNONYMS] if cosine >= SYNONYM_COSINE)
        return tuple(sorted(found or (name for cosine, name in near[:1] if cosine >= LAST_RESORT_COSINE)))

    tiers: list[Tier] = []
    with suppress(PatternError):  # an unknown word has no exact matches, but may have synonyms
        tiers.append(("exact", [parse(text, vocabulary, on_absent=lambda *_: None)]))
    try:
        widest = parse(text, vocabulary, widen, warn_of_absent)
    except PatternError:
        if not tiers:
            raise
        widest = tiers[0][1][0]  # two counted classes share a synonym
    return [*tiers, ("synonym", [widest]), *(("partial", parts) for parts in _parts(widest))]


def _parts(pattern: Pattern) -> Iterator[list[Pattern]]:
    """The pattern less one fact, then less two, and so on. A `not` clause is never given up."""
    whole = pattern.required
    related = {variable for fact in (*whole.relations, *whole.attributes) for variable in fact}
    facts = [
        *(Conjunction((fact.subject, fact.object), relations=(fact,)) for fact in whole.relations),
        *(Conjunction((fact.owner,), attributes=(fact,)) for fact in whole.attributes),
        *(Conjunction((variable,)) for variable in whole.variables if variable not in related),
    ]
    for size in range(len(facts) - 1, 0, -1):
        if len(chosen := list(combinations(facts, size))) > MOST_PARTS:
            return
        yield [replace(pattern, clauses=part) for part in chosen]
    if whole.relations or whole.attributes:
        yield [replace(pattern, clauses=(Conjunction(whole.variables),))]


def fuzzy_rows(
    tiers: list[Tier], scope: Scope, reader: Reader, limit: int | None, min_score: float
) -> Iterator[tuple[dict[str, Any], Pattern, "Quality"]]:
    """Each image once, in the first tier that it matches."""

    def rows_of(pattern: Pattern) -> Iterator[tuple[dict[str, Any], Pattern]]:
        return ((row, pattern) for row in ranked_rows(pattern, scope, reader, limit, min_score))

    given: set[str] = set()
    for quality, patterns in tiers:
        merged = heapq.merge(*map(rows_of, patterns), key=lambda one: (-one[0]["score"], one[0]["image"]))
        for row, pattern in merged:
            if row["image"] not in given:
                given.add(row["image"])
                yield row, pattern, quality
                if len(given) == limit:
                    return
