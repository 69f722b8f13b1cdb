"""A frozen bottleneck ResNet for inference, with batch norm folded into the convolutions."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

_BATCH_NORM_EPSILON = 1e-5
HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith(
    "AVX"
)


class Convolution:
    """Convolution, batch norm, shortcut and ReLU as one kernel: apart, they are bound by memory."""

    def __init__(
        self, weights: Mapping[str, Tensor], name: str, norm: str, stride: int, like: Tensor
    ) -> None:
        scale = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON).rsqrt()
        kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
        self.bias = (weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale).to(like)
        self.kernel = kernel.to(like).contiguous(memory_format=torch.channels_last)
        self.stride, self.padding = [stride] * 2, [kernel.shape[-1] // 2] * 2

    def __call__(self, maps: Tensor, shortcut: Tensor | None = None, *, relu: bool = True) -> Tensor:
        """May overwrite `shortcut`."""
        kernel, bias, stride, padding = self.kernel, self.bias, self.stride, self.padding
        if HAS_ONEDNN and maps.is_cpu:
            # Kernels stay unpacked: a layout packed for one picture size is very slow to redo for another.
            common = (kernel, bias, padding, stride, [1, 1], 1)
            if shortcut is None:
                return torch.ops.mkldnn._convolution_pointwise(
                    maps, *common, "relu" if relu else "none", [], ""
                )
            return torch.ops.mkldnn._convolution_pointwise_.binary(
                shortcut, maps, *common, "add", 1.0, "relu", [], ""
            )
        if relu and maps.is_cuda and maps.dtype == torch.float16:
            if shortcut is None:
                return torch.cudnn_convolution_relu(maps, kernel, bias, stride, padding, [1, 1], 1)
            return torch.cudnn_convolution_add_relu(
                maps, kernel, shortcut, 1.0, bias, stride, padding, [1, 1], 1
            )
        result = functional.conv2d(maps, kernel, bias, stride, padding)
        if shortcut is not None:
            result += shortcut
        return result.relu_() if relu else result


class Bottleneck:
    def __init__(self, weights: Mapping[str, Tensor], name: str, stride: int, like: Tensor) -> None:
        self.name = name
        self.narrow, self.spatial, self.widen = (
            Convolution(weights, f"{name}.conv{i}", f"{name}.bn{i}", stride if i == 2 else 1, like)
            for i in (1, 2, 3)
        )
        self.project = None
        if f"{name}.downsample.0.weight" in weights:
            self.project = Convolution(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride, like)

    def __call__(self, maps: Tensor) -> Tensor:
        shortcut = self.project(maps, relu=False) if self.project else maps
        return self.widen(self.spatial(self.narrow(maps)), shortcut)


def _max_pooled(maps: Tensor) -> Tensor:
    """`max_pool2d(maps, 3, 2, 1)`, which on a CPU spends most of its time on indices that nobody wants."""
    for _ in range(2):
        even, odd = maps[:, :, ::2].clone(), maps[:, :, 1::2]
        even[:, :, : odd.shape[2]].clamp_(min=odd)
        even[:, :, 1:].clamp_(min=odd[:, :, : even.shape[2] - 1])
        maps = even.transpose(2, 3)
    return maps


class FrozenResNet:
    """`weights` are named as in timm and torchvision. It takes the device and type of `like`."""

    def __init__(self, weights: Mapping[str, Tensor], like: Tensor, stages: int = 4) -> None:
        self._first = Convolution(weights, "conv1", "bn1", 2, like)
        self.stages = [self.blocks_of(weights, stage, like) for stage in range(1, stages + 1)]

    @staticmethod
    def blocks_of(weights: Mapping[str, Tensor], stage: int, like: Tensor) -> list[Bottleneck]:
        depth = len({name.split(".")[1] for name in weights if name.startswith(f"layer{stage}.")})
        strides = [1 if stage == 1 else 2] + [1] * (depth - 1)
        return [Bottleneck(weights, f"layer{stage}.{i}", stride, like) for i, stride in enumerate(strides)]

    def stem(self, pixels: Tensor) -> Tensor:
        maps = self._first(pixels)
        return _max_pooled(maps) if maps.is_cpu else functional.max_pool2d(maps, 3, 2, 1)

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        """The maps of strides 4, 8, 16 and 32."""
        maps, levels = self.stem(pixels), []
        for stage in self.stages:
            for block in stage:
                maps = block(maps)
            levels.append(maps)
        return levels
