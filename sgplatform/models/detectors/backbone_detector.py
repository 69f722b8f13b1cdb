"""A detector on one pass of a backbone, which also gives each box its features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from sgplatform.backbones.base import Features
from sgplatform.backbones.loading import load_backbone
from sgplatform.models.detectors.base import Detections, Detector, Picture, distinct
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.scene import Objects

_GPU_BATCH = 16


class BackboneDetector(Detector):
    """Finds what the backbone itself detects: DETR's classes, and nothing with a timm model."""

    def __init__(self, settings: DetectorSettings, device: torch.device) -> None:
        self.settings = settings.filled()
        self.backbone = load_backbone(settings.model, device, settings.precision, settings.cuda_graphs)
        self.feature_version, self.feature_size = self.backbone.version, self.backbone.feature_size
        self.version = f"{Path(settings.model).resolve().name}@{self.feature_version.rpartition('@')[2]}"
        self.labels, self._names = self.backbone.labels, np.array(self.backbone.labels)
        self.batch_size = _GPU_BATCH if device.type == "cuda" else 1

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        return self.backbone.fixed_size or self.settings.size_in_cells(width, height)

    @torch.no_grad()
    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        features = self.backbone([picture.pixels for picture in pictures])
        objects = [
            Objects.concatenate([picture.given, Objects() if picture.blank else its])
            for picture, its in zip(pictures, self._find(pictures, features), strict=True)
        ]
        boxes = [its.boxes / picture.extent for picture, its in zip(pictures, objects, strict=True)]
        return list(map(Detections, objects, self.backbone.box_features(features, boxes)))

    def _find(self, pictures: Sequence[Picture], features: Features) -> list[Objects]:
        if features.detections is None:
            return [Objects() for _ in pictures]
        return list(map(self._objects_of, pictures, features.detections.cpu().numpy()))

    def _objects_of(self, picture: Picture, rows: NDArray[np.float32]) -> Objects:
        found = self.best_objects(picture, rows[:, :4], self._names[rows[:, 5].astype(int)], rows[:, 4])
        return found[distinct(found)]
