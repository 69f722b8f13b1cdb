"""Networks that export in a moment, or not at all."""

import torch
from safetensors.torch import save_file
from torch import nn

from sgplatform.backbones.network_spec import NetworkSpec, noise_examples
from sgplatform.backbones.runtime import Runtime


class Plain(nn.Module):
    def __init__(self, folder):
        super().__init__()
        with open(f"{folder}/builds", "a") as builds:  # noqa: PTH123
            builds.write("x")
        torch.manual_seed(0)
        self.layer = nn.Conv2d(3, 4, 3)

    def forward(self, pixels):
        return [self.layer(pixels.permute(0, 3, 1, 2) / 255)]


class Branching(Plain):
    def forward(self, pixels):
        return super().forward(pixels if pixels.sum() > 0 else 255 - pixels)


class Exotic(Plain):
    """Exports, with an operator that OpenVINO lacks."""

    def forward(self, pixels):
        return [torch.special.bessel_j0(*super().forward(pixels))]


class Specialised(Plain):
    """Exports, and keeps the branch that the first example took."""

    def forward(self, pixels):
        return super().forward(pixels if pixels.shape[1] < pixels.shape[2] else 255 - pixels)


def runtime_of(folder, network=Plain):
    if not (folder / "config.json").exists():
        (folder / "config.json").write_text("{}")
        save_file({}, folder / "model.safetensors")
    spec = NetworkSpec(str(folder), network, (), noise_examples())
    return Runtime(spec, torch.device("cpu"), torch.float32)
