"""The convolutional trunk of an R-CNN: a timm model, frozen or trained."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from sgplatform.backbones.device import mixed
from sgplatform.errors import ModelError
from sgplatform.hub.download import WEIGHTS, load_timm, loading, model_config, model_folder, weights_digest
from sgplatform.models.detectors.resnet import FrozenResNet

_FUSED = ("resnet50", "resnet101", "resnet152")
_NARROWING, _LEAST_CHANNELS = 4, 128


class Trunk(nn.Module):
    """Gives a map for each stride. A frozen one keeps the principal components, so that maps can be cached.

    Only a trained trunk's weights are part of the module's state.
    """

    def __init__(self, name: str, strides: Sequence[int], frozen: bool) -> None:
        super().__init__()
        self.name, self.strides, self.frozen = name, strides, frozen
        self.digest = weights_digest(name)
        with loading(name):
            config = model_config(name)
            self._fused = frozen and config["architecture"] in _FUSED
            self._mean, self._std = (
                255 * torch.tensor(config["pretrained_cfg"][key]) for key in ("mean", "std")
            )
        widths = [64 * stride for stride in strides] if self._fused else self._timm[2]
        self.channels = (
            [max(width // _NARROWING, min(width, _LEAST_CHANNELS)) for width in widths] if frozen else widths
        )
        self._resnets: dict[tuple[torch.device, torch.dtype], FrozenResNet] = {}
        if frozen:
            self.components: Any = nn.ModuleList(map(nn.Linear, widths, self.channels)).requires_grad_(False)
        else:
            from timm.layers import freeze_batch_norm_2d

            self.network = freeze_batch_norm_2d(self._timm[0])

    @cached_property
    def _timm(self) -> tuple[Any, list[int], list[int]]:
        """The network, and which of its levels have the strides, and their channels."""
        network = load_timm(self.name, features_only=True)
        by_stride = {stride: level for level, stride in enumerate(network.feature_info.reduction())}
        if not set(self.strides) <= set(by_stride) or getattr(network, "output_fmt", "NCHW") != "NCHW":
            raise ModelError(f"{self.name} is not a convolutional network with the strides {self.strides}")
        levels = [by_stride[stride] for stride in self.strides]
        channels = [network.feature_info.channels()[level] for level in levels]
        return network.to(memory_format=torch.channels_last).requires_grad_(not self.frozen), levels, channels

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
        batch = ((pixels - self._mean.to(device)) / self._std.to(device)).permute(0, 3, 1, 2)
        if self._fused:
            if (device, dtype) not in self._resnets:
                weights = load_file(model_folder(self.name) / WEIGHTS)
                self._resnets[device, dtype] = FrozenResNet(weights, batch.new_empty(0, dtype=dtype))
            by_stride = dict(zip((4, 8, 16, 32), self._resnets[device, dtype](batch.to(dtype)), strict=True))
            return [by_stride[stride] for stride in self.strides]
        network, levels, _ = self._timm
        with mixed(device, dtype):
            maps = network.to(device)(batch)
        return [maps[level] for level in levels]

    @torch.no_grad()
    def fit_components(self, pictures: Iterable[Tensor], dtype: torch.dtype) -> None:
        """Halfway to whitened: weak components are learned from sooner, and their noise stays small."""
        cells = [
            [
                level[0].flatten(1).T[torch.randperm(level[0, 0].numel())[:1024]]
                for level in self._maps(each, dtype)
            ]
            for each in pictures
        ]
        for linear, samples in zip(self.components, zip(*cells, strict=True), strict=True):
            rows = torch.cat(samples).float()
            mean = rows.mean(dim=0)
            variances, axes = torch.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
            variances, axes = variances[-linear.out_features :].clamp(min=0), axes[:, -linear.out_features :]
            gains = (variances + 1e-3 * variances.mean() + 1e-12) ** -0.25
            gains /= (gains**2 * variances).mean().sqrt() + 1e-6
            linear.weight.copy_((axes * gains).T)
            linear.bias.copy_(-linear.weight @ mean)
