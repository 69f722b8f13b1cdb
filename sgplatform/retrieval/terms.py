"""What a pattern needs an image to hold, in the terms of the store's search keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

from sgplatform.names import HUMAN
from sgplatform.retrieval.pattern import Conjunction, Names, Variable
from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.scope import Scope
from sgplatform.store.schema import node_key
from sgplatform.store.search_keys import BLOCKS, MOST_PEERS, TERM_LABEL, Term, token

Counts = dict[tuple[Term, str], int]
"""Stored rows, by term and block."""
Wanted = tuple[str, Names, Names, Names]
"""A kind of term, and the subjects, predicates and objects that will do."""


@dataclass(frozen=True)
class Need:
    """Every match uses `times` rows with these terms."""

    counts: Counts
    times: int = 1
    in_context: bool = True
    """Whether its tokens bound a factor of the score that no other need does."""
    tokens: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        names = {
            (term.subject,) if term.kind == "object" else filter(None, term[1:]) for term, _ in self.counts
        }
        object.__setattr__(self, "tokens", frozenset(token(*parts) for parts in names))


def needs_of(required: Conjunction, scope: Scope, reader: Reader) -> list[Need]:
    """Any one of them leads to all images that match."""
    wanted: list[tuple[Wanted, int, bool]] = []
    for subject, predicates, target in required.relations:
        if subject.labels or target.labels:
            times = max(subject.count, target.count)
            wanted.append((("triple", subject.labels, predicates, target.labels), times, True))
        if not (subject.labels and target.labels) and (predicates or not (subject.labels or target.labels)):
            wanted.append((("predicate", ("",), predicates, ("",)), 1, False))
    for owner, names in required.attributes:
        wanted.append((("attribute", owner.labels, names, ("",)), owner.count, True))
    for labels, things in _things_by_labels(required.variables).items():
        least = min(things, MOST_PEERS) if labels and len(labels) == 1 else 1
        peers = tuple(map(str, range(least, MOST_PEERS + 1)))
        if labels or not wanted:
            wanted.append((("object", labels, ("",), peers), things, labels is not None))
    found = term_counts([one for one, _, _ in wanted], reader)
    return [Need(in_view(counts, scope), *rest) for counts, (_, *rest) in zip(found, wanted, strict=True)]  # type: ignore[arg-type]


def _things_by_labels(variables: Iterable[Variable]) -> dict[Names, int]:
    things: dict[Names, int] = {}
    for variable in sorted(variables, key=lambda variable: variable.labels is None):
        things[variable.labels] = things.get(variable.labels, 0) + variable.count
    return things


def in_view(counts: Counts, scope: Scope) -> Counts:
    return {
        (term, block): count
        for (term, block), count in counts.items()
        if (scope.sees_human if block == HUMAN else scope.sees_predicted)
    }


def term_counts(wanted: Sequence[Wanted], reader: Reader) -> list[Counts]:
    """The stored terms that fit each wish."""
    keys = [
        [node_key(TERM_LABEL, kind, *parts) for parts in product(*names, BLOCKS)] if all(names) else None  # type: ignore[arg-type]
        for kind, *names in wanted
    ]
    every_key = sorted({key for some in keys for key in some or ()})
    lookup = "UNWIND $keys AS key MATCH (t:Sgp {key: key}) RETURN collect(key + '\t' + toString(t.count))"
    stored = (
        {row.rpartition("\t")[0]: row for row in reader.value(lookup, {"keys": every_key})}
        if every_key
        else {}
    )
    found = [
        [stored[key] for key in some if key in stored] if some else _with_wildcards(one, reader)
        for one, some in zip(wanted, keys, strict=True)
    ]
    return [
        {(Term(*parts), block): int(count) for _, *parts, block, count in (row.split("\t") for row in rows)}
        for rows in found
    ]


def _with_wildcards(wanted: Wanted, reader: Reader) -> list[str]:
    kind, subjects, predicates, objects = wanted
    known = {
        name: list(names)
        for name, names in (("object", objects), ("subject", subjects), ("predicate", predicates))
        if names
    }
    # The first condition picks the index: a name narrows more than the blank that all terms of a kind share.
    first, *others = sorted(
        known, key=lambda name: known[name] == [""] or (kind, name) == ("object", "object")
    )
    conditions = "".join(f" AND t.{name} IN ${name}" for name in others)
    return reader.value(
        f"MATCH (t:{TERM_LABEL}) WHERE t.{first} IN ${first} WITH t WHERE t.kind = $kind{conditions} "
        "RETURN collect(t.key + '\t' + toString(t.count))",
        {**known, "kind": kind},
    )
