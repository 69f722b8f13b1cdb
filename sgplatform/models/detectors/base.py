"""What ingest and training ask of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sgplatform.images.reading import file_of, read_upright
from sgplatform.scene import ImageInfo, Objects
from sgplatform.scene.geometry import Floats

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
        """Divides boxes into fractions of the picture."""
        return np.array([self.image.width, self.image.height] * 2, dtype=np.float64)


@dataclass(frozen=True)
class Detections:
    objects: Objects
    features: NDArray[np.float32]
    """(N, D)."""


class Detector(ABC):
    version: str
    """The `source` of its objects. It changes whenever the weights do."""
    feature_version: str
    """Names the meaning of its features. A head that was trained on others cannot use them."""
    feature_size: int
    labels: Sequence[str]
    batch_size: int

    @abstractmethod
    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height at which it wants a picture."""

    @abstractmethod
    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        """For pictures of one size: the given objects, then those it finds, the best first."""

    def read(self, image: ImageInfo, given: Objects | None = None) -> Picture:
        """Decode an image's file. Any thread may call this."""
        upright = read_upright(file_of(image), self.input_size(image.width, image.height))
        return Picture(image, np.asarray(upright), given or Objects())
