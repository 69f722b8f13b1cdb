"""Keeps the prior graph and the ABS statistics in step with the scenes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sgplatform.names import triple_key
from sgplatform.priors.statistics import (
    CategoryPair,
    Moments,
    PairStatistics,
    Statistics,
    statistics_of,
    tally,
)
from sgplatform.scene import SceneGraph
from sgplatform.store import category_links, schema
from sgplatform.store.connection import Run
from sgplatform.store.record import ImageRecord
from sgplatform.store.rows import LAYER_ID_LENGTH
from sgplatform.store.schema import Properties, collected, node_key, property_map, run_rows

PAIR = "properties(n), [(n)<-[o:OBSERVED_WITH]-(p:Sgp) | [p.name, o.count]]"
_FACTORS = ("zoom_out", "zoom_in")
_LEAST_TO_SAMPLE, _SAMPLE_GROWTH = 200, 6
Difference = dict[str, tuple[Statistics, Statistics]]
"""For each dataset, what a write takes from its statistics and what it gives."""


def read(run: Run, dataset: str, pairs: Iterable[CategoryPair] | None = None) -> Statistics:
    if pairs is None:
        found = run(f"MATCH (n:CategoryPair:Sgp) WHERE n.dataset = $dataset RETURN {PAIR}", dataset=dataset)
    else:
        keys = [node_key("CategoryPair", dataset, *pair) for pair in pairs]
        found = collected(
            run_rows(run, f"MATCH (n:Sgp {{key: row}}) WITH [{PAIR}] AS pair RETURN collect(pair)", keys)
        )
    found.sort(key=lambda pair: pair[0]["key"])
    return {(node["subject"], node["object"]): _from_graph(node, predicates) for node, predicates in found}


def counted(records: Iterable[ImageRecord]) -> dict[str, Statistics]:
    """What these images add to each dataset's statistics."""
    return {
        dataset: statistics_of(entries.values()) for dataset, entries in _counted_entries(records).items()
    }


def of_records(
    records: Iterable[ImageRecord], dataset: str, pairs: Iterable[CategoryPair] | None = None
) -> Statistics:
    """As `read`, but counted from the scenes."""
    entries = (entry for record in records for entry in record.shown.chosen(dataset, None))
    statistics = statistics_of(entry for entry in entries if not entry.held_out)
    wanted = statistics.keys() if pairs is None else statistics.keys() & set(pairs)
    return {pair: statistics[pair] for pair in sorted(wanted)}


def difference(old: Iterable[ImageRecord], new: Iterable[ImageRecord]) -> Difference:
    before, after = _counted_entries(old), _counted_entries(new)
    return {
        dataset: (
            statistics_of(_not_in(before[dataset], after[dataset])),
            statistics_of(_not_in(after[dataset], before[dataset])),
        )
        for dataset in {*before, *after}
    }


def update(run: Run, change: Difference) -> None:
    """Call it once the scenes are written."""
    ends: Counter[str] = Counter()
    for dataset, (taken, given) in change.items():
        stored = read(run, dataset, {*taken, *given})
        changed: Statistics = {}
        recount: dict[CategoryPair, set[str]] = {}
        for pair in {**taken, **given}:
            total = changed[pair] = PairStatistics()
            for part in (stored.get(pair), given.get(pair)):
                if part:
                    total.add(part)
            if pair in taken:
                total.add(taken[pair], -1)
                if total.count > 0 and _loses_extreme(run, dataset, pair, total, taken[pair]):
                    recount[pair] = set(total.predicates)
        changed.update(_recount(run, dataset, recount))
        ends.update(save(run, dataset, stored, changed))
    category_links.update(run, ends)


def save(run: Run, dataset: str, stored: Statistics, changed: Statistics) -> Counter[str]:
    """Write the changed pairs. Return by how many rows each category's part in the statistics has grown."""
    ends: Counter[str] = Counter()
    gone, new, updated, new_edges, changed_edges = [], [], [], [], []
    for pair, statistics in changed.items():
        key, old = node_key("CategoryPair", dataset, *pair), stored.get(pair)
        for category in pair:
            ends[category] += statistics.count - (old.count if old else 0)
        if statistics.count <= 0:
            gone.append(key)
            continue
        node = {
            "key": key,
            "dataset": dataset,
            "subject": pair[0],
            "object": pair[1],
            **properties(statistics),
        }
        known: Mapping[str, int] = old.predicates if old else {}
        edges = [
            [node_key("Predicate", name), n] for name, n in statistics.predicates.items() if name not in known
        ]
        if old is None:
            new.append([*(node_key("Category", category) for category in pair), edges, *node.values()])
            columns = list(node)
            continue
        updated.append(node)
        new_edges += [[key, *edge] for edge in edges]
        if counts := {
            name: statistics.predicates[name] for name in known if statistics.predicates[name] != known[name]
        }:
            changed_edges.append([key, counts])
    schema.delete_nodes(run, gone)
    schema.update_nodes(run, updated)
    if new:
        run_rows(
            run,
            f"""MATCH (s:Sgp {{key: row[0]}}) MATCH (t:Sgp {{key: row[1]}})
            CREATE (s)<-[:SUBJECT]-(n:CategoryPair:Sgp {property_map("row", columns, 3)})-[:OBJECT]->(t)
            WITH n, row UNWIND row[2] AS edge WITH n, edge MATCH (p:Sgp {{key: edge[0]}})
            CREATE (p)-[:OBSERVED_WITH {{count: edge[1]}}]->(n)""",
            new,
        )
    run_rows(
        run,
        """MATCH (n:Sgp {key: row[0]})<-[o:OBSERVED_WITH]-(p:Sgp) WITH o, row[1][p.name] AS uses
        WHERE uses IS NOT NULL SET o.count = uses WITH o, uses WHERE uses = 0 DELETE o""",
        changed_edges,
    )
    run_rows(
        run,
        """MATCH (n:Sgp {key: row[0]}) MATCH (p:Sgp {key: row[1]})
        CREATE (p)-[:OBSERVED_WITH {count: row[2]}]->(n)""",
        new_edges,
    )
    return ends


_Entries = dict[tuple[str, str], SceneGraph]


def _counted_entries(records: Iterable[ImageRecord]) -> dict[str, _Entries]:
    by_dataset: dict[str, _Entries] = defaultdict(dict)
    for record in records:
        for entry in record.shown.entries:
            if len(entry.relations) and not entry.held_out:
                by_dataset[entry.dataset][record.id, entry.image.name] = entry
    return by_dataset


def _not_in(entries: _Entries, others: _Entries) -> list[SceneGraph]:
    """Leaves out the labels that a write has not touched, as when it only brings predictions."""
    return [
        entry
        for key, entry in entries.items()
        if key not in others
        or (entry.objects, entry.relations) != (others[key].objects, others[key].relations)
    ]


def _loses_extreme(
    run: Run, dataset: str, pair: CategoryPair, total: PairStatistics, taken: PairStatistics
) -> bool:
    """In a large dataset many rows share an extreme, such as 1 for boxes that touch. A sample shows that."""
    rest, most = PairStatistics(), _SAMPLE_GROWTH * max(taken.predicates.values())
    while total.loses_extreme(taken, rest):
        if total.count < max(2 * most, _LEAST_TO_SAMPLE):
            return True
        sample: Statistics = {}
        for name in taken.predicates:
            triple = triple_key(pair[0], name, pair[1])
            _tally_stored(run, dataset, "= $triples", triple, sample, most)
        rest, most = sample.get(pair, rest), most * _SAMPLE_GROWTH
    return False


def _recount(run: Run, dataset: str, predicates: Mapping[CategoryPair, set[str]]) -> Statistics:
    """Statistics of some pairs from their stored relations."""
    triples = [triple_key(pair[0], name, pair[1]) for pair, names in predicates.items() for name in names]
    return _tally_stored(run, dataset, "IN $triples", triples, {}) if triples else {}


def _tally_stored(
    run: Run, dataset: str, test: str, triples: str | list[str], statistics: Statistics, most: int = 0
) -> Statistics:
    found = run(
        f"""MATCH (s)-[r:RELATES]->(t) WHERE r.triple {test} WITH s, r, t WHERE s.dataset = $dataset
        MATCH (s)<-[:CONTAINS]-(i:Sgp)-[m:IN_DATASET]->()
        WHERE m.layer = left(s.id, {LAYER_ID_LENGTH}) AND NOT m.held_out
        RETURN [s.label, r.predicate, t.label], r.count, [s.x1, s.y1, s.x2, s.y2, t.x1, t.y1, t.x2, t.y2]
        {"LIMIT $most" if most else ""}""",
        most=most,
        triples=triples,
        dataset=dataset,
    )
    boxes = np.array([record[2] for record in found], dtype=float).reshape(-1, 2, 4)
    return tally((record[0] for record in found), (record[1] for record in found), boxes, statistics)


def properties(statistics: PairStatistics) -> Properties:
    node: Properties = {
        "count": statistics.count,
        "contains": statistics.contains,
        "inside": statistics.inside,
    }
    for factor in _FACTORS:
        moments: Moments = getattr(statistics, factor)
        node[f"{factor}_count"] = moments.count
        values = (
            moments.total,
            moments.squares,
            moments.mean,
            moments.variance,
            moments.minimum,
            moments.maximum,
        )
        for name, value in zip(("sum", "squares", "mean", "variance", "min", "max"), values, strict=True):
            node[f"{factor}_{name}"] = value if moments.count else None
    return node


def _from_graph(node: Properties, predicates: list[Any]) -> PairStatistics:
    zoom_out, zoom_in = (
        Moments(*(node[f"{factor}_{name}"] for name in ("count", "sum", "squares", "min", "max")))
        if node[f"{factor}_count"]
        else Moments()
        for factor in _FACTORS
    )
    return PairStatistics(
        Counter(dict(sorted(predicates))), node["contains"], node["inside"], zoom_out, zoom_in
    )
