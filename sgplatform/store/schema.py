"""The graph's format: node keys, constraints, indexes and the format version.

Every node of ours has the label `Sgp`, and all but objects a unique `key`. Nothing else is ever matched for
writing, so the database may hold other people's nodes, whatever their labels.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sgplatform.errors import StoreError
from sgplatform.store.connection import Connection, Run
from sgplatform.store.search_index.keys import INDEXES

FORMAT_VERSION = 3
"""2 adds corrections. 3 finds names whatever their letter case, and holds out more splits."""
EARLIER_HELD_OUT_SPLITS = ("val", "test")
Properties = dict[str, Any]

_DEFINITIONS = (
    "CREATE CONSTRAINT sgp_key IF NOT EXISTS FOR (n:Sgp) REQUIRE n.key IS UNIQUE",
    "CREATE INDEX sgp_alias IF NOT EXISTS FOR ()-[m:IN_DATASET]-() ON (m.alias)",
    "CREATE INDEX sgp_queue IF NOT EXISTS FOR ()-[m:IN_DATASET]-() ON (m.queue)",
    "CREATE INDEX sgp_file_stem IF NOT EXISTS FOR (f:File) ON (f.stem)",
    "CREATE INDEX sgp_image_stem IF NOT EXISTS FOR (i:Image) ON (i.stem)",
    *INDEXES,
)


def node_key(label: str, *identity: str) -> str:
    """The `key` of a node, such as `Category<tab>horse`."""
    return "\t".join((label, *identity))


class Header(NamedTuple):
    id: str | None = None
    """None for a database that we have not written to."""
    current: bool = False
    """Of this format, and not in the middle of an upgrade."""


def read_header(connection: Connection) -> Header:
    text = "MATCH (s:Sgp {key: 'Store'}) RETURN s.id, s.format_version, s.upgrading"
    for identifier, version, upgrading in connection.read(text):
        _refuse_newer(version, connection.location)
        return Header(identifier, version == FORMAT_VERSION and not upgrading)
    return Header()


def create(connection: Connection) -> Header:
    """Set the database up, or begin its upgrade. Several commands may do so at once."""
    read_header(connection)
    for definition in _DEFINITIONS:
        connection.transaction(lambda run, text=definition: run(text))  # type: ignore[misc]
    # The version rises first, so that no earlier program writes during the upgrade.
    merge = """
        MERGE (s:Sgp:SgpStore {key: 'Store'})
        ON CREATE SET s.id = $id, s.queue_ready = true, s.format_version = $version
        WITH s WHERE s.format_version < $version SET s.format_version = $version, s.upgrading = true"""
    connection.transaction(lambda run: run(merge, version=FORMAT_VERSION, id=uuid.uuid4().hex))
    return read_header(connection)


def take_write_lock(run: Run, location: str) -> None:
    """Writers read, then write what follows from it, so they take turns. Readers never wait."""
    lock = "MATCH (s:Sgp {key: 'Store'}) SET s.format_version = s.format_version RETURN s.format_version"
    for (version,) in run(lock):
        _refuse_newer(version, location)


def _refuse_newer(version: int, location: str) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{location} has format version {version} and this sgplatform knows only "
            f"{FORMAT_VERSION}; upgrade sgplatform"
        )


def property_map(variable: str, columns: Iterable[str], start: int = 0) -> str:
    """Cypher for a map of our own column names onto a list. Lists cross the wire faster than maps."""
    return "{" + ", ".join(f"{name}: {variable}[{i}]" for i, name in enumerate(columns, start)) + "}"


def run_rows(run: Run, text: str, rows: Sequence[Any], **parameters: Any) -> list[Any]:
    """Run `text` for each `row`."""
    return run(f"UNWIND $rows AS row {text}", rows=rows, **parameters) if rows else []


def collected(records: list[Any]) -> list[Any]:
    """The list of a query that returns `collect(…)`.

    The driver reads each record with socket calls of its own, and at each one a busy thread keeps the GIL.
    """
    return records[0][0] if records else []


def create_nodes(run: Run, label: str, nodes: Sequence[Mapping[str, Any]]) -> None:
    """Properties that are None are left off."""
    by_columns: dict[tuple[str, ...], list[Any]] = defaultdict(list)
    for node in nodes:
        present = {name: value for name, value in node.items() if value is not None}
        by_columns[tuple(present)].append(list(present.values()))
    for columns, rows in by_columns.items():
        run_rows(run, f"CREATE (:{label}:Sgp {property_map('row', columns)})", rows)


def update_nodes(run: Run, nodes: Sequence[Mapping[str, Any]]) -> None:
    run_rows(run, "MATCH (n:Sgp {key: row.key}) SET n += row", nodes)


def delete_nodes(run: Run, keys: Sequence[str]) -> None:
    run_rows(run, "MATCH (n:Sgp {key: row}) DETACH DELETE n", keys)
