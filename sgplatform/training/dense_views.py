"""What the dense head trains on: scaled and turned pieces of pictures, whose trunk maps are kept on disk."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from sgplatform.backbones.base import Backbone
from sgplatform.backbones.device import mixed
from sgplatform.images.decoding import file_of, read_upright
from sgplatform.models.detectors.base import Picture
from sgplatform.models.detectors.dense import DenseSettings
from sgplatform.models.detectors.dense_network import Reduction, head_levels
from sgplatform.models.detectors.settings import STRIDE
from sgplatform.scene import ImageInfo, SceneGraph, geometry
from sgplatform.scene.geometry import Floats, Ints
from sgplatform.training.job import fingerprint
from sgplatform.vector_cache import VectorCache

_LONGEST_PIECE = 1280
_LEAST_VISIBLE, _LARGE_PART = 0.4, 96
"""A cut box still counts where this share of it is left, or a part of this many pixels a side."""
_SAMPLED_SCENES, _SAMPLED_CELLS = 32, 400
MIRROR, FLIP, TRANSPOSE = 1, 2, 4
_TURNS = (0, MIRROR), (0, MIRROR | FLIP | TRANSPOSE, MIRROR | FLIP, TRANSPOSE, MIRROR, FLIP | TRANSPOSE, FLIP)


@dataclass(frozen=True)
class View:
    image: ImageInfo
    size: tuple[int, int]
    """Of the scaled picture, before it is turned."""
    turn: int
    window: tuple[int, int, int, int]
    """The piece, in the turned picture."""

    @property
    def key(self) -> str:
        return f"{self.image.digest or self.image.paths} {self.size} {self.turn} {self.window}"

    def pixels(self) -> Picture:
        pixels = np.asarray(read_upright(file_of(self.image), self.size))
        pixels = pixels[:: -1 if self.turn & FLIP else 1, :: -1 if self.turn & MIRROR else 1]
        left, top, right, bottom = self.window
        return Picture(
            self.image, (pixels.swapaxes(0, 1) if self.turn & TRANSPOSE else pixels)[top:bottom, left:right]
        )

    def placed(self, boxes: Floats) -> tuple[Floats, Ints]:
        """The image's boxes in the piece's pixels, and the rows of those that can be seen there."""
        corners = boxes.reshape(-1, 2, 2) / [self.image.width, self.image.height]
        corners = np.where([self.turn & MIRROR, self.turn & FLIP], 1 - corners[:, ::-1], corners) * self.size
        whole = (corners[..., ::-1] if self.turn & TRANSPOSE else corners).reshape(-1, 4)
        origin, end = np.tile(self.window[:2], 2), np.tile(self.window[2:], 2)
        cut = whole.clip(origin, end)
        enough = geometry.area(cut) >= np.minimum(_LEAST_VISIBLE * geometry.area(whole), _LARGE_PART**2)
        rows = np.flatnonzero(enough & (geometry.sizes(cut) >= 2).all(axis=1))
        return cut[rows] - origin, rows


def views_of(image: ImageInfo, settings: DenseSettings, sides: Sequence[int]) -> Iterator[View]:
    turns = _TURNS[settings.overhead]
    for number, side in enumerate(sides):
        scale = side * min(
            1 / min(image.width, image.height),
            settings.long_side / settings.short_side / max(image.width, image.height),
        )
        width, height = (max(round(its * scale / STRIDE), 2) * STRIDE for its in (image.width, image.height))
        turn = turns[number % len(turns)]
        columns, rows = map(_spans, (height, width) if turn & TRANSPOSE else (width, height))
        for (left, right), (top, bottom) in product(columns, rows):
            yield View(image, (width, height), turn, (left, top, right, bottom))


def _spans(length: int) -> list[tuple[int, int]]:
    cuts = np.linspace(0, length // STRIDE, math.ceil(length / _LONGEST_PIECE) + 1).round().astype(int)
    return list(pairwise((STRIDE * cuts).tolist()))


class ViewMaps:
    """Each view's reduced maps and DETR's slots, computed once for a given trunk and reduction."""

    def __init__(self, trunk: Backbone, reduction: Reduction) -> None:
        self._trunk, self._reduction = trunk, reduction
        basis = hashlib.sha256(save(dict(reduction.state_dict()))).hexdigest()
        self._kept = VectorCache("views", f"{trunk.version} {basis}")

    @torch.no_grad()
    def __call__(self, view: View) -> tuple[list[Tensor], Tensor]:
        if kept := self._kept.get_bytes([view.key]):
            packed = kept[view.key]
        else:
            trunk = self._trunk
            maps, slots = trunk([view.pixels().pixels])
            with mixed(trunk.device, trunk.dtype):
                tensors = [
                    *self._reduction(maps[head_levels(trunk)]),
                    torch.empty(1, 0, 6) if slots is None else slots,
                ]
            packed = save({str(row): tensor.contiguous() for row, tensor in enumerate(tensors)})
            self._kept.put_bytes({view.key: packed})
        *reduced, slots = (tensor.to(self._trunk.device) for _, tensor in sorted(load(packed).items()))
        return reduced, slots


@torch.no_grad()
def fit_reduction(
    reduction: Reduction, trunk: Backbone, scenes: Sequence[SceneGraph], settings: DenseSettings
) -> None:
    """On cells from within boxes, so that small objects count as much as the sky. The result is kept."""
    scenes, kept = scenes[-_SAMPLED_SCENES:], VectorCache("views", trunk.version)
    key = f"{fingerprint(scenes)} {settings.short_side} {settings.long_side}"
    if not kept.get_bytes([key]):
        random = np.random.default_rng(0)
        samples: list[list[Tensor]] = []
        for scene in scenes:
            view = next(views_of(scene.image, settings, [settings.short_side]))
            boxes = np.vstack([view.placed(scene.objects.boxes)[0], view.window]) / np.tile(
                view.window[2:], 2
            )
            boxes = boxes[random.integers(len(boxes), size=_SAMPLED_CELLS)]
            x, y = (boxes[:, :2] + random.random((len(boxes), 2)) * geometry.sizes(boxes)).clip(0, 0.999).T
            samples.append(
                [
                    level[0, :, (y * level.shape[2]).astype(int), (x * level.shape[3]).astype(int)].T.cpu()
                    for level in trunk([view.pixels().pixels]).maps[head_levels(trunk)]
                ]
            )
        reduction.fit([torch.cat(rows) for rows in zip(*samples, strict=True)])
        kept.put_bytes({key: save(dict(reduction.state_dict()))})
    reduction.load_state_dict(load(kept.get_bytes([key])[key]))
