"""The `[tiling]` table of a profile, and how it cuts a picture. Sizes are in working pixels."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from sgplatform.errors import InputError
from sgplatform.models.detectors.settings import STRIDE
from sgplatform.scene.geometry import Floats

_WHOLE_SCALE = 0.5


@dataclass(frozen=True)
class TilingSettings:
    enabled: bool = False
    long_side: int = 1500
    """A larger picture is scaled down to this before it is cut,"""
    min_scale: float = 0.25
    """but never below this share of its size. 1 is full resolution."""
    size: int = 1024
    """The most that a tile's side may be."""
    overlap: int = 96
    """The least that neighbouring tiles share."""
    whole: bool = True
    """Look at the whole picture too, for what is larger than a tile."""

    def __post_init__(self) -> None:
        if not 0 < self.min_scale <= 1:
            raise InputError(f"min_scale must be above 0 and at most 1, not {self.min_scale}")
        if not 8 * STRIDE <= self.size <= 4096:
            raise InputError(f"size must lie between {8 * STRIDE} and 4096, not {self.size}")
        if not 2 * STRIDE <= self.overlap <= self.size // 2:
            raise InputError(f"overlap must lie between {2 * STRIDE} and half of size, not {self.overlap}")

    def working_size(self, width: int, height: int) -> tuple[int, int]:
        scale = min(max(self.long_side / max(width, height), self.min_scale), 1)
        return _in_cells(width, height, scale)

    def whole_size(self, width: int, height: int) -> tuple[int, int]:
        """Half of the working size, and no more than a tile."""
        return _in_cells(width, height, min(_WHOLE_SCALE, self.size / max(width, height)))

    def sees_whole_well(self, width: int, height: int) -> bool:
        """Not so on a mosaic, which has to shrink further."""
        return _WHOLE_SCALE * max(width, height) <= self.size

    def tiles(self, width: int, height: int) -> Floats:
        """(T, 4): as few tiles as cover a picture of this working size, all alike and as small as may be."""
        spans = product(self._spans(height), self._spans(width))
        return np.array([(left, top, right, bottom) for (top, bottom), (left, right) in spans], float)

    def _spans(self, length: int) -> list[tuple[int, int]]:
        """Tiles start at multiples of the stride, so that their feature grids agree where they overlap."""
        cells, most, shared = length // STRIDE, self.size // STRIDE, math.ceil(self.overlap / STRIDE)
        count = max(math.ceil((cells - shared) / (most - shared)), 1)
        side = math.ceil((cells + (count - 1) * shared) / count)
        starts = (step * (cells - side) // max(count - 1, 1) for step in range(count))
        return [(start * STRIDE, (start + side) * STRIDE) for start in starts]


def _in_cells(width: int, height: int, scale: float) -> tuple[int, int]:
    return max(round(width * scale / STRIDE), 1) * STRIDE, max(round(height * scale / STRIDE), 1) * STRIDE
