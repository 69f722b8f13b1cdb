"""Run a relation model on a task and compute recall. Independent of the store."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sgplatform.evaluation.metrics import Protocol, Recall, RecallAccumulator
from sgplatform.evaluation.ranking import ScoredPairs
from sgplatform.models.relations.base import PairScores, RelationModel
from sgplatform.models.relations.selection import SIZE_FEATURE
from sgplatform.priors.statistics import Statistics
from sgplatform.progress import progress_bar
from sgplatform.scene import Relations, SceneGraph, geometry
from sgplatform.scene.geometry import Ints

OBJECTS_PER_BATCH = 1000
"""Bounds the pair scores that are in memory at once."""


def given_pairs(truth: SceneGraph) -> Ints:
    """The distinct related pairs, which the `predicate` task hands to the model."""
    return np.array(sorted(set(map(tuple, truth.relations.pairs.tolist()))), np.int64).reshape(-1, 2)


def as_prediction(
    task: str, scene: SceneGraph, scores: PairScores, predicates: Sequence[str], size_weight: float = 0
) -> ScoredPairs:
    """Rank by Pr(subject) Pr(object) salience Pr(predicate); by the last alone where the pairs are given."""
    ranked_by = scores.probabilities
    if task != "predicate":
        boxes = scene.objects.scores * geometry.area(scene.objects.boxes) ** size_weight
        ranked_by = ranked_by * (scores.salience * boxes[scores.pairs].prod(axis=1))[:, None]
    return ScoredPairs(scene.objects, scores.pairs, predicates, ranked_by)


def predict(model: RelationModel, task: str, scenes: Sequence[SceneGraph]) -> list[ScoredPairs]:
    """Predict relations between the objects of `scenes`. Their own relations are removed first."""
    pairs = [given_pairs(scene) for scene in scenes] if task == "predicate" else None
    outputs = model.score([replace(scene, relations=Relations()) for scene in scenes], pairs)
    return [
        as_prediction(task, scene, answer, model.predicates, _size_weight(model, scene))
        for scene, answer in zip(scenes, outputs, strict=True)
    ]


def _size_weight(model: RelationModel, scene: SceneGraph) -> float:
    """The calibration's exponent on box area. Detectors find objects too small to be annotated."""
    return model.card.calibration[SIZE_FEATURE] if model.is_calibrated_for(scene.objects.sources) else 0


def score_pairs(
    truths: Sequence[SceneGraph],
    scores: Sequence[PairScores],
    predicates: Sequence[str],
    protocol: Protocol,
    statistics: Statistics | None = None,
    detections: Sequence[SceneGraph] | None = None,
) -> Recall:
    """Recall of pair scores on the truths' objects, or on those of `detections`, one scene for each truth."""
    accumulator = RecallAccumulator(protocol, statistics)
    answered = zip(detections or truths, scores, strict=True)
    accumulator.add(truths, [as_prediction(protocol.task, *both, predicates) for both in answered])
    return accumulator.result()


def score_model(
    model: RelationModel,
    truths: Sequence[SceneGraph],
    protocol: Protocol,
    statistics: Statistics | None = None,
    detections: Sequence[SceneGraph] | None = None,
    *,
    progress: bool = False,
) -> Recall:
    """Recall of a model on the truths' objects, or on those of `detections`, one scene for each truth."""
    accumulator, scenes = RecallAccumulator(protocol, statistics), detections or truths
    batches = np.cumsum([len(scene.objects) for scene in scenes]) // OBJECTS_PER_BATCH
    starts = np.unique(batches, return_index=True)[1].tolist()
    with progress_bar("Scoring", len(truths), "images", show=progress) as advance:
        for start, stop in pairwise([*starts, len(truths)]):
            accumulator.add(truths[start:stop], predict(model, protocol.task, scenes[start:stop]))
            advance(stop - start)
    return accumulator.result()
