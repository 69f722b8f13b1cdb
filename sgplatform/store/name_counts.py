"""The nodes that stand for names, such as categories and predicates, each with its count of uses."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sgplatform.store import schema
from sgplatform.store.connection import Run
from sgplatform.store.rows import ImageRows
from sgplatform.store.schema import Properties, collected, node_key, run_rows
from sgplatform.store.search_index import building

Names = Counter[tuple[str, str]]
"""Counts by node label and name."""

LABELS = ("Dataset", *building.COUNTED_LABELS)


def count(images: Iterable[ImageRows]) -> Names:
    names: Names = Counter()
    for rows in images:
        names.update(("Dataset", dataset) for dataset, _ in rows.entries.values())
        for layer in rows.layers.values():
            building.count_names(layer, names)
    return names


def read(run: Run) -> Names:
    return Counter(
        {
            (label, name): uses
            for label in LABELS
            for name, uses in run(f"MATCH (n:{label}:Sgp) RETURN n.name, n.count")
        }
    )


def add(run: Run, change: Names) -> list[str]:
    """Change the counts, making nodes for new names. Return the keys of the nodes that are now unused."""
    steps = {node_key(*name): (name, step) for name, step in change.items() if step}
    update = "MATCH (n:Sgp {key: row[0]}) SET n.count = n.count + row[1] RETURN collect([row[0], n.count])"
    counts = dict(collected(run_rows(run, update, [[key, step] for key, (_, step) in steps.items()])))
    new: dict[str, list[Properties]] = defaultdict(list)
    for key, ((label, name), step) in steps.items():
        if key not in counts and step > 0:
            new[label].append(
                {"key": key, "name": name, "count": step, **building.name_properties(label, name)}
            )
    for label, nodes in new.items():
        schema.create_nodes(run, label, nodes)
    return [key for key, uses in counts.items() if uses <= 0]
