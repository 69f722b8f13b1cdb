"""Any timm model as a backbone."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sgplatform.backbones.base import Backbone, Normalize
from sgplatform.backbones.device import fast_dtype
from sgplatform.backbones.network_spec import NetworkSpec, noise_examples
from sgplatform.backbones.runtime import Runtime
from sgplatform.errors import ModelError
from sgplatform.hub.download import load_timm, loading, model_config, weights_digest

_FINEST_STRIDE = 4


def timm_levels(name: str) -> tuple[list[int], list[int]]:
    """The stride and the channels of each of a timm model's feature maps."""
    import timm

    with loading(name), torch.random.fork_rng(devices=[]), torch.device("meta"):
        levels = timm.create_model(model_config(name)["architecture"], features_only=True).feature_info
    return levels.reduction(), levels.channels()


def levels_at(name: str, strides: Sequence[int]) -> list[int]:
    """The last level of each of these strides."""
    by_stride = {stride: level for level, stride in enumerate(timm_levels(name)[0])}
    if not set(strides) <= set(by_stride):
        raise ModelError(f"{name} is not a convolutional network with the strides {list(strides)}")
    return [by_stride[stride] for stride in strides]


class TimmBackbone(Backbone):
    """`name` is on the hub, or a folder. By default it has the model's levels from stride 4 on."""

    def __init__(
        self, name: str, device: torch.device, precision: str = "auto", levels: Sequence[int] = ()
    ) -> None:
        strides, channels = timm_levels(name)
        levels = levels or [level for level, stride in enumerate(strides) if stride >= _FINEST_STRIDE]
        self.strides, self.channels = ([column[level] for level in levels] for column in (strides, channels))
        self.pooled_levels = range(len(levels))
        self.version = f"timm-pooled@{weights_digest(name)}"
        with loading(name):
            expects = model_config(name)["pretrained_cfg"]
            if expects.get("fixed_input_size"):
                self.fixed_size = tuple(expects["input_size"][:0:-1])
        spec = NetworkSpec(name, TimmModule, (tuple(levels),), noise_examples(self.fixed_size))
        self.runtime = Runtime(spec, device, fast_dtype(device, precision))


class TimmModule(nn.Module):
    """From bytes (B, H, W, 3) to the chosen levels, each (B, C, H, W)."""

    def __init__(self, name: str, levels: Sequence[int]) -> None:
        super().__init__()
        expects = model_config(name)["pretrained_cfg"]
        self.normalize, self._levels = Normalize(expects["mean"], expects["std"]), levels
        self.network: Any = load_timm(name, features_only=True)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = self.network(self.normalize(pixels))
        channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
        return [maps[level].permute(0, 3, 1, 2) if channels_last else maps[level] for level in self._levels]
