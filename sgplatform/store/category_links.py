"""Keeps `SIMILAR_TO` between the categories of the prior graph, from their stored label vectors."""

import base64
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from sgplatform.store import schema
from sgplatform.store.connection import Run
from sgplatform.store.schema import collected, node_key, run_rows
from sgplatform.text.synonyms import LINK_COSINE

Links = dict[str, dict[str, float]]
"""For each category, the cosine of those that it is similar to."""

MOST_LINKS = 10
MOST_CATEGORIES = 1000
"""Only the most observed categories are linked, or Visual Genome's 75,000 would dominate its import."""


def update(run: Run, ends: Counter[str]) -> None:
    """Add to each category's number of counted relation rows, and change the links that depend on it."""
    steps = [[node_key("Category", name), step] for name, step in ends.items() if step]
    if not steps:
        return
    run_rows(run, "MATCH (c:Sgp {key: row[0]}) SET c.observed = coalesce(c.observed, 0) + row[1]", steps)
    relink(run)


def without_vector(run: Run) -> list[str]:
    """The categories that will be linked once they have a vector."""
    return sorted(_most_observed(run) - _with_vector(run))


def add_vectors(run: Run, vectors: Mapping[str, np.ndarray]) -> None:
    nodes = [
        {
            "key": node_key("LabelVector", name),
            "name": name,
            "vector": base64.b64encode(vectors[name].astype("<f4").tobytes()).decode(),
        }
        for name in without_vector(run)
        if name in vectors
    ]
    schema.create_nodes(run, "LabelVector", nodes)
    relink(run)


def _most_observed(run: Run) -> set[str]:
    text = """MATCH (c:Category:Sgp) WHERE c.observed > 0
        RETURN c.name ORDER BY c.observed DESC, c.name LIMIT $most"""
    return {record[0] for record in run(text, most=MOST_CATEGORIES)}


def _with_vector(run: Run) -> set[str]:
    return set(collected(run("MATCH (v:LabelVector:Sgp) RETURN collect(v.name)")))


def relink(run: Run, *, always: bool = False) -> None:
    categories, embedded, stored = _most_observed(run), _with_vector(run), read(run)
    schema.delete_nodes(run, [node_key("LabelVector", name) for name in embedded - categories])
    if always or categories & embedded != set(stored):
        save(run, stored, links(run, categories, stored))


def read(run: Run) -> Links:
    found = run(
        """MATCH (c:Category:Sgp) WHERE c.linked = true
        RETURN c.name, [(c)-[e:SIMILAR_TO]->(b:Sgp) | [b.name, e.weight]]"""
    )
    return {name: dict(edges) for name, edges in found}


def save(run: Run, stored: Links, wanted: Links) -> None:
    stale = [node_key("Category", name) for name, edges in stored.items() if wanted.get(name) != edges]
    run_rows(run, "MATCH (c:Sgp {key: row}) REMOVE c.linked", stale)
    run_rows(run, "MATCH (c:Sgp {key: row})-[e:SIMILAR_TO]->(:Sgp) DELETE e", stale)
    run_rows(
        run,
        """MATCH (a:Sgp {key: row[0]}) SET a.linked = true WITH a, row UNWIND row[1] AS edge WITH a, edge
        MATCH (b:Sgp {key: edge[0]}) CREATE (a)-[:SIMILAR_TO {weight: edge[1]}]->(b)""",
        [
            [node_key("Category", name), [[node_key("Category", b), weight] for b, weight in edges.items()]]
            for name, edges in wanted.items()
            if stored.get(name) != edges
        ],
    )


def links(run: Run, categories: Collection[str], stored: Links) -> Links:
    """A store of format 2 has links but no vectors, and keeps the former until it is given the latter."""
    names = sorted(_with_vector(run).intersection(categories))
    if not set(names).issuperset(kept := stored.keys() & categories):
        return {name: {b: weight for b, weight in stored[name].items() if b in kept} for name in kept}
    if not names:
        return {}
    encoded = dict(collected(run("MATCH (v:LabelVector:Sgp) RETURN collect([v.name, v.vector])")))
    vectors = np.array([np.frombuffer(base64.b64decode(encoded[name]), "<f4") for name in names], float)
    cosines = (vectors @ vectors.T).round(4)
    np.fill_diagonal(cosines, 0)
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :MOST_LINKS].tolist()
    return {
        name: {names[other]: float(row[other]) for other in others if row[other] >= LINK_COSINE}
        for name, row, others in zip(names, cosines, nearest, strict=True)
    }
