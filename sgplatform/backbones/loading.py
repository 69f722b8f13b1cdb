"""Finds the backbone that a name stands for."""

import torch

from sgplatform.backbones.base import Backbone
from sgplatform.backbones.detr import DetrBackbone, is_resnet_detr
from sgplatform.backbones.timm_backbone import TimmBackbone
from sgplatform.errors import ModelError
from sgplatform.hub.download import model_config


def load_backbone(
    name: str, device: torch.device, precision: str = "auto", cuda_graphs: bool = False
) -> Backbone:
    """`name` is a model on the hub, or its folder."""
    if is_resnet_detr(name):
        return DetrBackbone(name, device, precision, cuda_graphs)
    if "architecture" in model_config(name):
        return TimmBackbone(name, device, precision)
    raise ModelError(f"{name} is no backbone: name a timm model, or a DETR with an undilated ResNet")
