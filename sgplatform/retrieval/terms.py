"""The index terms that an image must hold to match a pattern, and how many rows each has."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product

from sgplatform.names import HUMAN
from sgplatform.retrieval.pattern import Conjunction, Names, Variable
from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.scope import Scope
from sgplatform.store.schema import node_key
from sgplatform.store.search_index.keys import (
    BLOCKS,
    INSTANCE_COUNTS,
    MOST_INSTANCES,
    TERM_LABEL,
    Term,
    term_name,
    token,
)

Counts = dict[tuple[Term, str], int]
"""Stored rows, by term and block."""
TermFilter = tuple[str, Names, Names, Names]
"""A kind of term, and the subjects, predicates and objects that will do."""


class Requirement:
    """Every match uses `times` rows that have one of these terms."""

    def __init__(self, wanted: TermFilter, times: int, stored: Counts, scope: Scope) -> None:
        self.kind, labels = wanted[:2]
        self.times, self.counts = times, in_view(stored, scope)
        if self.kind == "object" and labels and len(labels) == 1:
            least = min(times, MOST_INSTANCES)
            self.counts = {one: count for one, count in self.counts.items() if int(one[0].object) >= least}
        self.in_signature = self.kind != "predicate" and (self.kind, labels) != ("object", None)
        """Whether its tokens bound a factor of the score that no other requirement does."""
        self.tokens = frozenset(token(*term.labels) for term, _ in self.counts)
        self.all_rows: Counter[tuple[str, ...]] = Counter()
        """About how many rows have the names of each term, in view or not."""
        for (term, _), count in stored.items():
            self.all_rows[term.labels] += count * (int(term.object) if self.kind == "object" else 1)


def requirements_of(required: Conjunction, scope: Scope, reader: Reader) -> list[Requirement]:
    """Any one of them leads to all images that match."""
    wanted: list[tuple[TermFilter, int]] = []
    for subject, predicates, target in required.stored_relations:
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
            wanted.append((("object", labels, ("",), INSTANCE_COUNTS), things))
    found = term_counts([one for one, _ in wanted], reader)
    return [
        Requirement(one, times, stored, scope) for (one, times), stored in zip(wanted, found, strict=True)
    ]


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


def term_counts(wanted: Sequence[TermFilter], reader: Reader) -> list[Counts]:
    """The stored terms that pass each filter."""
    keys = [
        [
            node_key(TERM_LABEL, term_name((kind, *parts), block))
            for parts in product(*(some or () for some in names))
            for block in BLOCKS
        ]
        for kind, *names in wanted
    ]
    every_key = sorted({key for some in keys for key in some})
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
    return [dict(map(_term_and_count, rows)) for rows in found]


def _term_and_count(row: str) -> tuple[tuple[Term, str], int]:
    key, _, count = row.rpartition("\t")
    return Term.parse(key.removeprefix(node_key(TERM_LABEL, ""))), int(count)


def _with_wildcards(wanted: TermFilter, reader: Reader) -> list[str]:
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
