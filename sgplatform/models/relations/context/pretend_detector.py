"""Turns annotated scenes into what a detector might find, so that the model trains on such input too."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from sgplatform.scene import Objects, SceneGraph, geometry
from sgplatform.scene.geometry import Floats

MISSED = 0.2
MOST_FALSE_FOR_EACH_TRUE = 0.8
LOOSENESS = 0.08
"""How far a side strays, as a share of the box's size. Doubtful boxes stray further."""
LIKE_LABELS = 4
_MOST_SCENES = 10_000
"""That false boxes are drawn from. Training scenes come shuffled."""


class PretendDetector:
    """Misses and loosens boxes, and adds false ones: another scene's, or a true one under a like label."""

    def __init__(self, scenes: Sequence[SceneGraph], labels: Sequence[str], likeness: Floats) -> None:
        self._labels: list[str] = []
        boxes = []
        for scene in islice(scenes, _MOST_SCENES):
            self._labels += scene.objects.labels
            boxes.append(scene.objects.boxes / scene.image.extent)
        self._boxes = np.concatenate(boxes)
        nearest = np.argsort(-likeness, axis=1, kind="stable")[:, :LIKE_LABELS]
        self._alike = {
            label: [labels[row] for row in rows] for label, rows in zip(labels, nearest, strict=True)
        }

    def __call__(self, scene: SceneGraph, random: np.random.Generator) -> SceneGraph:
        """At least one of the scene's relations survives."""
        found = random.random(len(scene.objects)) >= MISSED
        found[random.choice(scene.relations.pairs)] = True
        scene = scene.keep_objects(found)
        true, rate = scene.objects, MOST_FALSE_FOR_EACH_TRUE * random.random()
        doubled = np.flatnonzero(random.random(len(true)) < rate)
        strays = random.integers(len(self._labels), size=random.poisson(rate * len(true)))
        second_readings = (self._alike[true.labels[row]] for row in doubled)
        labels = [
            *true.labels,
            *(names[random.integers(len(names))] for names in second_readings),
            *(self._labels[row] for row in strays),
        ]
        boxes = np.concatenate([true.boxes, true.boxes[doubled], self._boxes[strays] * scene.image.extent])
        doubt = np.concatenate([random.beta(1, 2, len(true)), random.beta(2, 1, len(boxes) - len(true))]) / 2
        shifts = LOOSENESS * (0.5 + 4 * doubt[:, None]) * random.normal(size=boxes.shape)
        boxes += np.tile(geometry.sizes(boxes), 2) * shifts.clip(-0.3, 0.3)
        inside = boxes.clip(0, scene.image.extent)
        boxes = np.where((geometry.sizes(inside) > 0).all(axis=1, keepdims=True), inside, boxes)
        return replace(scene, objects=Objects(boxes, labels, 1 - doubt, "pretend"))
