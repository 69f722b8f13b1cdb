"""Converts scenes to PyTorch Geometric graphs."""

import torch
from torch_geometric.data import Data, HeteroData

from sgplatform.scene import SceneGraph
from sgplatform.scene.arrays import ClassIndices, scene_arrays, scene_identifiers


def to_pyg(scene: SceneGraph, vocabulary: ClassIndices | None = None) -> Data:
    """Objects are nodes: `x` is each box as fractions of the image, and `boxes` the same in pixels.

    With a vocabulary, names become the numbers `y`, `edge_type` and `attribute_type` (-1 if unknown). Without
    one they stay text, since numbers made up for one scene would mean something else in the next.
    """
    tensors = {key: torch.from_numpy(array) for key, array in scene_arrays(scene, vocabulary).items()}
    data = Data(**tensors, **scene_identifiers(scene))
    if vocabulary is None:
        data.labels, data.predicates = list(scene.objects.labels), list(scene.relations.predicates)
        data.attribute_names = list(scene.attributes.names)
    return data


def to_pyg_hetero(scene: SceneGraph, vocabulary: ClassIndices) -> HeteroData:
    """Nodes `object` and `attribute`, with the edges `relates` and `has`."""
    flat, data = to_pyg(scene, vocabulary), HeteroData()
    data["object"].update({key: flat[key] for key in ("x", "y", "boxes", "score", "is_human", "is_crowd")})
    data["attribute"].update({"y": flat.attribute_type, "num_nodes": len(scene.attributes)})
    data["object", "relates", "object"].update({key: value for key, value in flat if key.startswith("edge_")})
    owned = torch.stack([flat.attribute_index, torch.arange(len(scene.attributes))])
    data["object", "has", "attribute"].update({"edge_index": owned, "edge_score": flat.attribute_score})
    for key, value in (*scene_identifiers(scene).items(), ("partly_labelled", flat.partly_labelled)):
        data[key] = value
    return data
