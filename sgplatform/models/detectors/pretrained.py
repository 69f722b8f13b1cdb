"""Any object detection model of transformers, through its Auto classes."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from sgplatform.errors import ModelError
from sgplatform.hub.download import (
    WEIGHTS,
    load_pretrained,
    loading,
    model_config,
    model_folder,
    weights_digest,
)
from sgplatform.models.detectors.base import Detections, Detector, Picture, distinct, without_features
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.names import normalise

Answer = tuple[Tensor, Tensor, Tensor]
"""For one picture: corners in fractions of the network's input, class numbers and scores."""

_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_MIN_SCORES = {
    **dict.fromkeys(("detr", "yolos", "table-transformer"), 0.7),
    **dict.fromkeys(("conditional_detr", "deformable_detr", "dab-detr"), 0.4),
    **dict.fromkeys(("grounding-dino", "mm-grounding-dino"), 0.35),
    "owlv2": 0.2,
    "owlvit": 0.1,
}
"""A softmax is surer of itself than a focal loss, and that than a match with a text. Others get 0.5."""
_GPU_BATCH = 8


def is_plain_detr(name: str) -> bool:
    """Whether `DetrDetector` can run it: an undilated timm ResNet of bottlenecks, and DETR's usual layers."""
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
    return as_in_timm and backbone.get("backbone") in ("resnet50", "resnet101", "resnet152")


class PretrainedDetector(Detector):
    """Runs in float32 with the model's own processor. A model that has one input size gets that size."""

    AUTO_CLASS = "AutoModelForObjectDetection"

    def __init__(self, settings: DetectorSettings, device: torch.device) -> None:
        from transformers import AutoConfig, AutoImageProcessor
        from transformers.models.auto import modeling_auto as auto

        name, self._device = settings.model, device
        self._config = load_pretrained(AutoConfig, name)
        kind = self._config.model_type
        if self.AUTO_CLASS == PretrainedDetector.AUTO_CLASS and (
            kind not in auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES
        ):
            raise ModelError(f"{name} is a {kind} model, which is not among the detectors that can be used")
        folder = model_folder(name, optional=_PROCESSOR_FILES)
        if not any((folder / file).is_file() for file in _PROCESSOR_FILES):
            raise ModelError(f"{name} has no {_PROCESSOR_FILES[0]}; save its image processor beside it")
        self._processor = load_pretrained(AutoImageProcessor, name)
        self._size = {key: side for key, side in dict(self._processor.size).items() if side}
        short = self._size.get("shortest_edge") or min(self._size.values())
        long = self._size.get("longest_edge") or max(self._size.values())
        self.settings = settings.filled(short, long, _MIN_SCORES.get(kind, 0.5))
        names = self._config.id2label
        self.labels = [normalise(names.get(index, f"class {index}")) for index in range(max(names) + 1)]
        self.version = f"{Path(name).resolve().name}@{weights_digest(name)}"
        self.batch_size = _GPU_BATCH if device.type == "cuda" else 1

    @cached_property
    def _network(self) -> Any:
        import transformers

        name, loader = self.settings.model, getattr(transformers, self.AUTO_CLASS)
        network, report = load_pretrained(loader, name, dtype=torch.float32, output_loading_info=True)
        if missing := sorted(report["missing_keys"]):  # transformers would leave them random
            raise ModelError(f"{name} is not a trained detector: its weights lack {missing[0]}")
        return network.to(self._device)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        if "shortest_edge" in self._size:
            return self.settings.size_in_cells(width, height)
        wide, high = (self._size.get(key) or self._size[f"max_{key}"] for key in ("width", "height"))
        if "width" in self._size and self._config.model_type != "owlv2":
            return wide, high
        scale = min(wide / width, high / height)  # the processor pads the rest
        return max(round(width * scale), 1), max(round(height * scale), 1)

    @torch.no_grad()
    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        from torchvision.transforms.v2.functional import resize

        pixels = torch.from_numpy(np.stack([picture.pixels for picture in pictures])).to(self._device)
        pixels = pixels.permute(0, 3, 1, 2)
        if has_one_size := "shortest_edge" not in self._size:  # a tile comes at its own size
            pixels = resize(pixels, self.input_size(*pixels.shape[:1:-1])[::-1])
        inputs = self._processor(
            images=list(pixels),
            do_resize=has_one_size,
            input_data_format="channels_first",
            return_tensors="pt",
        ).to(self._device)
        padding = np.tile(np.divide(inputs["pixel_values"].shape[:1:-1], pixels.shape[:1:-1]), 2)
        results = []
        for picture, answer in zip(pictures, self._answers(inputs), strict=True):
            corners, classes, scores = (column.cpu().numpy() for column in answer)
            found = self.best_objects(picture, corners * padding, np.array(self.labels)[classes], scores)
            results.append(without_features(picture, found[:0] if picture.blank else found[distinct(found)]))
        return results

    def _answers(self, inputs: Any) -> list[Answer]:
        unit = [(1, 1)] * len(inputs["pixel_values"])
        results = self._processor.post_process_object_detection(
            self._network(**inputs), threshold=self.settings.min_score, target_sizes=unit
        )
        return [(its["boxes"], its["labels"], its["scores"]) for its in results]
