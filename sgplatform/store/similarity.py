"""Keeps `SIMILAR_TO` between the categories of the prior graph."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from sgplatform.models.embeddings import embed_labels
from sgplatform.store.connection import Run
from sgplatform.store.schema import node_key, run_rows

LEAST_COSINE = 0.5
MOST_CATEGORIES = 1000
"""Only the most observed categories are linked: Visual Genome's 75,000 would need millions of edges."""


def update(run: Run, ends: Counter[str]) -> None:
    """Add to each category's number of counted relation rows, and link or unlink what that changes."""
    steps = [[node_key("Category", name), step] for name, step in ends.items() if step]
    if not steps:
        return
    run_rows(run, "MATCH (c:Sgp {key: row[0]}) SET c.observed = coalesce(c.observed, 0) + row[1]", steps)
    relink(run)


def relink(run: Run) -> None:
    top = """MATCH (c:Category:Sgp) WHERE c.observed > 0
        RETURN c.name ORDER BY c.observed DESC, c.name LIMIT $most"""
    wanted = {record[0] for record in run(top, most=MOST_CATEGORIES)}
    linked = {record[0] for record in run("MATCH (c:Category:Sgp) WHERE c.linked = true RETURN c.name")}
    unlink(run, linked - wanted)
    run_rows(run, "MATCH (c:Sgp {key: row}) SET c.linked = true", _keys(wanted - linked))
    run_rows(
        run,
        """MATCH (a:Sgp {key: row[0]}) UNWIND row[1] AS edge WITH a, edge MATCH (b:Sgp {key: edge[0]})
        CREATE (a)-[:SIMILAR_TO {weight: edge[1]}]->(b)""",
        [
            [
                node_key("Category", name),
                [[node_key("Category", other), weight] for other, weight in edges.items()],
            ]
            for name, edges in links(wanted, wanted - linked).items()
        ],
    )


def unlink(run: Run, names: Collection[str]) -> None:
    run_rows(run, "MATCH (c:Sgp {key: row})-[e:SIMILAR_TO]->(:Sgp) DELETE e", _keys(names))
    run_rows(run, "MATCH (c:Sgp {key: row})<-[e:SIMILAR_TO]-(:Sgp) DELETE e", _keys(names))
    run_rows(run, "MATCH (c:Sgp {key: row}) REMOVE c.linked", _keys(names))


def links(categories: Collection[str], new: Collection[str]) -> dict[str, dict[str, float]]:
    """The cosine of each pair of similar categories of which one is new, in both directions."""
    if not new:
        return {}
    names = sorted(categories)
    vectors = embed_labels(names).astype(float)
    cosines = (vectors @ vectors.T).round(4)
    is_new = np.array([name in new for name in names])
    found: dict[str, dict[str, float]] = {}
    for a, b in np.argwhere((cosines >= LEAST_COSINE) & (is_new[:, None] | is_new)).tolist():
        if a != b:
            found.setdefault(names[a], {})[names[b]] = float(cosines[a, b])
    return found


def _keys(names: Collection[str]) -> list[str]:
    return [node_key("Category", name) for name in names]
