"""Finds the backbone that a name stands for."""

from collections.abc import Mapping
from typing import Any

import torch

from sgplatform.backbones.base import Backbone
from sgplatform.backbones.detr import DETR, DETR_FEATURES, DetrBackbone, is_resnet_detr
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


def backbone_of(card_settings: Mapping[str, Any]) -> str | None:
    """The backbone that a model's card names. Older cards have only the version of its features."""
    return card_settings.get("backbone") or (DETR if card_settings["features"] == DETR_FEATURES else None)
