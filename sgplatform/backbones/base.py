"""The backbone interface: pictures give feature maps, and boxes give features pooled from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sgplatform.backbones.pooling import pool_boxes
from sgplatform.backbones.runtime import Runtime


class Features(NamedTuple):
    maps: list[Tensor]
    """(B, C, H, W) for each level, the finest first."""
    detections: Tensor | None = None
    """(B, Q, 6) from a backbone that is a detector too: corners in fractions, score and class."""


class Backbone:
    """A frozen pretrained network. Attribute heads, pixel branches and detector heads are built on this."""

    version: str
    """Names the weights and the pooling. A head that was trained on one version cannot use another."""
    strides: Sequence[int]
    channels: Sequence[int]
    pooled_levels: Sequence[int]
    """The levels that make up a box's features."""
    runtime: Runtime
    labels: Sequence[str] = ()
    """The classes of its own `detections`."""
    fixed_size: tuple[int, int] | None = None
    """The only width and height that it takes. Without one, it takes any multiples of 32."""

    @property
    def device(self) -> torch.device:
        return self.runtime.device

    @property
    def dtype(self) -> torch.dtype:
        return self.runtime.dtype

    @property
    def feature_size(self) -> int:
        return sum(self.channels[level] for level in self.pooled_levels)

    def __call__(self, pictures: Sequence[NDArray[np.uint8]] | Tensor) -> Features:
        """RGB pictures (H, W, 3) of one size."""
        if not isinstance(pictures, Tensor):
            shape, pinned = (len(pictures), *pictures[0].shape), self.device.type == "cuda"
            batch = torch.empty(shape, dtype=torch.uint8, pin_memory=pinned)
            np.stack(pictures, out=batch.numpy())
            pictures = batch
        outputs = self.runtime(pictures)
        return Features(outputs[: len(self.strides)], *outputs[len(self.strides) :])

    def box_features(
        self, features: Features, boxes: Sequence[NDArray[np.floating]]
    ) -> list[NDArray[np.float32]]:
        """(N, feature_size) for each picture's boxes (N, 4), given as fractions of the picture."""
        padded = np.zeros((len(boxes), max(map(len, boxes)), 4), np.float32)
        for rows, its in zip(padded, boxes, strict=True):
            rows[: len(its)] = its
        maps = [features.maps[level] for level in self.pooled_levels]
        pooled = pool_boxes(maps, torch.from_numpy(padded).to(self.device)).cpu().numpy()
        return [rows[: len(its)] for rows, its in zip(pooled, boxes, strict=True)]


class Normalize(nn.Module):
    """From bytes (B, H, W, 3) to a network's input (B, 3, H, W)."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
