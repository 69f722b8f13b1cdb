"""Augmentation that simulates detector errors on annotated scenes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from sgplatform.scene import Objects, SceneGraph, geometry
from sgplatform.scene.geometry import Floats

MISS_RATE = 0.2
MAX_FALSE_POSITIVE_RATE = 0.8
BOX_NOISE = 0.08
"""Noise on each side, as a fraction of the box's size. Low-confidence boxes get more."""
SIMILAR_LABELS = 4
_MAX_SCENES = 10_000
"""The number of scenes to sample false positives from. Training scenes come shuffled."""


class SimulatedDetector:
    """Drop and jitter boxes, and add false positives: other scenes' boxes, and mislabelled duplicates."""

    def __init__(self, scenes: Sequence[SceneGraph], labels: Sequence[str], similarity: Floats) -> None:
        self._labels: list[str] = []
        boxes = []
        for scene in islice(scenes, _MAX_SCENES):
            self._labels += scene.objects.labels
            boxes.append(scene.objects.boxes / scene.image.extent)
        self._boxes = np.concatenate(boxes)
        nearest = np.argsort(-similarity, axis=1, kind="stable")[:, :SIMILAR_LABELS]
        self._similar = {
            label: [labels[row] for row in rows] for label, rows in zip(labels, nearest, strict=True)
        }

    def __call__(self, scene: SceneGraph, random: np.random.Generator) -> SceneGraph:
        """At least one of the scene's relations survives."""
        found = random.random(len(scene.objects)) >= MISS_RATE
        found[random.choice(scene.relations.pairs)] = True
        scene = scene.keep_objects(found)
        true, rate = scene.objects, MAX_FALSE_POSITIVE_RATE * random.random()
        duplicated = np.flatnonzero(random.random(len(true)) < rate)
        foreign = random.integers(len(self._labels), size=random.poisson(rate * len(true)))
        similar_labels = (self._similar[true.labels[row]] for row in duplicated)
        labels = [
            *true.labels,
            *(names[random.integers(len(names))] for names in similar_labels),
            *(self._labels[row] for row in foreign),
        ]
        boxes = np.concatenate(
            [true.boxes, true.boxes[duplicated], self._boxes[foreign] * scene.image.extent]
        )
        uncertainty = (
            np.concatenate([random.beta(1, 2, len(true)), random.beta(2, 1, len(boxes) - len(true))]) / 2
        )
        shifts = BOX_NOISE * (0.5 + 4 * uncertainty[:, None]) * random.normal(size=boxes.shape)
        boxes += np.tile(geometry.sizes(boxes), 2) * shifts.clip(-0.3, 0.3)
        inside = boxes.clip(0, scene.image.extent)
        boxes = np.where((geometry.sizes(inside) > 0).all(axis=1, keepdims=True), inside, boxes)
        return replace(scene, objects=Objects(boxes, labels, 1 - uncertainty, "simulated"))
