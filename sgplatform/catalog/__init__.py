"""The catalog: runs, failed files, model versions and metrics. The graph alone says what is stored."""

from sgplatform.catalog.catalog import Catalog, Run

__all__ = ["Catalog", "Run"]
