"""Brings a store of an earlier format up to date, in steps that may be interrupted and done twice."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from sgplatform.chunks import in_chunks
from sgplatform.names import is_held_out
from sgplatform.store import checking, identity, queue, record_reader
from sgplatform.store.connection import Connection, Run
from sgplatform.store.schema import EARLIER_HELD_OUT_SPLITS, collected, node_key, run_rows

_IMAGES_A_TRANSACTION = 5000


def upgrade(connection: Connection, transaction: Callable[[Callable[[Run], Any]], Any]) -> None:
    ids = record_reader.list_ids(connection, None, None)
    if len(ids) > _IMAGES_A_TRANSACTION:
        logging.getLogger(__name__).warning("Upgrading the store's %s images, once", f"{len(ids):,}")
    ranked, stale = queue.is_ready(connection.read), bool(newly_held_out(connection.read))
    for some in in_chunks(ids, _IMAGES_A_TRANSACTION):
        if not ranked:
            transaction(partial(queue.rank, ids=some))
        stale |= transaction(partial(_index, ids=some))
    if stale:
        transaction(lambda run: checking.check(run, connection, repair=True))
    transaction(lambda run: run("MATCH (s:Sgp {key: 'Store'}) SET s.queue_ready = true REMOVE s.upgrading"))


def newly_held_out(run: Run) -> set[str]:
    """The datasets whose stored statistics still count a split such as `holdout`."""
    text = (
        "MATCH (d:Dataset:Sgp)<-[m:IN_DATASET]-(:Sgp) WHERE m.human_rows > 0 RETURN DISTINCT d.name, m.split"
    )
    return {name for name, split in run(text) if is_held_out(split) and split not in EARLIER_HELD_OUT_SPLITS}


def _index(run: Run, ids: list[str]) -> bool:
    """Set the properties that format 3 adds. Return whether corrections now give any image other rows."""
    found = run_rows(
        run,
        """MATCH (i:Sgp {key: row})
        WITH [i.id, i.name, i.has_pixels, [(i)<-[:HOLDS]-(f:Sgp) | f.path],
            [(i)-[m:IN_DATASET]->(d:Sgp) | [m.layer, d.name, m.name, m.split]],
            size([(i)-[:CORRECTED_BY]->(c:Sgp) | 1])] AS image
        RETURN collect(image)""",
        [node_key("Image", one) for one in ids],
    )
    stems, entries, corrected = [], [], []
    for image_id, name, has_pixels, paths, listed, corrections in collected(found):
        key = node_key("Image", image_id)
        stems += [[node_key("File", path), identity.stem_key(path)] for path in paths] or [
            [key, identity.stem_key(name)]
        ]
        entries += [
            [key, layer, identity.alias_of(dataset, its_name, has_pixels=has_pixels), is_held_out(split)]
            for layer, dataset, its_name, split in listed
        ]
        corrected += [image_id] * bool(corrections)
    run_rows(run, "MATCH (n:Sgp {key: row[0]}) SET n.stem = row[1]", stems)
    run_rows(
        run,
        """MATCH (i:Sgp {key: row[0]})-[m:IN_DATASET]->() WHERE m.layer = row[1]
        SET m.alias = row[2], m.held_out = row[3]""",
        entries,
    )
    return any(map(checking.is_stale, record_reader.read_rows(run, corrected).values()))
