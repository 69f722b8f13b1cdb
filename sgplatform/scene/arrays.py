"""A scene as named numpy arrays, in PyTorch Geometric's layout. It needs neither that nor torch."""

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np

from sgplatform.scene.graph import SceneGraph

IDENTIFIERS = ("image", "name", "dataset", "split")


class ClassIndices(Protocol):
    """The class index of each name."""

    labels: dict[str, int]
    predicates: dict[str, int]
    attributes: dict[str, int]


def scene_identifiers(scene: SceneGraph) -> dict[str, str]:
    return dict(zip(IDENTIFIERS, (scene.id, scene.image.name, scene.dataset, scene.split or ""), strict=True))


def scene_arrays(scene: SceneGraph, vocabulary: ClassIndices | None) -> dict[str, np.ndarray]:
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
        arrays["y"] = _indices(objects.labels, vocabulary.labels)
        arrays["edge_type"] = _indices(relations.predicates, vocabulary.predicates)
        arrays["attribute_type"] = _indices(attributes.names, vocabulary.attributes)
    return arrays


def _indices(names: Iterable[str], table: Mapping[str, int]) -> np.ndarray:
    return np.array([table.get(name, -1) for name in names], np.int64)
