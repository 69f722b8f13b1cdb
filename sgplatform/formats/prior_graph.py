"""The prior graph as arrays, PyG `HeteroData` and GraphML. With λ = 0 there is no similarity or walk."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sgplatform.errors import InputError
from sgplatform.file_io import replacing
from sgplatform.priors.arrays import Arrays, statistics_to_arrays
from sgplatform.priors.prior import Prior
from sgplatform.scene.geometry import Floats, Ints
from sgplatform.store.pair_statistics import properties
from sgplatform.text.synonyms import LINK_COSINE

if TYPE_CHECKING:
    import networkx as nx
    from torch_geometric.data import HeteroData


def write_prior(format: str, prior: Prior, path: Path) -> None:
    """An existing file is replaced only once the new one is whole."""
    writers = {"npz": _write_npz, "pyg": _write_pyg, "graphml": _write_graphml}
    if format not in writers:
        raise InputError(f"unknown format {format!r}: choose from {', '.join(writers)}")
    with replacing(path) as staged:
        writers[format](prior, staged)


def prior_to_arrays(prior: Prior) -> Arrays:
    """`statistics_to_arrays` with names as strings, the settings, W as `similarity` and D∞ as `joint`."""
    arrays = statistics_to_arrays(prior.statistics)
    named = {"categories": prior.categories, "predicates": prior.predicates, **_settings(prior)}
    arrays |= {name: np.array(value) for name, value in named.items()}
    if prior.balance:
        arrays |= {"joint": prior.table, "similarity": prior.similarity}
    return arrays


def prior_to_pyg(prior: Prior) -> "HeteroData":
    """Nodes `predicate`, `pair` and `category`, joined as in the store."""
    from torch_geometric.data import HeteroData

    return HeteroData.from_dict(_pyg_stores(prior))


def _pyg_stores(prior: Prior) -> dict[Any, dict[str, Any]]:
    """Plain dicts and tensors, which `torch.load` reads without running code."""
    import torch

    arrays = statistics_to_arrays(prior.statistics)
    pairs, observed = arrays["pairs"], arrays["observed"]
    parts: dict[Any, Arrays] = {
        "pair": {name: arrays[name] for name in ("containment", "zoom_out", "zoom_in")},
        ("predicate", "observed_with", "pair"): {"edge_index": observed[:, :2].T, "count": observed[:, 2]},
    }
    for role, ends in zip(("subject", "object"), pairs.T, strict=True):
        parts["pair", role, "category"] = {"edge_index": np.stack([np.arange(len(pairs)), ends])}
    if prior.balance:
        similar, cosines = _similar_categories(prior)
        parts["category", "similar_to", "category"] = {"edge_index": similar.T, "weight": cosines}
        parts["category"] = {"x": prior.vectors.astype(np.float32)}
        parts["pair"]["joint"] = prior.table[:, pairs[:, 0], pairs[:, 1]].T.astype(np.float32)
    stores: dict[Any, dict[str, Any]] = {
        kind: {name: torch.from_numpy(values.copy()) for name, values in columns.items()}
        for kind, columns in parts.items()
    }
    stores["pair"]["num_nodes"] = len(pairs)
    for kind, names in (("predicate", prior.predicates), ("category", prior.categories)):
        stores.setdefault(kind, {}).update(num_nodes=len(names), names=list(names))
    return stores | {"_global_store": _settings(prior)}


def prior_to_networkx(prior: Prior) -> "nx.MultiDiGraph":
    """Nodes carry the store's label as `kind` and its properties; edges carry its type as `kind`."""
    import networkx as nx

    graph = nx.MultiDiGraph(**_settings(prior))
    for kind, names in (("Predicate", prior.predicates), ("Category", prior.categories)):
        graph.add_nodes_from((f"{kind}{row}", {"kind": kind, "name": name}) for row, name in enumerate(names))

    def link(start: str, kind: str, end: str, **values: float) -> None:
        graph.add_edge(start, end, f"{start}-{kind}-{end}", kind=kind, **values)  # the key is GraphML's id

    arrays = statistics_to_arrays(prior.statistics)
    for row, (subject, target) in enumerate(arrays["pairs"].tolist()):
        pair = prior.categories[subject], prior.categories[target]
        known = {
            name: value for name, value in properties(prior.statistics[pair]).items() if value is not None
        }
        graph.add_node(f"Pair{row}", kind="CategoryPair", subject=pair[0], object=pair[1], **known)
        link(f"Pair{row}", "SUBJECT", f"Category{subject}")
        link(f"Pair{row}", "OBJECT", f"Category{target}")
    for predicate, row, count in arrays["observed"].tolist():
        walked = {"joint": prior.table[predicate, *arrays["pairs"][row]].item()} if prior.balance else {}
        link(f"Predicate{predicate}", "OBSERVED_WITH", f"Pair{row}", count=count, **walked)
    if prior.balance:
        similar, cosines = _similar_categories(prior)
        for (first, second), cosine in zip(similar.tolist(), cosines.tolist(), strict=True):
            link(f"Category{first}", "SIMILAR_TO", f"Category{second}", weight=cosine)
    return graph


def _settings(prior: Prior) -> dict[str, Any]:
    return {"balance": prior.balance, "temperature": prior.temperature, "embeddings": str(prior.embeddings)}


def _similar_categories(prior: Prior) -> tuple[Ints, Floats]:
    cosines = prior.vectors @ prior.vectors.T
    np.fill_diagonal(cosines, 0)
    return np.argwhere(cosines >= LINK_COSINE), cosines[cosines >= LINK_COSINE]


def _write_npz(prior: Prior, path: Path) -> None:
    with path.open("wb") as file:  # given a name, numpy would add .npz to it
        np.savez(file, **prior_to_arrays(prior))  # type: ignore[arg-type]


def _write_pyg(prior: Prior, path: Path) -> None:
    import torch

    torch.save(_pyg_stores(prior), path)


def _write_graphml(prior: Prior, path: Path) -> None:
    import networkx as nx

    from sgplatform.formats.graphml import NOT_XML

    if unfit := next(filter(NOT_XML.search, prior.categories + prior.predicates), None):
        raise InputError(f"XML cannot hold the control character in {unfit!r}; export npz or pyg instead")
    with path.open("wb") as file:
        nx.write_graphml(prior_to_networkx(prior), file)
