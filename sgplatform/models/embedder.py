"""Vectors of a picture and of its most prominent boxes, for sentence search."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from sgplatform.backbones.siglip import SiglipVision
from sgplatform.errors import InputError, ModelError
from sgplatform.hub.download import portable_name, weights_digest
from sgplatform.models.detectors.base import Picture, scaled
from sgplatform.scene import ImageVectors, Objects, geometry
from sgplatform.scene.geometry import Floats, Ints
from sgplatform.scene.nms import nms
from sgplatform.scene.vectors import MOST_BOXES
from sgplatform.text.siglip import SIGLIP
from sgplatform.text.synonyms import names_a_being

_LEAST_AREA, _SAME_BOX_IOU = 0.0025, 0.85
"""The area is a share of the picture, and about half a patch."""
_POOLED_SHARE = 0.5
"""What a cropped box keeps of the vector that was pooled from the whole picture."""


@dataclass(frozen=True)
class VectorSettings:
    enabled: bool = True
    model: str = SIGLIP
    boxes: int = 10
    """The most boxes of a picture that get a vector."""
    crops: int = 4
    """The most people or animals of a picture that get a pass of their own."""

    def __post_init__(self) -> None:
        if self.boxes > MOST_BOXES:
            raise InputError(f"boxes must be at most {MOST_BOXES:,}")


class Embedder:
    """One pass serves all boxes, but blurs neighbours. So where several people are, each is also cropped."""

    def __init__(self, settings: VectorSettings, device: torch.device, precision: str = "auto") -> None:
        self._settings, self._model = settings, portable_name(settings.model or SIGLIP)
        self.network = SiglipVision(self._model, device, precision)
        # With the model's place, since a search finds it by that.
        identity = repr((self._model, weights_digest(self._model), settings.boxes, settings.crops))
        self.version = f"vectors@{hashlib.sha256(identity.encode()).hexdigest()[:8]}"

    def embed(self, pictures: Sequence[Picture], found: Sequence[Objects]) -> list[ImageVectors]:
        chosen = [self._chosen(objects, picture) for objects, picture in zip(found, pictures, strict=True)]
        shares = [its.boxes / picture.extent for (its, _), picture in zip(chosen, pictures, strict=True)]
        vectors = self._pooled([picture.pixels for picture in pictures], shares)
        cropped = [(index, row) for index, (_, rows) in enumerate(chosen) for row in rows]
        if crops := [_crop(pictures[index].pixels, shares[index][row]) for index, row in cropped]:
            own = self._pooled(crops, [np.empty((0, 4))] * len(crops))
            for (index, row), (vector,) in zip(cropped, own, strict=True):
                vectors[index, row + 1] = vector + _POOLED_SHARE * vectors[index, row + 1]
        if not np.isfinite(vectors).all():
            raise ModelError(f'{self._model} overflowed; try precision = "float32"')
        return [
            ImageVectors.of(self._model, rows[: len(its) + 1], its.boxes)
            for rows, (its, _) in zip(vectors, chosen, strict=True)
        ]

    def _chosen(self, objects: Objects, picture: Picture) -> tuple[Objects, Ints]:
        """The objects that get a vector, and those of their rows that are cropped."""
        areas = geometry.area((objects.boxes / picture.extent).clip(0, 1))
        rows = np.argsort(-objects.scores * np.sqrt(areas), kind="stable")
        objects = objects[rows[areas[rows] >= _LEAST_AREA]]
        objects = objects[nms(objects.boxes, np.zeros(len(objects), int), _SAME_BOX_IOU)]
        labels = objects.labels
        alike = [row for row, label in enumerate(labels) if labels.count(label) > 1 and names_a_being(label)]
        cropped = alike[: min(self._settings.crops, self._settings.boxes)]
        others = [row for row in range(len(objects)) if row not in cropped]
        return objects[[*cropped, *others][: self._settings.boxes]], np.arange(len(cropped))

    def _pooled(self, pictures: list[NDArray[np.uint8]], boxes: list[Floats]) -> NDArray[np.float32]:
        """Unit vectors (B, 1 + the most boxes, D): each picture's, then its boxes', then padding."""
        side, cells = self.network.side, self.network.cells
        weights = np.ones((len(pictures), 1 + max(map(len, boxes)), cells**2), np.float32)
        for rows, its in zip(weights, boxes, strict=True):
            rows[1 : len(its) + 1] = patch_coverage(its, cells)
        pixels = np.stack([scaled(each, (side, side)) for each in pictures])
        (vectors,) = self.network.runtime(torch.from_numpy(pixels), torch.from_numpy(weights))
        return torch.nn.functional.normalize(vectors, dim=-1).cpu().numpy()


def patch_coverage(boxes: Floats, cells: int) -> Floats:
    """(N, cells²): the share of each patch that lies in each box, given in fractions of the picture."""
    edges = np.arange(cells)
    across = (
        np.minimum(boxes[:, 2:, None] * cells, edges + 1) - np.maximum(boxes[:, :2, None] * cells, edges)
    ).clip(0)
    return (across[:, 1, :, None] * across[:, 0, None]).reshape(len(boxes), cells**2)


def _crop(pixels: NDArray[np.uint8], box: Floats) -> NDArray[np.uint8]:
    corners = box.clip(0, 1) * np.tile(pixels.shape[1::-1], 2)
    return pixels[int(corners[1]) : int(np.ceil(corners[3])), int(corners[0]) : int(np.ceil(corners[2]))]
