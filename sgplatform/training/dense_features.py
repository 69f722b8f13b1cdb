"""The backbone's reduced maps of each training view, cached so that it runs once for all epochs."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from sgplatform.backbones.base import Backbone
from sgplatform.backbones.device import mixed
from sgplatform.models.detectors.dense import DenseSettings
from sgplatform.models.detectors.dense_network import PcaReduction, head_levels
from sgplatform.scene import ImageInfo, SceneGraph, geometry
from sgplatform.training.job import fingerprint
from sgplatform.training.views import View, augmented_views
from sgplatform.vector_cache import VectorCache

LARGE_AREA = 96**2 / 0.4
"""So that a visible part of 96 pixels a side makes a target of any box."""
_SAMPLED_SCENES, _SAMPLED_CELLS = 32, 400


def dense_views(image: ImageInfo, settings: DenseSettings, sides: Sequence[int]) -> Iterator[View]:
    return augmented_views(image, sides, settings.long_side / settings.short_side, settings.overhead)


class ViewFeatures:
    """Each view's reduced maps and the backbone's detections, cached for a given backbone and PCA."""

    def __init__(self, trunk: Backbone, reduction: PcaReduction) -> None:
        self._trunk, self._reduction = trunk, reduction
        basis = hashlib.sha256(save(dict(reduction.state_dict()))).hexdigest()
        self._kept = VectorCache("views", f"{trunk.version} {basis}")

    @torch.no_grad()
    def __call__(self, view: View) -> tuple[list[Tensor], Tensor]:
        if kept := self._kept.get_bytes([view.key]):
            packed = kept[view.key]
        else:
            trunk = self._trunk
            maps, detections = trunk(view.pixels())
            with mixed(trunk.device, trunk.dtype):
                tensors = self._reduction(maps[head_levels(trunk)])
            tensors.append(torch.empty(1, 0, 6) if detections is None else detections)
            packed = save({str(row): tensor.contiguous() for row, tensor in enumerate(tensors)})
            self._kept.put_bytes({view.key: packed})
        *reduced, detections = (tensor.to(self._trunk.device) for _, tensor in sorted(load(packed).items()))
        return reduced, detections


@torch.no_grad()
def fit_reduction(
    reduction: PcaReduction, trunk: Backbone, scenes: Sequence[SceneGraph], settings: DenseSettings
) -> None:
    """Fits the PCA on cells within boxes, so that small objects count as much as the sky. It is cached."""
    scenes, kept = scenes[-_SAMPLED_SCENES:], VectorCache("views", trunk.version)
    key = f"{fingerprint(scenes)} {settings.short_side} {settings.long_side}"
    if not kept.get_bytes([key]):
        random = np.random.default_rng(0)
        samples: list[list[Tensor]] = []
        for scene in scenes:
            view = next(dense_views(scene.image, settings, [settings.short_side]))
            boxes, visible = view.boxes(scene.objects.boxes)
            boxes = np.vstack([boxes[visible > 0] / (view.size * 2), [0, 0, 1, 1]])
            boxes = boxes[random.integers(len(boxes), size=_SAMPLED_CELLS)]
            x, y = (boxes[:, :2] + random.random((len(boxes), 2)) * geometry.sizes(boxes)).clip(0, 0.999).T
            samples.append(
                [
                    level[0, :, (y * level.shape[2]).astype(int), (x * level.shape[3]).astype(int)].T.cpu()
                    for level in trunk(view.pixels()).maps[head_levels(trunk)]
                ]
            )
        reduction.fit([torch.cat(rows) for rows in zip(*samples, strict=True)])
        kept.put_bytes({key: save(dict(reduction.state_dict()))})
    reduction.load_state_dict(load(kept.get_bytes([key])[key]))
