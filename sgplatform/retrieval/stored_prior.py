"""The prior of a stored dataset, as it is now."""

from pathlib import Path
from typing import Any

from sgplatform.errors import InputError, NotFoundError
from sgplatform.formats.prior_graph import write_prior
from sgplatform.priors.prior import Prior
from sgplatform.store import Store


def load_prior(store: Store, dataset: str | None = None, **settings: Any) -> Prior:
    """`settings` are those of `Prior`. The dataset may be left out where only one has statistics."""
    dataset = _only_dataset(store) if dataset is None else dataset
    if not (statistics := store.statistics(dataset)):
        raise NotFoundError(
            f"dataset {dataset} has no human-labelled relations outside val, test and the like"
        )
    return Prior(statistics, **settings)


def export_prior(
    store: Store, format: str, out: str | Path, *, dataset: str | None = None, **settings: Any
) -> Prior:
    """Write the prior graph as `npz`, `pyg` or `graphml`, and return the prior."""
    store.refuse_to_overwrite(out)
    prior = load_prior(store, dataset, **settings)
    write_prior(format, prior, Path(out))
    return prior


def _only_dataset(store: Store) -> str:
    rows = store.cypher("MATCH (n:CategoryPair:Sgp) RETURN DISTINCT n.dataset AS dataset")
    datasets = sorted(row["dataset"] for row in rows)
    if not datasets:
        raise NotFoundError(
            "the store has no human-labelled relations outside its held-out splits; import some"
        )
    if len(datasets) > 1:
        raise InputError(f"each dataset has its own prior; name one of: {', '.join(datasets)}")
    return datasets[0]
