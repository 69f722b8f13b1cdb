"""Scene similarity: the idf-weighted share of the query's facts that a scene has, with a clutter penalty."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sgplatform.retrieval.pattern import SCORE_DIGITS
from sgplatform.scene import SceneGraph, geometry
from sgplatform.scene.geometry import Floats

Fact = tuple[str, ...]
"""A label, a label and an attribute, or a triple."""

# Chosen on VRD's `fit` images.
KIND_WEIGHTS = {1: 1.0, 2: 0.25, 3: 0.5}
"""By the fact's length."""
CLUTTER = 0.1
LAYOUT_SHARE = 2 / 3
"""With layout, this much of an object's weight depends on where its box is."""


def facts_of(scene: SceneGraph, renamed: Mapping[str, str]) -> dict[Fact, list[float]]:
    """For each fact, how much each of its occurrences matters, most first."""
    labels = [renamed.get(label, label) for label in scene.objects.labels]
    relations, attributes = scene.relations, scene.attributes
    salience = np.where(np.isnan(relations.salience), relations.scores, relations.salience)
    rows: list[Fact] = [(label,) for label in labels]
    rows += [
        (labels[s], name, labels[o])
        for (s, o), name in zip(relations.pairs, relations.predicates, strict=True)
    ]
    rows += [(labels[owner], name) for owner, name in zip(attributes.owners, attributes.names, strict=True)]
    prominence = np.sqrt(geometry.area(scene.objects.boxes / scene.image.extent))
    weights = (
        scene.objects.scores * prominence,
        salience * prominence[relations.pairs].min(axis=1),
        attributes.scores * prominence[attributes.owners],
    )
    facts: dict[Fact, list[float]] = {}
    for weight, fact in sorted(zip(np.concatenate(weights).tolist(), rows, strict=True), reverse=True):
        earlier = facts.setdefault(fact, [])
        earlier.append(weight / (len(earlier) + 1))  # an eighth bench adds little
    return facts


@dataclass(frozen=True)
class SceneOverlap:
    weights: dict[Fact, list[float]]
    """For each occurrence of each of the query's facts. They sum to 1."""
    places: dict[str, Floats] | None
    """With layout: the query's boxes by label, as shares of its picture."""

    @classmethod
    def of(
        cls,
        facts: Mapping[Fact, list[float]],
        stored: Mapping[Fact, int],
        images: int,
        places: dict[str, Floats] | None,
    ) -> "SceneOverlap":
        """`stored` counts each fact in the `images` searched: the rarer it is, the more it weighs."""
        weights = {
            fact: [
                one * KIND_WEIGHTS[len(fact)] * math.log1p(images / (stored.get(fact) or 1)) for one in some
            ]
            for fact, some in facts.items()
        }
        total = sum(map(sum, weights.values())) or 1
        return cls({fact: [one / total for one in some] for fact, some in weights.items()}, places)

    def bound(self, counts: Mapping[Fact, int], size: int) -> float:
        """The most that a scene scores with at most these facts of the query, and at least `size` in all."""
        shared = [one for fact, count in counts.items() for one in self.weights[fact][:count]]
        return sum(shared) * (len(shared) / max(size, len(shared), 1)) ** CLUTTER

    def score(self, facts: Counter[Fact], places: Mapping[str, Sequence[Sequence[float]]]) -> float:
        counts = {fact: facts[fact] for fact in self.weights if fact in facts}
        score = self.bound(counts, facts.total())
        if self.places is not None and score:
            lost = 0.0
            for label in self.places.keys() & places.keys():
                weights = self.weights[label,][: counts[label,]]
                overlaps = geometry.iou(self.places[label][:, None], np.array(places[label])[None]).max(
                    axis=1
                )
                lost += LAYOUT_SHARE * float(np.dot(weights, 1 - np.sort(overlaps)[::-1][: len(weights)]))
            score *= 1 - lost / self.bound(counts, 0)
        return round(score, SCORE_DIGITS)
