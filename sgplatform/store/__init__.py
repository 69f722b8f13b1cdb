"""The graph database: one code path for Neo4j and the embedded engine."""

from sgplatform.store.store import Store, open_store

__all__ = ["Store", "open_store"]
