"""The backbone of an R-CNN: a timm model, frozen or trained."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from sgplatform.backbones.device import mixed
from sgplatform.backbones.pca import fit_pca
from sgplatform.backbones.timm_backbone import TimmBackbone, TimmModule, levels_at, timm_levels
from sgplatform.errors import ModelError
from sgplatform.hub.download import weights_digest

_NARROWING, _LEAST_CHANNELS, _WHITENING = 4, 128, 0.5


class Trunk(nn.Module):
    """Gives a map for each stride. A frozen one keeps the principal components, so that maps can be cached.

    Only a trained trunk's weights are part of the module's state.
    """

    def __init__(self, name: str, strides: Sequence[int], frozen: bool) -> None:
        super().__init__()
        self.name, self.strides, self.frozen = name, strides, frozen
        self.digest = weights_digest(name)
        self._levels = levels_at(name, strides)
        widths = [timm_levels(name)[1][level] for level in self._levels]
        self._backbones: dict[tuple[torch.device, torch.dtype], TimmBackbone] = {}
        if frozen:
            self.channels = [max(width // _NARROWING, min(width, _LEAST_CHANNELS)) for width in widths]
            self.components: Any = nn.ModuleList(map(nn.Linear, widths, self.channels)).requires_grad_(False)
        else:
            from timm.layers import freeze_batch_norm_2d

            module, self.channels = TimmModule(name, self._levels), widths
            if getattr(module.network, "output_fmt", "NCHW") != "NCHW":
                raise ModelError(f"{name} is not a convolutional network, so it must stay frozen")
            self.normalize, self.network = module.normalize, freeze_batch_norm_2d(module.network)

    def forward(self, pixels: Tensor, dtype: torch.dtype) -> list[Tensor]:
        """Bytes (B, H, W, 3) give maps (B, C, H / stride, W / stride)."""
        maps = self._maps(pixels, dtype)
        if not self.frozen:
            return maps
        return [
            functional.conv2d(level, linear.weight[..., None, None].to(level), linear.bias.to(level))
            for level, linear in zip(maps, self.components, strict=True)
        ]

    def _maps(self, pixels: Tensor, dtype: torch.dtype) -> list[Tensor]:
        device = pixels.device
        if not self.frozen:
            with mixed(device, dtype):
                maps = self.network(self.normalize(pixels))
            return [maps[level] for level in self._levels]
        if (device, dtype) not in self._backbones:
            precision = "float32" if dtype == torch.float32 else "half"
            self._backbones[device, dtype] = TimmBackbone(self.name, device, precision, self._levels)
        return [level.to(dtype) for level in self._backbones[device, dtype](pixels).maps]

    @torch.no_grad()
    def fit_components(self, pictures: Iterable[Tensor], dtype: torch.dtype) -> None:
        """Partial PCA whitening, on cells sampled from these pictures."""
        cells = [
            [
                level[0].flatten(1).T[torch.randperm(level[0, 0].numel())[:1024]]
                for level in self._maps(each, dtype)
            ]
            for each in pictures
        ]
        for linear, samples in zip(self.components, zip(*cells, strict=True), strict=True):
            fit_pca(linear, torch.cat(samples), _WHITENING)
