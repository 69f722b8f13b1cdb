"""What an R-CNN learns from: whole pictures, or the tiles that ingest would cut, with their boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from sgplatform.images.decoding import file_of, read_upright
from sgplatform.models.detectors.rcnn_settings import RcnnSettings
from sgplatform.priors.arrays import rows_of
from sgplatform.scene import ImageInfo, Objects, SceneGraph, geometry
from sgplatform.scene.geometry import Floats
from sgplatform.training.rcnn_loss import Targets, background_weights

_LEAST_SHOWN = 0.4
"""A tile that shows this share of an object, or that the object fills this share of, has it as an object."""
_RELATED_SHARE = 0.9


@dataclass(frozen=True)
class View:
    scene: SceneGraph
    working: tuple[int, int]
    """The width and height that the picture is decoded at."""
    window: tuple[int, ...]
    """The part of that which the network sees,"""
    size: tuple[int, int]
    """and at what size."""

    def pixels(self) -> Tensor:
        """(1, H, W, 3)."""
        part = _decoded(self.scene.image, self.working).crop(self.window)  # type: ignore[arg-type]
        return torch.from_numpy(np.array(part.resize(self.size, Image.Resampling.BILINEAR)))[None]

    def targets(self, labels: Sequence[str], *, complete: bool, mirrored: bool = False) -> Targets:
        objects, refused = self.scene.objects, self.scene.rejected_objects
        boxes, shown = self._placed(objects, mirrored)
        rejected, rejected_shown = self._placed(refused, mirrored)
        classes, rejected_classes = (rows_of(its.labels, labels) for its in (objects, refused))
        kept = (shown >= _LEAST_SHOWN) & ~objects.crowd  # the others are regions to ignore
        sure = (rejected_shown >= _LEAST_SHOWN) & (rejected_classes >= 0)
        columns: list[NDArray] = [boxes[kept], classes[kept], boxes[~kept & (shown > 0)]]
        columns += [rejected[sure], rejected_classes[sure]]
        boxed = torch.from_numpy(np.isin(labels, objects.labels))
        background = background_weights(boxed, complete=complete, partly_labelled=self.scene.partly_labelled)
        return Targets._make([*map(torch.from_numpy, columns), background])

    def _placed(self, objects: Objects, mirrored: bool) -> tuple[NDArray[np.float32], Floats]:
        """Boxes in the view's pixels, cut to it; and how much of each it shows."""
        image, window = self.scene.image, np.array(self.window)
        boxes = (objects.boxes / image.extent).clip(0, 1) * (self.working * 2)
        boxes = (boxes - np.tile(window[:2], 2)) * np.tile(self.size / geometry.sizes(window), 2)
        inside = boxes.clip(0, self.size * 2)
        shown = geometry.area(inside) / geometry.area(boxes).clip(1e-9, np.prod(self.size))
        if mirrored:
            inside[:, [0, 2]] = self.size[0] - inside[:, [2, 0]]
        return inside.astype(np.float32), shown * (geometry.sizes(inside).min(axis=1) >= 1)


def views_of(scene: SceneGraph, settings: RcnnSettings) -> list[View]:
    original, tiling = (scene.image.width, scene.image.height), settings.tiles()
    if not tiling.enabled:
        size = settings.for_ingest().size_in_cells(*original)
        return [View(scene, size, (0, 0, *size), size)]
    working = tiling.working_size(*original)
    views = [
        View(scene, working, (left, top, right, bottom), (right - left, bottom - top))
        for left, top, right, bottom in tiling.tiles(*working).tolist()
    ]
    if tiling.whole and len(views) > 1:
        views.append(View(scene, working, (0, 0, *working), tiling.whole_size(*working)))
    return views


def boxes_only_related(scenes: Sequence[SceneGraph]) -> bool:
    """Whether nearly every object is in a relation, as when annotators box just what they want to relate."""
    whole = [scene for scene in scenes if not scene.partly_labelled]
    related = sum(len(np.unique(scene.relations.pairs)) for scene in whole)
    return related > _RELATED_SHARE * sum(len(scene.objects) for scene in whole)


@lru_cache(maxsize=1)
def _decoded(image: ImageInfo, size: tuple[int, int]) -> Image.Image:
    return read_upright(file_of(image), size)
