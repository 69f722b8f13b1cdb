"""Where the bundled data and the per-user files are."""

import os
from pathlib import Path
from typing import Literal

import platformdirs

_PACKAGE = Path(__file__).parent


def bundled(folder: Literal["ingest", "models", "queries"]) -> Path:
    """A data folder: inside the package when installed from a wheel, beside it in a checkout."""
    packaged = _PACKAGE / "data" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def cache_dir(name: str) -> Path:
    """A folder for things that can be made again."""
    folder = Path(os.environ.get("SGP_CACHE") or platformdirs.user_cache_dir("sgplatform")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def data_dir() -> Path:
    """The folder for the catalogs and models that belong to Neo4j stores."""
    return Path(os.environ.get("SGP_HOME") or platformdirs.user_data_dir("sgplatform"))
