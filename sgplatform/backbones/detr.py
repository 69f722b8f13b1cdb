"""DETR with a ResNet (Carion et al. 2020), as a backbone that is a detector too."""

import numpy as np
import torch
from safetensors import safe_open

from sgplatform.backbones.base import Backbone
from sgplatform.backbones.detr_module import DetrModule
from sgplatform.backbones.device import fast_dtype
from sgplatform.backbones.network_spec import Inputs, Int8Plan, NetworkSpec, noise_examples
from sgplatform.backbones.runtime import Runtime
from sgplatform.hub.download import WEIGHTS, loading, model_config, model_folder, weights_digest
from sgplatform.images.decoding import read_upright
from sgplatform.images.samples import sample_photos
from sgplatform.names import normalise

DETR = "facebook/detr-resnet-50"
DETR_FEATURES = "detr-pooled@830f5e2e"
"""Its `version`, which the bundled heads were trained on."""
_FLOAT_LAYERS = 6
"""The stem, the first block and the layer after it. In int8 they would double the maps' error."""
_CALIBRATION_SIZE = 512, 448


def is_resnet_detr(name: str) -> bool:
    """Whether it is a DETR with the usual layers, on an undilated timm ResNet of bottlenecks."""
    config = model_config(name)
    backbone = config.get("backbone_config") or config
    usual = {"model_type": "detr", "activation_function": "relu", "position_embedding_type": "sine"}
    if config.get("dilation") or backbone.get("output_stride") not in (None, 32) or "id2label" not in config:
        return False
    if any(config.get(key, value) != value for key, value in usual.items()):
        return False
    with loading(name), safe_open(model_folder(name) / WEIGHTS, "pt") as weights:
        names = weights.keys()
    as_in_timm = "model.backbone.conv_encoder.model.layer1.0.conv3.weight" in names
    every_level = len(backbone.get("out_indices") or range(4)) == 4
    return as_in_timm and every_level and backbone.get("backbone") in ("resnet50", "resnet101", "resnet152")


class DetrBackbone(Backbone):
    """Its levels are the ResNet's four stages and the encoder. Boxes are pooled from all but the fourth."""

    strides = (4, 8, 16, 32, 32)
    pooled_levels = (0, 1, 2, 4)

    def __init__(
        self, name: str, device: torch.device, precision: str = "auto", cuda_graphs: bool = False
    ) -> None:
        config = model_config(name)
        with loading(name):
            self.labels = [normalise(config["id2label"][str(row)]) for row in range(len(config["id2label"]))]
            self.channels = (256, 512, 1024, 2048, config["d_model"])
        self.version = f"detr-pooled@{weights_digest(name)}"
        # Only for these weights is the cost of int8 in recall known.
        wants_int8 = precision == "auto" and self.version == DETR_FEATURES
        int8 = Int8Plan(_calibration, _FLOAT_LAYERS) if wants_int8 else None
        spec = NetworkSpec(name, DetrModule, (cuda_graphs and device.type == "cuda",), noise_examples(), int8)
        self.runtime = Runtime(spec, device, fast_dtype(device, precision))


def _calibration() -> list[Inputs]:
    pictures = (np.array(read_upright(path, _CALIBRATION_SIZE)) for path in sample_photos())
    return [(torch.from_numpy(pixels)[None],) for pixels in pictures]
