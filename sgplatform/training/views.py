"""Training views for detectors: a picture scaled, flipped and cropped, with its boxes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from sgplatform.images.decoding import file_of, read_upright
from sgplatform.models.detectors.settings import STRIDE, DetectorSettings
from sgplatform.models.detectors.targets import Targets
from sgplatform.models.detectors.tiles import TilingSettings
from sgplatform.priors.arrays import rows_of
from sgplatform.scene import ImageInfo, Objects, SceneGraph, geometry
from sgplatform.scene.geometry import Floats

MIRROR, FLIP, TRANSPOSE = 1, 2, 4
"""The bits of a view's `flips`: left to right, top to bottom, and then along the diagonal."""
_GROUND_FLIPS = (0, MIRROR)
_OVERHEAD_FLIPS = (0, MIRROR | FLIP | TRANSPOSE, MIRROR | FLIP, TRANSPOSE, MIRROR, FLIP | TRANSPOSE, FLIP)
_LONGEST_CROP = 1280
_LEAST_VISIBLE = 0.4
"""A cropped box is a target where this share of it is left, or of `large_area` if that is less."""


@dataclass(frozen=True)
class View:
    image: ImageInfo
    scaled: tuple[int, int]
    """The width and height that the picture is decoded at."""
    window: tuple[int, ...]
    """The crop, in the flipped picture."""
    flips: int = 0
    resized: tuple[int, int] | None = None

    @property
    def size(self) -> tuple[int, int]:
        left, top, right, bottom = self.window
        return self.resized or (right - left, bottom - top)

    @property
    def key(self) -> str:
        """Names its pixels."""
        return f"{self.image.digest or self.image.paths} {self.scaled} {self.flips} {self.window} {self.size}"

    def mirrored(self) -> Self:
        """Of a view that is not transposed."""
        (left, top, right, bottom), width = self.window, self.scaled[0]
        return replace(self, flips=self.flips ^ MIRROR, window=(width - right, top, width - left, bottom))

    def pixels(self) -> Tensor:
        """Bytes (1, H, W, 3)."""
        pixels = _decoded(self.image, self.scaled)
        pixels = pixels[:: -1 if self.flips & FLIP else 1, :: -1 if self.flips & MIRROR else 1]
        left, top, right, bottom = self.window
        crop = (pixels.swapaxes(0, 1) if self.flips & TRANSPOSE else pixels)[top:bottom, left:right]
        return torch.from_numpy(np.array(Image.fromarray(crop).resize(self.size, Image.Resampling.BILINEAR)))[
            None
        ]

    def boxes(self, boxes: Floats, large_area: float | None = None) -> tuple[Floats, Floats]:
        """The image's boxes in the view's pixels, clipped to it, and the visible share of each."""
        fractions = torch.from_numpy((boxes / self.image.extent).clip(0, 1))
        width, height = self.scaled[::-1] if self.flips & TRANSPOSE else self.scaled
        window, whole = np.array(self.window), flipped(fractions, self.flips).numpy() * ([width, height] * 2)
        whole = (whole - np.tile(window[:2], 2)) * np.tile(self.size / geometry.sizes(window), 2)
        inside = whole.clip(0, self.size * 2)
        visible = geometry.area(inside) / geometry.area(whole).clip(1e-9, large_area or np.prod(self.size))
        return inside, visible * (geometry.sizes(inside) >= 2).all(axis=1)

    def targets(
        self, scene: SceneGraph, labels: Sequence[str], background: Tensor, large_area: float | None = None
    ) -> Targets:
        """`large_area` is the view's own by default, so that an object which fills much of it counts."""

        def split(objects: Objects) -> list[NDArray]:
            (boxes, visible), classes = self.boxes(objects.boxes, large_area), rows_of(objects.labels, labels)
            kept = (visible >= _LEAST_VISIBLE) & (classes >= 0) & ~objects.crowd
            return [
                boxes[kept].astype(np.float32),
                classes[kept],
                boxes[~kept & (visible > 0)].astype(np.float32),
            ]

        columns = *split(scene.objects), *split(scene.rejected_objects)[:2]
        return Targets._make([*map(torch.from_numpy, columns), background])


def flipped(boxes: Tensor, flips: int, size: tuple[int, int] = (1, 1)) -> Tensor:
    """Boxes (..., 4) of a picture of this width and height, after its flips."""
    corners, axes = boxes.unflatten(-1, (2, 2)), boxes.new_tensor([flips & MIRROR, flips & FLIP]).bool()
    corners = torch.where(axes, boxes.new_tensor(size) - corners.flip(-2), corners)
    return (corners.flip(-1) if flips & TRANSPOSE else corners).flatten(-2)


def ingest_views(image: ImageInfo, settings: DetectorSettings, tiling: TilingSettings) -> list[View]:
    """What the detector sees at ingest: the whole picture, or its tiles and a small whole view."""
    if not tiling.enabled:
        size = settings.size_in_cells(image.width, image.height)
        return [View(image, size, (0, 0, *size))]
    working = tiling.working_size(image.width, image.height)
    views = [View(image, working, tuple(tile)) for tile in tiling.tiles(*working).astype(int).tolist()]
    if tiling.whole and len(views) > 1:
        views.append(View(image, working, (0, 0, *working), resized=tiling.whole_size(*working)))
    return views


def augmented_views(
    image: ImageInfo, sides: Sequence[int], longest_shape: float, overhead: bool
) -> Iterator[View]:
    """A copy at each short side, flipped in turn, and cropped into pieces if it is large."""
    choices, original = _OVERHEAD_FLIPS if overhead else _GROUND_FLIPS, (image.width, image.height)
    for number, side in enumerate(sides):
        scale = side * min(1 / min(original), longest_shape / max(original))
        width, height = (max(round(its * scale / STRIDE), 2) * STRIDE for its in original)
        flips = choices[number % len(choices)]
        columns, rows = map(_spans, (height, width) if flips & TRANSPOSE else (width, height))
        for (left, right), (top, bottom) in product(columns, rows):
            yield View(image, (width, height), (left, top, right, bottom), flips)


def _spans(length: int) -> list[tuple[int, int]]:
    cuts = np.linspace(0, length // STRIDE, math.ceil(length / _LONGEST_CROP) + 1).round().astype(int)
    return list(pairwise((STRIDE * cuts).tolist()))


@lru_cache(maxsize=1)
def _decoded(image: ImageInfo, size: tuple[int, int]) -> NDArray[np.uint8]:
    return np.asarray(read_upright(file_of(image), size))
