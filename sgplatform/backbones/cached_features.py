"""A timm backbone's feature maps of whole pictures and vectors of crops, cached by content."""

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load, save
from torch import Tensor

from sgplatform.backbones.crops import crop_vectors
from sgplatform.backbones.timm_backbone import TimmBackbone, timm_levels
from sgplatform.hub.download import weights_digest
from sgplatform.images.decoding import file_of, read_upright
from sgplatform.scene import ImageInfo, SceneGraph
from sgplatform.vector_cache import VectorCache, Vectors

ROI_STRIDE = 16
"""Faster R-CNN pools at this stride: conv5_3 of VGG16."""
LONGEST_SHAPE = 5 / 3
"""Faster R-CNN's 1000 to 600."""


class CachedFeatures:
    """`name` is a timm model on the hub, or its folder. `size` is the short side of its input."""

    def __init__(self, name: str, size: int) -> None:
        self._name, self._size = name, size
        strides, channels = timm_levels(name)
        self._roi_level = max(sum(stride <= ROI_STRIDE for stride in strides) - 1, 0)
        self._last_level = len(strides) - 1
        self.map_channels, self.crop_channels = channels[self._roi_level], channels[-1]
        self._cache = VectorCache("backbone", f"{weights_digest(name)} {size}")
        self._backbones: dict[tuple[torch.device, int], TimmBackbone] = {}

    def feature_map(self, image: ImageInfo, device: torch.device, *, keep: bool) -> Tensor:
        """(C, H, W), with a mean square of 1. Only training has reason to `keep` maps, which are large."""
        key = str(image.digest)
        if cached := self._cache.get_bytes([key]):
            return load(cached[key])["map"].to(device).float()
        backbone, sides = self._backbone(device, self._roi_level), np.array([image.width, image.height])
        scale = self._size * min(1 / sides.min(), LONGEST_SHAPE / sides.max())
        width, height = (
            backbone.fixed_size or ((sides * scale / 32).round().clip(min=1).astype(int) * 32).tolist()
        )
        level = backbone([np.asarray(read_upright(file_of(image), (width, height)))]).maps[0][0].float()
        level = (level / level.square().mean().sqrt().clamp(min=1e-6)).half().contiguous()
        if keep:
            self._cache.put_bytes({key: save({"map": level.cpu()})})
        return level.float()

    def crop_features(self, scene: SceneGraph, device: torch.device) -> Vectors:
        """(N, C): the last level's mean over each box, cut out and resized."""
        backbone = self._backbone(device, self._last_level)

        def embed(crops: NDArray[np.uint8]) -> Vectors:
            return backbone(torch.from_numpy(crops)).maps[0].float().mean(dim=(2, 3)).cpu().numpy()

        vectors = crop_vectors(scene, backbone.fixed_size or (self._size, self._size), self._cache, embed)
        return np.array(vectors, np.float32).reshape(len(vectors), self.crop_channels)

    def _backbone(self, device: torch.device, level: int) -> TimmBackbone:
        if (device, level) not in self._backbones:
            self._backbones[device, level] = TimmBackbone(self._name, device, levels=[level])
        return self._backbones[device, level]
