"""A frozen bottleneck ResNet for inference, with batch norm folded into the convolutions."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

_BATCH_NORM_EPSILON = 1e-5
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith(
    "AVX"
)


class _Convolution:
    """Convolution, batch norm, shortcut and ReLU as one kernel: apart, they are bound by memory."""

    def __init__(
        self, weights: Mapping[str, Tensor], name: str, norm: str, stride: int, like: Tensor
    ) -> None:
        scale = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON).rsqrt()
        kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
        self._bias = (weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale).to(like)
        self._kernel = kernel.to(like).contiguous(memory_format=torch.channels_last)
        self._stride, self._padding = [stride] * 2, [kernel.shape[-1] // 2] * 2

    def __call__(self, maps: Tensor, shortcut: Tensor | None = None, *, relu: bool = True) -> Tensor:
        """May overwrite `shortcut`."""
        kernel, bias, stride, padding = self._kernel, self._bias, self._stride, self._padding
        if _HAS_ONEDNN and maps.is_cpu:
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


class _Bottleneck:
    def __init__(self, weights: Mapping[str, Tensor], name: str, stride: int, like: Tensor) -> None:
        self._narrow, self._spatial, self._widen = (
            _Convolution(weights, f"{name}.conv{i}", f"{name}.bn{i}", stride if i == 2 else 1, like)
            for i in (1, 2, 3)
        )
        self._project = None
        if f"{name}.downsample.0.weight" in weights:
            self._project = _Convolution(
                weights, f"{name}.downsample.0", f"{name}.downsample.1", stride, like
            )

    def __call__(self, maps: Tensor) -> Tensor:
        shortcut = self._project(maps, relu=False) if self._project else maps
        return self._widen(self._spatial(self._narrow(maps)), shortcut)


class FrozenResNet:
    """`weights` are named as in timm and torchvision. It takes the device and type of `like`."""

    def __init__(self, weights: Mapping[str, Tensor], like: Tensor) -> None:
        self._stem = _Convolution(weights, "conv1", "bn1", 2, like)
        self._stages = []
        for stage in range(1, 5):
            depth = len({name.split(".")[1] for name in weights if name.startswith(f"layer{stage}.")})
            strides = [1 if stage == 1 else 2] + [1] * (depth - 1)
            self._stages.append(
                [_Bottleneck(weights, f"layer{stage}.{i}", stride, like) for i, stride in enumerate(strides)]
            )

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        """The maps of strides 4, 8, 16 and 32."""
        maps, levels = functional.max_pool2d(self._stem(pixels), 3, 2, 1), []
        for stage in self._stages:
            for block in stage:
                maps = block(maps)
            levels.append(maps)
        return levels
