"""A ResNet's later stages in 8-bit integers, which an x86 CPU multiplies up to twice as fast as bfloat16.

Each channel of each map has its own step, which is folded into the weights on either side of it. The first
stage stays in floating point: its faint textures made most of the error.
"""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from sgplatform.models.detectors.resnet import Bottleneck, Convolution, FrozenResNet

_QUANTILES = (0.7, 0.7, 0.9, 1.0)
"""For each stage, the share of pictures whose peak must fit. Late channels fire seldom, and must not clip."""
_SIGNED_ZERO = 128


class _ByteConvolution:
    """`source` and `target` are rows of steps and means. An output under zero is cut off, which is ReLU."""

    def __init__(self, exact: Convolution, source: Tensor, target: Tensor, zero: int = 0) -> None:
        steps, means = source
        kernel = exact.kernel * steps[:, None, None]
        largest = 127 if torch.cpu._is_vnni_supported() else 63  # or a sum of two products overflows 16 bits
        gains = (kernel.abs().amax(dim=(1, 2, 3)) / largest).clamp(min=1e-12)
        rounded = (kernel / gains[:, None, None, None]).round_()
        mean_error = (kernel.sum(dim=(2, 3)) - gains[:, None] * rounded.sum(dim=(2, 3))) @ (means / steps)
        gains, self._bias, self._zero = gains / target[0], (exact.bias + mean_error) / target[0], zero
        self._shape = (exact.stride, exact.padding, [1, 1], 1)
        # Packed for this size, a kernel suits all but the tiniest. Without one, it is repacked at each call.
        packed = torch.ops.onednn.qconv_prepack(
            rounded.to(torch.int8).contiguous(), gains, 1.0, 0, *self._shape, [1, len(steps), 64, 64]
        )
        self._weights = (1.0, 0, packed, gains, torch.zeros(len(gains), dtype=torch.int64))

    def __call__(self, maps: Tensor) -> Tensor:
        return torch.ops.onednn.qconv_pointwise(
            maps, *self._weights, self._bias, *self._shape, 1.0, self._zero, None, "none", [], ""
        )

    def add_to(self, shortcut: Tensor, maps: Tensor, scale: float, zero: int) -> Tensor:
        output = (1.0, 0, None, scale, zero)
        return torch.ops.onednn.qconv2d_pointwise.binary(
            maps, *self._weights, shortcut, self._bias, *self._shape, *output, "sum", None, "relu", [], None
        )


class _ByteBottleneck:
    def __init__(self, exact: Bottleneck, source: Tensor, ranges: Mapping[str, Tensor]) -> None:
        narrow, spatial, self.output = (ranges[f"{exact.name}.{part}"] for part in (1, 2, 3))
        self._narrow = _ByteConvolution(exact.narrow, source, narrow)
        self._spatial = _ByteConvolution(exact.spatial, narrow, spatial)
        self._widen = _ByteConvolution(exact.widen, spatial, self.output)
        self._project = None
        if exact.project:
            self._scale = float(ranges[f"{exact.name}.shortcut"])
            self._project = _ByteConvolution(exact.project, source, self.output * self._scale, _SIGNED_ZERO)

    def __call__(self, maps: Tensor) -> Tensor:
        shortcut = (self._project(maps), self._scale, _SIGNED_ZERO) if self._project else (maps, 1.0, 0)
        return self._widen.add_to(shortcut[0], self._spatial(self._narrow(maps)), *shortcut[1:])


class Int8ResNet(FrozenResNet):
    """`ranges` are from `measure_ranges`, on the same weights."""

    def __init__(self, weights: Mapping[str, Tensor], like: Tensor, ranges: Mapping[str, Tensor]) -> None:
        super().__init__(weights, like, stages=1)
        source = ranges[f"{self.stages[0][-1].name}.3"]
        self._per_step = (1 / source[0])[:, None, None]
        self._bytes: list[list[_ByteBottleneck]] = []
        for stage in (2, 3, 4):
            self._bytes.append([])
            for exact in self.blocks_of(weights, stage, like.float()):
                self._bytes[-1].append(block := _ByteBottleneck(exact, source, ranges))
                source = block.output

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        levels = super().__call__(pixels)
        maps = _as_bytes(levels[0], self._per_step)
        for stage in self._bytes:
            for block in stage:
                maps = block(maps)
            levels.append(maps.to(pixels.dtype).mul_(block.output[0, :, None, None].to(pixels.dtype)))
        return levels


def _as_bytes(maps: Tensor, per_step: Tensor) -> Tensor:
    """A few rows at a time, so that the passes over them stay in the cache."""
    result = torch.empty_like(maps, dtype=torch.uint8)
    for rows, target in zip(maps.split(8, dim=2), result.split(8, dim=2), strict=True):
        target.copy_(rows.to(torch.float32, copy=True).mul_(per_step).add_(0.5).clamp_(max=255))
    return result


@torch.no_grad()
def measure_ranges(network: FrozenResNet, pictures: Iterable[Tensor]) -> dict[str, Tensor]:
    """The step and the mean of each channel, from normalised pictures (1, 3, H, W)."""
    seen: dict[str, list[Tensor]] = {}

    def note(name: str, maps: Tensor) -> Tensor:
        cells = maps[0].permute(1, 2, 0).flatten(0, 1)
        peaks, means = cells.abs().amax(dim=0).float(), cells.mean(dim=0, dtype=torch.float32)
        seen.setdefault(name, []).append(torch.stack([peaks, means]))
        return maps

    for pixels in pictures:
        maps = network.stem(pixels)
        for block in (block for stage in network.stages for block in stage):
            shortcut = maps
            if block.project:
                shortcut = note(f"{block.name}.shortcut", block.project(maps, relu=False))
            inner = note(f"{block.name}.2", block.spatial(note(f"{block.name}.1", block.narrow(maps))))
            maps = note(f"{block.name}.3", block.widen(inner, shortcut))

    ranges = {}
    for stage, quantile in zip(network.stages, _QUANTILES, strict=True):
        # A shortcut is added in place, so the outputs of a stage's blocks share their steps.
        shared = _steps([seen[f"{block.name}.3"] for block in stage], quantile)
        for name in (f"{block.name}.{part}" for block in stage for part in (1, 2, 3)):
            steps = shared if name.endswith("3") else _steps([seen[name]], quantile)
            ranges[name] = torch.stack([steps, torch.stack(seen[name])[:, 1].mean(dim=0)])
        name = f"{stage[0].name}.shortcut"
        ranges[name] = (_peaks(seen[name], quantile) / 127 / shared).quantile(0.99)
    return ranges


def _peaks(seen: list[Tensor], quantile: float) -> Tensor:
    peaks = torch.stack(seen)[:, 0].quantile(quantile, dim=0)
    return peaks.clamp(min=0.7 * peaks.median())


def _steps(maps: Sequence[list[Tensor]], quantile: float) -> Tensor:
    """Drawn towards the widest channel's, since a quiet channel may be loud on another picture."""
    peaks = torch.stack([_peaks(each, quantile) for each in maps]).amax(dim=0)
    return peaks**0.7 * peaks.max() ** 0.3 / 255
