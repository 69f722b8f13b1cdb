"""Writes the `pyg` export. It does not import torch-geometric, which takes seconds."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sgplatform.chunks import in_chunks
from sgplatform.formats.label_index import LabelIndex
from sgplatform.scene import SceneGraph
from sgplatform.scene.arrays import IDENTIFIERS, scene_arrays, scene_identifiers

VOCABULARIES = ("labels", "predicates", "attributes")
_SCENES_AT_ONCE = 2000


def write(scenes: Iterable[SceneGraph], path: Path, vocabulary: LabelIndex) -> None:
    """The `(data, slices)` that `InMemoryDataset.load` takes, of tensors and text alone."""
    parts: dict[str, list[Any]] = defaultdict(list)
    lengths: dict[str, array[int]] = defaultdict(lambda: array("q", [0]))
    for some in in_chunks(scenes, _SCENES_AT_ONCE):
        for scene in some:
            vocabulary.include(scene)
        rows = [scene_arrays(scene, vocabulary) | scene_identifiers(scene) for scene in some]
        for key in rows[0]:
            values: list[Any] = [row[key] for row in rows]
            parts[key] += values if key in IDENTIFIERS else [np.concatenate(values, _axis(key))]
            lengths[key].extend(1 if key in IDENTIFIERS else value.shape[_axis(key)] for value in values)
    data: dict[str, Any] = {f"{kind}_vocabulary": list(getattr(vocabulary, kind)) for kind in VOCABULARIES}
    for key in lengths:
        values = parts.pop(key)
        data[key] = values if key in IDENTIFIERS else torch.from_numpy(np.concatenate(values, _axis(key)))
    slices = {key: torch.from_numpy(np.cumsum(its)) for key, its in lengths.items()}
    torch.save((data, slices), path)


def _axis(key: str) -> int:
    return -1 if "index" in key else 0
