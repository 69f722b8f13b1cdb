"""`find`: the scenes that match a pattern, best first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sgplatform.errors import InputError
from sgplatform.retrieval.clauses import spans, split_clauses
from sgplatform.retrieval.compiler import compile_search
from sgplatform.retrieval.parser import parse, warn_of_absent
from sgplatform.retrieval.pattern import Pattern, PatternError
from sgplatform.retrieval.ranking import ranked_rows
from sgplatform.retrieval.reader import DEFAULT_TIMEOUT, Reader
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.stored_names import Role, StoredNames
from sgplatform.store.schema import node_key
from sgplatform.text.word_forms import base_forms

if TYPE_CHECKING:
    from sgplatform.store import Store

NODE_LABELS: dict[Role, str] = {"object": "Category", "predicate": "Predicate", "attribute": "Attribute"}


@dataclass(frozen=True)
class MatchedObject:
    variable: str
    """What the pattern calls it, such as `person#2` or `*`; or the words of a sentence that it answers."""
    id: str
    label: str
    score: float
    box: tuple[float, float, float, float]
    source: str


@dataclass(frozen=True)
class Match:
    image: str
    name: str
    score: float
    objects: tuple[MatchedObject, ...]

    def caption_of(self, one: MatchedObject) -> str:
        return one.label


@dataclass(frozen=True)
class SentenceMatch(Match):
    fits: bool = True
    """False for a scene that is only among the nearest: something that was asked for seems to be missing."""

    def caption_of(self, one: MatchedObject) -> str:
        """The words that it answers, and its label unless they include that."""
        is_named = one.label in one.variable or one.label in base_forms(one.variable)
        return one.variable if is_named else f"{one.variable} ({one.label})"


def find(
    store: "Store",
    pattern: str,
    *,
    dataset: str | None = None,
    split: str | None = None,
    source: str | None = None,
    min_score: float = 0.0,
    limit: int | None = 20,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Iterator[Match]:
    """Stream the matching scenes by score, then by image id. docs/patterns.md describes the patterns.

    `source` is `human`, `predicted` or a model version. A bad pattern raises at once.
    """
    check_limits(limit, min_score)
    reader, scope = Reader(store, timeout), Scope.of(dataset, split, source)
    scope.check_source(reader)
    parsed = _parse(pattern, reader)
    return (_match(row, parsed) for row in ranked_rows(parsed, scope, reader, limit, min_score))


def explain(
    store: "Store",
    pattern: str,
    *,
    dataset: str | None = None,
    split: str | None = None,
    source: str | None = None,
    min_score: float = 0.0,
    limit: int | None = 20,
) -> str:
    """One Cypher statement, with no parameters left to set, that gives the rows of `find`."""
    check_limits(limit, min_score)
    parsed = _parse(pattern, Reader(store, DEFAULT_TIMEOUT))
    return compile_search(parsed, Scope.of(dataset, split, source), limit, min_score)


def check_limits(limit: int | None, min_score: float = 0.0) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be 1 or more, not {limit}")
    if not 0 <= min_score <= 1:
        raise InputError(f"the minimum score must lie between 0 and 1, not {min_score}")


def _parse(text: str, reader: Reader) -> Pattern:
    """Stored spellings win over inflections, so most patterns need only their own words looked up."""
    phrases = {
        phrase
        for tokens in split_clauses(text)
        for first in range(len(tokens))
        for _, phrase in spans(tokens, first)
    }
    keys = [node_key(label, phrase) for label in NODE_LABELS.values() for phrase in phrases]
    stored = set(
        reader.value("UNWIND $keys AS key MATCH (n:Sgp {key: key}) RETURN collect(key)", {"keys": keys})
    )
    own_words = {
        role: [phrase for phrase in phrases if node_key(label, phrase) in stored]
        for role, label in NODE_LABELS.items()
    }
    try:
        return parse(text, StoredNames(own_words))
    except PatternError:
        pass
    return parse(text, stored_vocabulary(reader), on_absent=warn_of_absent)


def stored_vocabulary(reader: Reader) -> StoredNames:
    return StoredNames(
        {
            role: reader.value(f"MATCH (n:{label}:Sgp) RETURN collect(n.name)")
            for role, label in NODE_LABELS.items()
        }
    )


def _match(row: dict[str, Any], pattern: Pattern) -> Match:
    objects = tuple(
        MatchedObject(
            variable.name.partition("@")[0] if variable.labels is None else variable.name,
            one.id,
            one.label,
            one.score,
            tuple(one.box),
            one.source,
        )
        for variable, things in zip(pattern.required.variables, row["things"], strict=True)
        for one in things
    )
    return Match(row["image"], row["name"], row["score"], objects)
