"""Scenes as PyTorch Geometric graphs."""

import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from sgplatform.chunks import in_chunks
from sgplatform.errors import InputError
from sgplatform.formats.label_index import LabelIndex
from sgplatform.scene import SceneGraph

if TYPE_CHECKING:  # importing it takes seconds, and writing the file does not need it
    from sgplatform.pyg import Data, HeteroData, InMemoryDataset

_KINDS = ("labels", "predicates", "attributes")
_TEXTS = ("image", "name", "dataset", "split")
_SCENES_AT_ONCE = 2000


def to_pyg(scene: SceneGraph, vocabulary: LabelIndex | None = None) -> "Data":
    """Objects are nodes: `x` is each box as fractions of the image, and `boxes` the same in pixels.

    With a vocabulary, names become the numbers `y`, `edge_type` and `attribute_type` (-1 if unknown). Without
    one they stay text, since numbers made up for one scene would mean something else in the next.
    """
    from sgplatform.pyg import Data

    tensors = {key: torch.from_numpy(array) for key, array in _arrays(scene, vocabulary).items()}
    data = Data(**tensors, **_description(scene))
    if vocabulary is None:
        data.labels, data.predicates = list(scene.objects.labels), list(scene.relations.predicates)
        data.attribute_names = list(scene.attributes.names)
    return data


def to_pyg_hetero(scene: SceneGraph, vocabulary: LabelIndex) -> "HeteroData":
    """Nodes `object` and `attribute`, with the edges `relates` and `has`."""
    from sgplatform.pyg import HeteroData

    flat, data = to_pyg(scene, vocabulary), HeteroData()
    data["object"].update({key: flat[key] for key in ("x", "y", "boxes", "score", "is_human", "is_crowd")})
    data["attribute"].update({"y": flat.attribute_type, "num_nodes": len(scene.attributes)})
    data["object", "relates", "object"].update({key: value for key, value in flat if key.startswith("edge_")})
    owned = torch.stack([flat.attribute_index, torch.arange(len(scene.attributes))])
    data["object", "has", "attribute"].update({"edge_index": owned, "edge_score": flat.attribute_score})
    for key, value in (*_description(scene).items(), ("partly_labelled", flat.partly_labelled)):
        data[key] = value
    return data


def _description(scene: SceneGraph) -> dict[str, str]:
    return dict(zip(_TEXTS, (scene.id, scene.image.name, scene.dataset, scene.split or ""), strict=True))


def _arrays(scene: SceneGraph, vocabulary: LabelIndex | None) -> dict[str, np.ndarray]:
    """PyG shifts the keys that hold `index` when it batches, and joins them along their last axis."""
    objects, relations, attributes = scene.objects, scene.relations, scene.attributes
    size = [scene.image.width, scene.image.height]
    arrays = {
        "x": (objects.boxes / scene.image.extent).astype(np.float32),
        "boxes": objects.boxes.astype(np.float32),
        "score": objects.scores.astype(np.float32),
        "is_human": objects.is_human,
        "is_crowd": objects.crowd.copy(),
        "edge_index": relations.pairs.T.copy(),
        "edge_score": relations.scores.astype(np.float32),
        "edge_count": relations.counts.copy(),
        "edge_is_human": relations.is_human,
        "attribute_index": attributes.owners.copy(),
        "attribute_score": attributes.scores.astype(np.float32),
        "attribute_is_human": attributes.is_human,
        "partly_labelled": np.array([scene.partly_labelled]),
        "image_size": np.array([size], np.int64),
    }
    if vocabulary:
        arrays["y"] = _numbers(objects.labels, vocabulary.labels)
        arrays["edge_type"] = _numbers(relations.predicates, vocabulary.predicates)
        arrays["attribute_type"] = _numbers(attributes.names, vocabulary.attributes)
    return arrays


def _numbers(names: Iterable[str], table: Mapping[str, int]) -> np.ndarray:
    return np.array([table.get(name, -1) for name in names], np.int64)


def write(scenes: Iterable[SceneGraph], path: Path, vocabulary: LabelIndex) -> None:
    """The `(data, slices)` that `InMemoryDataset.load` takes, of tensors and text alone."""
    parts: dict[str, list[Any]] = defaultdict(list)
    lengths: dict[str, array[int]] = defaultdict(lambda: array("q", [0]))
    for some in in_chunks(scenes, _SCENES_AT_ONCE):
        for scene in some:
            vocabulary.include(scene)
        rows = [_arrays(scene, vocabulary) | _description(scene) for scene in some]
        for key in rows[0]:
            values: list[Any] = [row[key] for row in rows]
            parts[key] += values if key in _TEXTS else [np.concatenate(values, _axis(key))]
            lengths[key].extend(1 if key in _TEXTS else value.shape[_axis(key)] for value in values)
    data: dict[str, Any] = {f"{kind}_vocabulary": list(getattr(vocabulary, kind)) for kind in _KINDS}
    for key in lengths:
        values = parts.pop(key)
        data[key] = values if key in _TEXTS else torch.from_numpy(np.concatenate(values, _axis(key)))
    slices = {key: torch.from_numpy(np.cumsum(its)) for key, its in lengths.items()}
    torch.save((data, slices), path)


def _axis(key: str) -> int:
    return -1 if "index" in key else 0


def load_pyg(path: str | Path) -> tuple["InMemoryDataset", LabelIndex]:
    """The graphs of a `pyg` export, and what their numbers mean. No code in the file can run."""
    from sgplatform.pyg import Data, InMemoryDataset

    try:
        data, slices = torch.load(path, weights_only=True)
        names = [data.pop(f"{kind}_vocabulary") for kind in _KINDS]
    except (
        pickle.UnpicklingError,
        EOFError,
        RuntimeError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(f"{path}: not a pyg export of sgplatform") from error
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = Data.from_dict(data), slices
    if len(dataset) == 1:  # PyG hands a lone graph out whole, without slicing it
        dataset.data = Data.from_dict(
            {key: one[0] if isinstance(one, list) else one for key, one in data.items()}
        )
    return dataset, LabelIndex(*({name: number for number, name in enumerate(table)} for table in names))
