"""The default detector: a pretrained DETR with a ResNet backbone."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from sgplatform.errors import ModelError
from sgplatform.models.detectors.base import Detections, Detector, Picture
from sgplatform.models.detectors.detr_network import DetrNetwork
from sgplatform.models.detectors.pooling import pool_boxes
from sgplatform.models.detectors.settings import STRIDE, DetectorSettings
from sgplatform.models.device import fast_dtype
from sgplatform.models.hub import WEIGHTS, loading, model_folder, weights_digest
from sgplatform.names import normalise
from sgplatform.scene import Objects, geometry

_DUPLICATE_IOU = 0.7
_GPU_BATCH = 16


class DetrDetector(Detector):
    """A box's features are pooled from the backbone (256, 512 and 1,024 channels) and the encoder (256)."""

    def __init__(self, settings: DetectorSettings, device: torch.device) -> None:
        self._settings, self._device = settings, device
        self._folder = model_folder(settings.model)
        with loading(settings.model):
            self._config = json.loads((self._folder / "config.json").read_bytes())
            if self._config["model_type"] != "detr" or self._config.get("dilation"):
                raise ModelError(f"{settings.model} is not a DETR with an undilated ResNet backbone")
            names = self._config["id2label"]
            self.labels = [normalise(names[str(index)]) for index in range(len(names))]
        digest = weights_digest(self._folder)
        self.version = f"{Path(settings.model).resolve().name}@{digest}"
        self.feature_version = f"detr-pooled@{digest}"
        self.feature_size = 256 + 512 + 1024 + self._config["d_model"]
        self.batch_size = _GPU_BATCH if device.type == "cuda" else 1

    @cached_property
    def _network(self) -> DetrNetwork:
        dtype = fast_dtype(self._device) if self._settings.precision == "auto" else torch.float32
        with loading(self._settings.model):
            return DetrNetwork(self._config, load_file(self._folder / WEIGHTS), self._device, dtype)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """Sides are stretched to whole cells, so that few sizes occur and batches need no padding."""
        short, long = sorted((width, height))
        scale = min(self._settings.short_side / short, self._settings.long_side / long) / STRIDE
        return max(round(width * scale), 1) * STRIDE, max(round(height * scale), 1) * STRIDE

    @torch.no_grad()
    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        maps = self._network.encode(self._stacked(pictures))
        logits, boxes = self._network.decode(maps[-1])
        scores, classes = logits.softmax(dim=-1)[..., :-1].max(dim=-1)
        slots = torch.cat([boxes.clamp(0, 1), scores[..., None], classes[..., None]], dim=-1).cpu().numpy()
        objects = [
            Objects.concatenate([picture.given, self._objects(picture, its)])
            for picture, its in zip(pictures, slots, strict=True)
        ]
        padded = np.zeros((len(pictures), max(map(len, objects)), 4), np.float32)
        for rows, picture, its in zip(padded, pictures, objects, strict=True):
            rows[: len(its)] = its.boxes / picture.extent
        features = pool_boxes(maps, torch.from_numpy(padded).to(self._device)).cpu().numpy()
        return [Detections(its, rows[: len(its)]) for its, rows in zip(objects, features, strict=True)]

    def _stacked(self, pictures: Sequence[Picture]) -> torch.Tensor:
        shape = (len(pictures), *pictures[0].pixels.shape)
        batch = torch.empty(shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda")
        np.stack([picture.pixels for picture in pictures], out=batch.numpy())
        return batch.to(self._device, non_blocking=True)

    def _objects(self, picture: Picture, slots: NDArray[np.float32]) -> Objects:
        if not np.isfinite(slots).all():
            raise ModelError(f'{self.version} overflowed on {picture.image.name}; try precision = "float32"')
        if picture.blank:
            return Objects()
        slots = slots[np.argsort(-slots[:, 4], kind="stable")].astype(np.float64)
        boxes, scores, classes = (
            (slots[:, :4] * picture.extent).round(1),
            slots[:, 4],
            slots[:, 5].astype(int),
        )
        rows = np.flatnonzero((scores >= self._settings.min_score) & (geometry.sizes(boxes) > 0).all(axis=1))
        same = geometry.iou(boxes[rows, None], boxes[None, rows]) >= _DUPLICATE_IOU
        rows = rows[~np.tril(same & (classes[rows, None] == classes[None, rows]), -1).any(axis=1)]
        labels = [self.labels[index] for index in classes[rows]]
        return Objects(boxes[rows], labels, scores[rows].round(4), self.version)
