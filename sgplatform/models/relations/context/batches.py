"""Scenes as arrays, and several of them as one graph on the device."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sgplatform.models.relations.context.neighbours import Neighbourhood
from sgplatform.priors.arrays import rows_of
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Ints

_OBJECT_ROWS = ("edges", "related")


@dataclass(frozen=True)
class Example:
    """One scene of N objects with E edges to neighbours, and R related pairs where it is for training."""

    boxes: NDArray[np.float32]
    frames: NDArray[np.float32]
    labels: NDArray[np.int64]
    scores: NDArray[np.float32]
    edges: NDArray[np.int64]
    edge_ranks: NDArray[np.float32]
    mentioned: NDArray[np.float32]
    """(E,): 1 where the edge is a related pair."""
    related: NDArray[np.int64]
    related_ranks: NDArray[np.float32]
    predicates: NDArray[np.int64]
    counts: NDArray[np.float32]

    @classmethod
    def of(cls, scene: SceneGraph, graph: Neighbourhood, labels: Ints, predicates: Sequence[str]) -> Self:
        """Boxes are relative to the image centre, in units of the square root of the image area."""
        relations, keys = scene.relations, [len(labels), 1]
        half = np.array([scene.image.width, scene.image.height]) / 2
        unit = 2 * half.prod() ** 0.5
        boxes = ((scene.objects.boxes - np.tile(half, 2)) / unit).clip(-100, 100)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1e-4)  # or float32 could make it empty
        return cls(
            boxes=boxes.astype(np.float32),
            frames=np.tile(half / unit, (len(labels), 1)).astype(np.float32),
            labels=labels,
            scores=scene.objects.scores.astype(np.float32),
            edges=graph.pairs,
            edge_ranks=graph.ranks(graph.pairs),
            mentioned=np.isin(graph.pairs @ keys, relations.pairs @ keys).astype(np.float32),
            related=relations.pairs,
            related_ranks=graph.ranks(relations.pairs),
            predicates=rows_of(relations.predicates, predicates),
            counts=relations.counts.astype(np.float32),
        )


@dataclass
class Batch:
    """The fields of several `Example`s, concatenated."""

    boxes: Tensor
    frames: Tensor
    labels: Tensor
    scores: Tensor
    edges: Tensor
    edge_ranks: Tensor
    mentioned: Tensor
    related: Tensor
    related_ranks: Tensor
    predicates: Tensor
    counts: Tensor
    scenes: Tensor
    """(N,): each object's scene."""
    flips: Tensor
    """(scenes, 3): 1 where augmentation mirrored x, mirrored y or exchanged the axes."""

    @classmethod
    def of(cls, examples: Sequence[Example], device: torch.device) -> Self:
        sizes = [len(example.boxes) for example in examples]
        starts = np.cumsum([0, *sizes[:-1]])
        columns: dict[str, NDArray[Any]] = {
            "scenes": np.repeat(np.arange(len(examples)), sizes),
            "flips": np.zeros((len(examples), 3), np.float32),
        }
        for name in (column.name for column in fields(Example)):
            parts = [getattr(example, name) for example in examples]
            columns[name] = np.concatenate(
                list(map(np.add, parts, starts)) if name in _OBJECT_ROWS else parts
            )
        return cls(**{name: torch.from_numpy(column).to(device) for name, column in columns.items()})
