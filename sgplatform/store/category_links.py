"""Keeps `SIMILAR_TO` between the categories of the prior graph."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from sgplatform.store.connection import Run
from sgplatform.store.schema import node_key, run_rows
from sgplatform.text.embeddings import embed_labels

Links = dict[str, dict[str, float]]
"""For each category, the cosine of those that it is similar to."""

LEAST_COSINE = 0.5
MOST_LINKS = 10
MOST_CATEGORIES = 1000
"""Only the most observed categories are linked, or Visual Genome's 75,000 would dominate its import."""


def update(run: Run, ends: Counter[str]) -> None:
    """Add to each category's number of counted relation rows, and change the links that depend on it."""
    steps = [[node_key("Category", name), step] for name, step in ends.items() if step]
    if not steps:
        return
    run_rows(run, "MATCH (c:Sgp {key: row[0]}) SET c.observed = coalesce(c.observed, 0) + row[1]", steps)
    top = """MATCH (c:Category:Sgp) WHERE c.observed > 0
        RETURN c.name ORDER BY c.observed DESC, c.name LIMIT $most"""
    wanted = {record[0] for record in run(top, most=MOST_CATEGORIES)}
    stored = read(run)
    if wanted != set(stored):
        save(run, stored, links(wanted))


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


def links(categories: Collection[str]) -> Links:
    if not categories:
        return {}
    names = sorted(categories)
    vectors = embed_labels(names).astype(float)
    cosines = (vectors @ vectors.T).round(4)
    np.fill_diagonal(cosines, 0)
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :MOST_LINKS].tolist()
    return {
        name: {names[other]: float(row[other]) for other in others if row[other] >= LEAST_COSINE}
        for name, row, others in zip(names, cosines, nearest, strict=True)
    }
