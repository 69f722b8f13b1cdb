"""Detections and box features for training and evaluation. Each is computed once and cached by content."""

import json
from dataclasses import replace
from typing import Self

import numpy as np
import torch

from sgplatform.backbones.crops import box_keys
from sgplatform.backbones.detr import DETR
from sgplatform.backbones.device import pick_device
from sgplatform.models.detectors.backbone_detector import BackboneDetector
from sgplatform.models.detectors.base import Detector
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.scene import Objects, SceneGraph
from sgplatform.scene.layers import without_rows
from sgplatform.vector_cache import VectorCache, Vectors

LEAST_SCORE = 0.05
_LEAST_SCORE_FOR_FEATURES = 0.5


class CachedDetector:
    """Of a loaded detector, or of settings, whose threshold it lowers. By default, of plain DETR."""

    def __init__(
        self, detector: Detector | DetectorSettings | None = None, device: str | torch.device | None = None
    ) -> None:
        if not isinstance(detector, Detector):
            detector = load_detector(
                replace(detector or DetectorSettings(DETR), min_score=LEAST_SCORE), device
            )
        self.detector, settings = detector, detector.settings
        size = f"{settings.short_side} {settings.long_side} {settings.precision}"
        size += str(getattr(detector, "tiling", ""))
        self._features = VectorCache("features", f"{detector.feature_version} {size}")
        choice = f"{settings.min_score} {settings.classes} {settings.rename}"
        self._detections = VectorCache("detections", f"{detector.version} {size} {choice}")

    @classmethod
    def of_backbone(cls, name: str, device: str | torch.device | None = None) -> Self:
        """For a model that needs only the features of boxes."""
        return cls(BackboneDetector(DetectorSettings(name, min_score=LEAST_SCORE), pick_device(device)))

    def features(self, scene: SceneGraph) -> Vectors:
        """(N, D), for the scene's own boxes."""
        keys = box_keys(scene)
        kept = self._features.get(keys)
        if len(kept) < len(set(keys)):
            self._run(scene)
            kept = self._features.get(keys)
        return np.array([kept[key] for key in keys], np.float32).reshape(
            len(keys), self.detector.feature_size
        )

    def detections(self, scene: SceneGraph, min_score: float = 0) -> SceneGraph:
        """The scene's image with the detector's objects alone."""
        key = str(scene.image.digest)
        if not (kept := self._detections.get_bytes([key])):
            self._run(scene)
            kept = self._detections.get_bytes([key])
        boxes, labels, scores = json.loads(kept[key])
        objects = Objects(boxes, labels, scores, self.detector.version)
        return replace(without_rows(scene), objects=objects[objects.scores >= min_score], annotated=False)

    def _run(self, scene: SceneGraph) -> None:
        """One backbone pass serves both the scene's boxes and the detected ones."""
        (result,) = self.detector.detect([self.detector.read(scene.image, scene.objects)])
        found = result.objects[len(scene.objects) :]
        count = len(scene.objects) + int((found.scores >= _LEAST_SCORE_FOR_FEATURES).sum())
        keys = box_keys(SceneGraph(scene.image, result.objects[:count]))
        self._features.put(dict(zip(keys, result.features[:count], strict=True)))
        columns = json.dumps([found.boxes.tolist(), found.labels, found.scores.tolist()])
        self._detections.put_bytes({str(scene.image.digest): columns.encode()})
