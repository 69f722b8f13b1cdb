"""What a pattern needs an image to hold, in the terms of the store's search keys."""

from collections import Counter
from collections.abc import Iterable, Sequence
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
PEERS = tuple(str(number + 1) for number in range(MOST_PEERS))


class Need:
    """Every match uses `times` rows that have one of these terms."""

    def __init__(self, wanted: Wanted, times: int, stored: Counts, scope: Scope) -> None:
        self.kind, labels = wanted[:2]
        self.times, self.counts = times, in_view(stored, scope)
        if self.kind == "object" and labels and len(labels) == 1:
            least = min(times, MOST_PEERS)
            self.counts = {one: count for one, count in self.counts.items() if int(one[0].object) >= least}
        self.in_context = self.kind != "predicate" and (self.kind, labels) != ("object", None)
        """Whether its tokens bound a factor of the score that no other need does."""
        self.tokens = frozenset(token(*names_of(term)) for term, _ in self.counts)
        self.all_rows: Counter[tuple[str, ...]] = Counter()
        """About how many rows have the names of each term, in view or not."""
        for (term, _), count in stored.items():
            self.all_rows[names_of(term)] += count * (int(term.object) if self.kind == "object" else 1)


def names_of(term: Term) -> tuple[str, ...]:
    return (term.subject,) if term.kind == "object" else tuple(filter(None, term[1:]))


def needs_of(required: Conjunction, scope: Scope, reader: Reader) -> list[Need]:
    """Any one of them leads to all images that match."""
    wanted: list[tuple[Wanted, int]] = []
    for subject, predicates, target in required.relations:
        if subject.labels or target.labels:
            wanted.append(
                (("triple", subject.labels, predicates, target.labels), max(subject.count, target.count))
            )
        if not (subject.labels and target.labels) and (predicates or not (subject.labels or target.labels)):
            wanted.append((("predicate", ("",), predicates, ("",)), 1))
    for owner, names in required.attributes:
        wanted.append((("attribute", owner.labels, names, ("",)), owner.count))
    for labels, things in _things_by_labels(required.variables).items():
        if labels or not wanted:
            wanted.append((("object", labels, ("",), PEERS), things))
    found = term_counts([one for one, _ in wanted], reader)
    return [Need(one, times, stored, scope) for (one, times), stored in zip(wanted, found, strict=True)]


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
