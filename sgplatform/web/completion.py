"""Continues what a user has typed with the store's names."""

import re
from dataclasses import dataclass

from sgplatform.retrieval.search import NODE_LABELS
from sgplatform.retrieval.stored_names import ROLES, Role
from sgplatform.store import Store
from sgplatform.store.schema import node_key

_MOST = 10
_LONGEST_NAME = 4
"""In words."""


@dataclass(frozen=True)
class Completion:
    name: str
    role: Role
    count: int
    text: str
    """The whole text, with this name at its end."""


def stored_names(store: Store, role: Role, start: str, limit: int) -> list[tuple[str, int]]:
    """The names that begin so, with their uses, commonest first."""
    rows = store.cypher(
        f"""MATCH (n:{NODE_LABELS[role]}:Sgp) WHERE n.name STARTS WITH $start
        RETURN n.name AS name, n.count AS uses ORDER BY uses DESC, name LIMIT $limit""",
        {"start": start, "limit": limit},
    )
    return [(row["name"], row["uses"]) for row in rows]


def complete_name(store: Store, text: str, role: Role) -> list[Completion]:
    found = stored_names(store, role, text.casefold().lstrip(), _MOST)
    return [Completion(name, role, count, name) for name, count in found]


def complete_pattern(store: Store, text: str) -> list[Completion]:
    """A name may have begun at any of the clause's last words. The longer its typed part, the better."""
    clause = text.rfind(",") + 1
    places = [clause + word.start() for word in re.finditer(r"(?<!\S)(?=\S|$)", text[clause:])]
    found: dict[str, Completion] = {}
    for place in places[-_LONGEST_NAME:]:
        start, expected = text[place:].casefold(), _expected_role(store, text[clause:place])
        roles = [expected, *(role for role in ROLES if start and role != expected)]
        for role in filter(None, roles):
            for name, count in stored_names(store, role, start, _MOST):
                whole = f"{text[:place]}{name} "
                found.setdefault(whole, Completion(name, role, count, whole))
    return [one for one in found.values() if one.text.strip() != text.strip()][:_MOST]


def _expected_role(store: Store, before: str) -> Role | None:
    """A predicate follows a clause's first object, and nothing follows its second."""
    words = [word.partition("#")[0] for word in before.casefold().split()]
    phrases = {
        (first, end): " ".join(words[first:end])
        for end in range(len(words) + 1)
        for first in range(max(end - _LONGEST_NAME, 0), end)
    }
    keys = [node_key(label, phrase) for label in ("Category", "Predicate") for phrase in phrases.values()]
    rows = store.cypher("UNWIND $keys AS key MATCH (n:Sgp {key: key}) RETURN key", {"keys": keys})
    stored = {row["key"] for row in rows}

    def spans(label: str) -> list[tuple[int, int]]:
        return [span for span, name in phrases.items() if name == "*" or node_key(label, name) in stored]

    first_ends = {end for _, end in spans("Category")}
    predicate_ends = [end for first, end in spans("Predicate") if first in first_ends]
    if predicate_ends:
        return None if len(words) in first_ends and len(words) > min(predicate_ends) else "object"
    return "predicate" if len(words) in first_ends else "object"
