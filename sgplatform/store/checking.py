"""Computes again all that the graph derives from its scenes, and compares or mends it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from sgplatform.chunks import in_chunks
from sgplatform.disk_set import DiskSet
from sgplatform.errors import InputError
from sgplatform.priors.statistics import PairStatistics, Statistics
from sgplatform.store import (
    category_links,
    name_counts,
    pair_statistics,
    queue,
    record_reader,
    revisions,
    row_writer,
    schema,
)
from sgplatform.store.connection import Connection, Run
from sgplatform.store.record import ImageRecord
from sgplatform.store.rows import ImageRows, record_of, rows_of, shown_record
from sgplatform.store.schema import node_key
from sgplatform.text.synonyms import LINK_COSINE

_SET_BY_UPGRADE = ("alias", "held_out", *queue.PROPERTIES)


class Difference(NamedTuple):
    what: str
    where: str
    stored: Any
    expected: Any


def check(
    run: Run, connection: Connection, *, repair: bool, earlier_format: bool = False
) -> list[Difference]:
    """`run` must hold the write lock, so that `connection` reads the same state."""
    differences: list[Difference] = []
    names: name_counts.Names = Counter()
    statistics: dict[str, Statistics] = defaultdict(lambda: defaultdict(PairStatistics))
    stale: list[tuple[ImageRows, ImageRows]] = []
    ids = DiskSet(record[0] for record in connection.stream("MATCH (i:Image:Sgp) RETURN i.id", {}))
    for chunk in in_chunks(ids, record_reader.IMAGES_A_READ):
        for stored in record_reader.read_rows(run, chunk).values():
            record, expected = _before_upgrade(stored) if earlier_format else _recomputed(stored)
            names.update(name_counts.count([expected]))
            for dataset, part in pair_statistics.counted([record]).items():
                for pair, values in part.items():
                    statistics[dataset][pair].add(values)
            if found := next(_scene_differences(stored, expected), None):
                differences.append(found)
                # Layers that are right keep their nodes.
                for layer, rows in expected.layers.items():
                    if layer in stored.layers and not any(
                        _differences("", "", vars(stored.layers[layer]), vars(rows))
                    ):
                        stored.layers[layer] = rows
                stale.append((stored, expected))
    stored_names = name_counts.read(run)
    differences += [
        Difference(f"{label} count", name, stored_names[label, name], names[label, name])
        for label, name in sorted({*names, *stored_names})
        if stored_names.get((label, name)) != names.get((label, name))
    ]
    prior_differences = [*_pair_differences(run, statistics), *_similarity_differences(run, statistics)]
    if repair:
        schema.delete_nodes(
            run, [node_key(*name) for name, uses in stored_names.items() if not uses and not names[name]]
        )
        names.subtract(stored_names)
        unused = name_counts.add(run, names)
        row_writer.replace_rows(run, stale)
        if prior_differences:
            _rebuild_prior(run, statistics)
        schema.delete_nodes(run, unused)
        revisions.start_generation(run)  # scenes may have been changed from outside
    return differences + prior_differences


def is_stale(stored: ImageRows) -> bool:
    return any(_scene_differences(stored, _recomputed(stored)[1]))


def _recomputed(stored: ImageRows) -> tuple[ImageRecord, ImageRows]:
    try:
        record = record_of(stored)
    except (ValueError, KeyError) as error:
        raise InputError(f"image {stored.image['id']} was changed into no valid scene: {error}") from error
    return record, rows_of(record)


def _before_upgrade(stored: ImageRows) -> tuple[ImageRecord, ImageRows]:
    """By the rules of the format that wrote it. What the upgrade computes again is taken as it is."""
    record, expected = (shown_record(stored), stored) if stored.corrections else _recomputed(stored)
    expected.image["stem"] = stored.image.get("stem")
    for layer in expected.entries.keys() & stored.entries.keys():
        its = stored.entries[layer][1]
        expected.entries[layer][1].update({name: its.get(name) for name in _SET_BY_UPGRADE})
    entries = (
        entry if entry.split in schema.EARLIER_HELD_OUT_SPLITS else replace(entry, split=None)
        for entry in record.entries
    )
    return replace(record, entries=tuple(entries)), expected


def _differences(what: str, where: str, stored: Any, expected: Any) -> Iterator[Difference]:
    """Properties that users have added to our nodes are no difference."""
    if isinstance(expected, dict) and isinstance(stored, dict):
        for name, value in expected.items():
            yield from _differences(f"{what} {name}", where, stored.get(name), value)
    elif isinstance(expected, list | tuple) and isinstance(stored, list | tuple):
        if len(stored) != len(expected):
            yield Difference(f"{what} count", where, len(stored), len(expected))
        for pair in zip(stored, expected, strict=False):
            yield from _differences(what, where, *pair)
    elif isinstance(expected, float) and isinstance(stored, float):
        if not math.isclose(stored, expected, rel_tol=1e-6, abs_tol=1e-6):
            yield Difference(what, where, stored, expected)
    elif stored != expected:
        yield Difference(what, where, stored, expected)


def _scene_differences(stored: ImageRows, expected: ImageRows) -> Iterator[Difference]:
    where = expected.image["name"]
    yield from _differences("image", where, stored.image, expected.image)
    yield from _differences("layers", where, sorted(stored.layers), sorted(expected.layers))
    for layer, entry in expected.entries.items():
        yield from _differences("dataset", where, stored.entries.get(layer), entry)
    for layer, rows in expected.layers.items():
        yield from _differences("scene", where, vars(stored.layers[layer]), vars(rows))
    yield from _differences("corrections", where, sorted(stored.corrections), sorted(expected.corrections))
    yield from _differences("corrections", where, stored.corrections, expected.corrections)


def _pair_differences(run: Run, statistics: Mapping[str, Statistics]) -> Iterator[Difference]:
    expected = {
        (dataset, *pair): {
            **pair_statistics.properties(values),
            "edges": sorted(values.predicates.items()),
            "ends": pair,
        }
        for dataset, pairs in statistics.items()
        for pair, values in pairs.items()
    }
    stored = {
        (node["dataset"], node["subject"], node["object"]): {
            **node,
            "edges": sorted(edges),
            "ends": subject + target,
        }
        for node, edges, subject, target in run(
            f"""MATCH (n:CategoryPair:Sgp) RETURN {pair_statistics.PAIR},
            [(n)-[:SUBJECT]->(s) | s.name], [(n)-[:OBJECT]->(t) | t.name]"""
        )
    }
    for key in sorted({*expected, *stored}):
        where = "{}: {} → {}".format(*key)
        if key in stored and key in expected:
            yield from _differences("pair", where, stored[key], expected[key])
        else:
            yield Difference(
                "pair count", where, *(side.get(key, {}).get("count", 0) for side in (stored, expected))
            )


def _similarity_differences(run: Run, statistics: Mapping[str, Statistics]) -> Iterator[Difference]:
    observed: Counter[str] = Counter()
    for pairs in statistics.values():
        for pair, values in pairs.items():
            for category in pair:
                observed[category] += values.count
    for name, rows in run("MATCH (c:Category:Sgp) RETURN c.name, coalesce(c.observed, 0)"):
        yield from _differences("category rows", name, rows, observed[name])
    most_observed = sorted(observed, key=lambda name: (-observed[name], name))[
        : category_links.MOST_CATEGORIES
    ]
    stored = category_links.read(run)
    wanted = category_links.links(run, set(most_observed), stored)
    for name in sorted({*stored, *wanted}):
        # Embeddings differ in their last digits between machines, so the weakest link may come, go or change.
        weights = (sorted(side.get(name, {}).values(), reverse=True) for side in (stored, wanted))
        gaps = (abs(a - b) for a, b in zip_longest(*weights, fillvalue=LINK_COSINE))
        if (name in stored) != (name in wanted) or max(gaps, default=0) > 1e-3:
            yield Difference("similarity", name, stored.get(name), wanted.get(name))


def _rebuild_prior(run: Run, statistics: Mapping[str, Statistics]) -> None:
    run("MATCH (n:CategoryPair:Sgp) DETACH DELETE n")
    run("MATCH (c:Category:Sgp) REMOVE c.observed")
    ends: Counter[str] = Counter()
    for dataset, pairs in statistics.items():
        ends.update(pair_statistics.save(run, dataset, {}, pairs))
    category_links.update(run, ends)
    category_links.relink(run, always=True)
