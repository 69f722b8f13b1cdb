"""The detector interface, for ingest, training and evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from torch.nn import functional

from sgplatform.errors import ModelError
from sgplatform.images.decoding import file_of, read_upright
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.scene import ImageInfo, Objects, geometry
from sgplatform.scene.geometry import Floats, Mask
from sgplatform.scene.nms import nms

KIND = "detector"
NO_FEATURES = "none"
_DUPLICATE_IOU = 0.7
_BLANK_RANGE = 4
"""Compression leaves this much noise on a picture of one colour."""


@dataclass(frozen=True)
class Picture:
    image: ImageInfo
    pixels: NDArray[np.uint8]
    """(H, W, 3): the upright picture, at the size that the detector asked for."""
    given: Objects = field(default_factory=Objects)
    """Objects that are known already, and need only their features."""

    @cached_property
    def blank(self) -> bool:
        return all(
            np.ptp(part, axis=(0, 1)).max() <= _BLANK_RANGE for part in (self.pixels[::32, ::32], self.pixels)
        )

    @property
    def extent(self) -> Floats:
        return self.image.extent


@dataclass(frozen=True)
class Detections:
    objects: Objects
    features: NDArray[np.float32]
    """(N, D)."""


class Detector(ABC):
    version: str
    """The `source` of its objects. It changes whenever the weights do."""
    feature_version: str = NO_FEATURES
    """The version of the backbone that its box features come from."""
    feature_size: int = 0
    labels: Sequence[str]
    """Empty where they are not known beforehand."""
    batch_size: int = 1
    settings: DetectorSettings = DetectorSettings().filled()
    """As it was loaded, with its defaults filled in."""

    @abstractmethod
    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height at which it wants a picture."""

    @abstractmethod
    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        """For pictures of one size: the given objects, then those it finds, the best first."""

    def read(self, image: ImageInfo, given: Objects | None = None) -> Picture:
        """Decode an image's file. Any thread may call this."""
        size = self.input_size(image.width, image.height)
        return Picture(
            image, scaled(read_upright(file_of(image), size, roughly=True), size), given or Objects()
        )

    def best_objects(
        self, picture: Picture, corners: ArrayLike, labels: ArrayLike, scores: ArrayLike
    ) -> Objects:
        """Objects, the best first, from a network's output with corners in fractions of the picture."""
        corners, scores = np.asarray(corners, np.float64).reshape(-1, 4), np.asarray(scores, np.float64)
        if not (np.isfinite(corners).all() and np.isfinite(scores).all()):
            raise ModelError(f'{self.version} overflowed on {picture.image.name}; try precision = "float32"')
        boxes, rows = (corners.clip(0, 1) * picture.extent).round(1), np.argsort(-scores, kind="stable")
        usable = (scores >= self.settings.min_score) & (geometry.sizes(boxes) > 0).all(axis=1)
        rows = rows[usable[rows]]
        return Objects(boxes[rows], np.asarray(labels)[rows].tolist(), scores[rows].round(4), self.version)


def scaled(pixels: Image.Image | NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    """Resize to a width and height. This is Pillow's bilinear filter at a third of its cost."""
    array = np.asarray(pixels)
    if array.shape[1::-1] == size:
        return array
    batch = torch.from_numpy(array.copy())[None].permute(0, 3, 1, 2)
    return (
        functional.interpolate(batch, size[::-1], mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()
    )


def distinct(objects: Objects) -> Mask:
    """Class-wise NMS of objects that are sorted by score."""
    return nms(objects.boxes, objects.labels, _DUPLICATE_IOU, greedy=False)


def without_features(picture: Picture, found: Objects) -> Detections:
    objects = Objects.concatenate([picture.given, found])
    return Detections(objects, np.empty((len(objects), 0), np.float32))
