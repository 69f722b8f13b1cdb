"""A dense detector's second stage as the classifier of given boxes that SGCls needs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from sgplatform.models.detectors.dense import DenseDetector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.scene import Objects, SceneGraph


class DenseClassifier:
    """Averages the log-probabilities over the sizes that the head was trained at."""

    def __init__(self, folder: Path, name: str, device: torch.device) -> None:
        self._detector = DenseDetector(DetectorSettings(), device, folder, name)
        self.card, self.version = self._detector.card, self._detector.version

    def classify(self, scene: SceneGraph) -> SceneGraph:
        """The scene's boxes under predicted labels, and nothing else of it."""
        detector, own, logs = self._detector, self._detector.own, []
        for side in sorted(set(own.views)):
            long_side = side * own.long_side // own.short_side
            detector.settings = replace(detector.settings, short_side=side, long_side=long_side)
            logs.append(np.log(detector.probabilities(detector.read(scene.image, scene.objects)) + 1e-9))
        probabilities = np.exp(np.mean(logs, axis=0))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        labels = [self.card.vocabulary["labels"][row] for row in probabilities.argmax(axis=1)]
        objects = Objects(scene.objects.boxes, labels, probabilities.max(axis=1), self.version)
        return replace(SceneGraph(scene.image, objects), dataset=scene.dataset, split=scene.split)
