"""Any object detection model of transformers, through its Auto classes."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from sgplatform.backbones.device import fast_dtype
from sgplatform.backbones.network_spec import NetworkSpec, noise_examples
from sgplatform.backbones.runtime import Runtime
from sgplatform.errors import ModelError
from sgplatform.hub.download import (
    load_pretrained,
    model_folder,
    weights_digest,
)
from sgplatform.models.detectors.base import Detections, Detector, Picture, distinct, without_features
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.detectors.transformers_modules import DetectionModule
from sgplatform.names import normalise
from sgplatform.scene.geometry import Floats

Prediction = tuple[Tensor, Tensor, Tensor]
"""For one picture: corners in fractions of the network's input, class numbers and scores."""

_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_MIN_SCORES = {
    **dict.fromkeys(("detr", "yolos", "table-transformer"), 0.7),
    **dict.fromkeys(("conditional_detr", "deformable_detr", "dab-detr"), 0.4),
    **dict.fromkeys(("grounding-dino", "mm-grounding-dino"), 0.35),
    "owlv2": 0.2,
    "owlvit": 0.1,
}
"""Softmax scores run higher than focal-loss scores, and those higher than text matches. Others get 0.5."""
_GPU_BATCH = 8


class TransformersDetector(Detector):
    """Runs with the model's own processor, in float32 unless asked for half. It keeps a fixed input size."""

    AUTO_CLASS = "AutoModelForObjectDetection"
    MODULE = DetectionModule
    EXPORTABLE = True
    HALF_PRECISIONS: tuple[str, ...] = ("half",)

    def __init__(self, settings: DetectorSettings, device: torch.device) -> None:
        from transformers import AutoConfig, AutoImageProcessor
        from transformers.models.auto import modeling_auto as auto

        name, self._device = settings.model, device
        self._config = load_pretrained(AutoConfig, name)
        kind = self._config.model_type
        if self.AUTO_CLASS == TransformersDetector.AUTO_CLASS and (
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
    def runtime(self) -> Runtime:
        first, second = (self._inputs(pixels)[0] for (pixels,) in noise_examples())
        examples = tuple(first.values()), tuple(second.values())
        arguments = self.AUTO_CLASS, tuple(first)
        spec = NetworkSpec(self.settings.model, self.MODULE, arguments, examples, exportable=self.EXPORTABLE)
        precision = "half" if self.settings.precision in self.HALF_PRECISIONS else "float32"
        return Runtime(spec, self._device, fast_dtype(self._device, precision))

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
        pixels = torch.from_numpy(np.stack([picture.pixels for picture in pictures]))
        inputs, padding = self._inputs(pixels.to(self._device))
        predictions = self._postprocess([each.float() for each in self.runtime(*inputs.values())])
        results = []
        for picture, prediction in zip(pictures, predictions, strict=True):
            corners, classes, scores = (column.cpu().numpy() for column in prediction)
            found = self.best_objects(picture, corners * padding, np.array(self.labels)[classes], scores)
            results.append(without_features(picture, found[:0] if picture.blank else found[distinct(found)]))
        return results

    def _inputs(self, pixels: Tensor) -> tuple[dict[str, Tensor], Floats]:
        """The network's inputs for bytes (B, H, W, 3), and the factors by which padding has grown them."""
        from torchvision.transforms.v2.functional import resize

        pixels = pixels.permute(0, 3, 1, 2)
        if has_one_size := "shortest_edge" not in self._size:  # a tile comes at its own size
            pixels = resize(pixels, self.input_size(*pixels.shape[:1:-1])[::-1])
        inputs = self._processor(
            images=list(pixels),
            do_resize=has_one_size,
            input_data_format="channels_first",
            return_tensors="pt",
        )
        if not getattr(self._processor, "pad_size", None):  # then nothing is padded
            inputs.pop("pixel_mask", None)
        return dict(inputs), np.tile(np.divide(inputs["pixel_values"].shape[:1:-1], pixels.shape[:1:-1]), 2)

    def _postprocess(self, outputs: Sequence[Tensor]) -> list[Prediction]:
        logits, boxes = outputs
        results = self._processor.post_process_object_detection(
            SimpleNamespace(logits=logits, pred_boxes=boxes),
            threshold=self.settings.min_score,
            target_sizes=[(1, 1)] * len(boxes),
        )
        return [(its["boxes"], its["labels"], its["scores"]) for its in results]
