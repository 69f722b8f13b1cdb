"""LPG's attribute inputs, from the multi-label head on a backbone's box features."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from sgplatform.backbones.crops import box_keys
from sgplatform.errors import ModelError
from sgplatform.locations import bundled
from sgplatform.models.attributes.head import AttributeHead
from sgplatform.models.detectors.base import Detections
from sgplatform.models.detectors.cached import CachedDetector
from sgplatform.modelzoo.folder import CARD, Seen
from sgplatform.scene import SceneGraph
from sgplatform.vector_cache import VectorCache, Vectors


class PredictedAttributes:
    """`model` is a bundled attribute model, or the folder of one."""

    def __init__(self, model: str) -> None:
        folder = bundled("models") / model
        self._head = AttributeHead(folder if (folder / CARD).is_file() else Path(model))
        self.names, self.digest = self._head.names, int(self._head.version.rpartition("@")[2], 16)
        self.learned_from = Seen()
        for seen in self._head.card.learned_from.values():
            self.learned_from |= seen
        self._kept = VectorCache("attributes", self._head.version)

    def scores(self, scene: SceneGraph) -> Vectors:
        """(N, A). A scene without pixels has none."""
        if not (scene.image.paths and len(scene.objects)):
            return np.zeros((len(scene.objects), len(self.names)), np.float32)
        keys = [key + label for key, label in zip(box_keys(scene), scene.objects.labels, strict=True)]
        kept = self._kept.get(keys)
        if len(kept) < len(set(keys)):
            with torch.random.fork_rng(devices=[]):  # loading the detector must not move the run's seed
                found = Detections(scene.objects, self._detector.features(scene))
            scores = self._head.score(self._detector.detector.read(scene.image), found)
            kept = dict(zip(keys, scores.astype(np.float32), strict=True))
            self._kept.put(kept)
        return np.array([kept[key] for key in keys])

    @cached_property
    def _detector(self) -> CachedDetector:
        if self._head.backbone is None:
            raise ModelError(f"{self._head.version} names no backbone for its features; train it again")
        return CachedDetector.of_backbone(self._head.backbone)
