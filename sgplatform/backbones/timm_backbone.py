"""A frozen timm backbone: feature maps of whole pictures, and vectors of crops."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load, save
from torch import Tensor

from sgplatform.backbones.crops import crop_vectors
from sgplatform.backbones.device import fast_dtype
from sgplatform.hub.download import load_timm, loading, model_config, weights_digest
from sgplatform.images.decoding import file_of, read_upright
from sgplatform.scene import ImageInfo, SceneGraph
from sgplatform.vector_cache import VectorCache, Vectors

ROI_STRIDE = 16
"""Faster R-CNN pools at this stride: conv5_3 of VGG16."""
LONGEST_SHAPE = 5 / 3
"""Faster R-CNN's 1000 to 600."""


class Backbone:
    """`name` is a timm model on the hub, or its folder. `size` is the short side of its input."""

    def __init__(self, name: str, size: int) -> None:
        import timm

        self._name, self._size = name, size
        with loading(name), torch.device("meta"):
            config = model_config(name)
            self._architecture, self._input = config["architecture"], config["pretrained_cfg"]
            levels = timm.create_model(self._architecture, features_only=True).feature_info
        self._roi_level = max(sum(stride <= ROI_STRIDE for stride in levels.reduction()) - 1, 0)
        self.map_channels: int = levels.channels()[self._roi_level]
        self.crop_channels: int = levels.channels()[-1]
        self._fixed_size = self._input["input_size"][:0:-1] if self._input.get("fixed_input_size") else None
        self._kept = VectorCache("backbone", f"{weights_digest(name)} {size}")

    def feature_map(self, image: ImageInfo, device: torch.device, *, keep: bool) -> Tensor:
        """(C, H, W), with a mean square of 1. Only training has reason to `keep` maps, which are large."""
        key = str(image.digest)
        if kept := self._kept.get_bytes([key]):
            return load(kept[key])["map"].to(device).float()
        sides = np.array([image.width, image.height])
        scale = self._size * min(1 / sides.min(), LONGEST_SHAPE / sides.max())
        width, height = (
            self._fixed_size or ((sides * scale / 32).round().clip(min=1).astype(int) * 32).tolist()
        )
        pixels = np.array(read_upright(file_of(image), (width, height)))
        level = self._levels(pixels[None], device)[self._roi_level][0].float()
        level = (level / level.square().mean().sqrt().clamp(min=1e-6)).half().contiguous()
        if keep:
            self._kept.put_bytes({key: save({"map": level.cpu()})})
        return level.float()

    def crop_features(self, scene: SceneGraph, device: torch.device) -> Vectors:
        """(N, C): the last level's mean over each box, cut out and resized."""

        def embed(crops: NDArray[np.uint8]) -> Vectors:
            return self._levels(crops, device)[-1].float().mean(dim=(2, 3)).cpu().numpy()

        vectors = crop_vectors(scene, self._fixed_size or (self._size, self._size), self._kept, embed)
        return np.array(vectors, np.float32).reshape(len(vectors), self.crop_channels)

    @torch.no_grad()
    def _levels(self, pixels: NDArray[np.uint8], device: torch.device) -> Sequence[Tensor]:
        dtype = fast_dtype(device)
        network = self._network.to(device, dtype, memory_format=torch.channels_last)
        mean, spread = (torch.tensor(self._input[key], device=device) for key in ("mean", "std"))
        batch = (torch.from_numpy(pixels).to(device) / 255 - mean) / spread
        with torch.autocast(device.type, enabled=False):
            levels = network(batch.permute(0, 3, 1, 2).to(dtype))
        channels_last = getattr(network, "output_fmt", None) == "NHWC"
        return [level.permute(0, 3, 1, 2) for level in levels] if channels_last else levels

    @cached_property
    def _network(self) -> Any:
        return load_timm(self._name, features_only=True)
