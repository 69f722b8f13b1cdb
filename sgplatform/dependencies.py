"""Packages that an installation may lack, and the one-line error for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from sgplatform.errors import MissingPackageError

_NO_TORCH = (
    "this needs PyTorch, which is not installed. PyPI has no current build for Intel Macs: "
    "run the models on another machine, against the same Neo4j"
)
_EXPLANATIONS = {
    "arcadedb_embedded": (
        "the embedded store is missing: its package, arcadedb-embedded, is not installed, and exists only "
        "for Linux with glibc 2.34 or later, Apple Silicon and x64 Windows; use --store neo4j://HOST instead"
    ),
    "pyarrow": "Parquet export needs pyarrow: run `pip install '.[parquet]'` in sgplatform's folder",
    "ray": "running on a cluster needs Ray: run `pip install '.[ray]'` in sgplatform's folder",
    **dict.fromkeys(("torch", "torchvision", "timm"), _NO_TORCH),
}
"""By import name."""


def require(package: str) -> None:
    """Raise unless the package is installed. This does not import it."""
    if find_spec(package) is None:
        raise MissingPackageError(_EXPLANATIONS[package])


@contextmanager
def explain_missing() -> Iterator[None]:
    """Turn a failed import of one of these packages into its explanation."""
    try:
        yield
    except ModuleNotFoundError as error:
        if explanation := _EXPLANATIONS.get(str(error.name).partition(".")[0]):
            raise MissingPackageError(explanation) from error
        raise
