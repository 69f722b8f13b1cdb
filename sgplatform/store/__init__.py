"""The graph database: one code path for Neo4j and the embedded engine, whose process needs no driver."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
