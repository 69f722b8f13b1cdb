"""Puts a task's question to a relation model, and scores the answer. Knows no store."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sgplatform.evaluation.metrics import Protocol, Recall, Tally
from sgplatform.evaluation.ranking import ScoredPairs
from sgplatform.evaluation.tasks import DETECTION_TASKS
from sgplatform.models.relations.base import PairScores, RelationModel
from sgplatform.models.relations.selection import evidence
from sgplatform.priors.statistics import Statistics
from sgplatform.progress import progress_bar
from sgplatform.scene import Relations, SceneGraph
from sgplatform.scene.geometry import Ints

OBJECTS_PER_BATCH = 1000
"""Bounds the pair scores that are in memory at once."""


def given_pairs(truth: SceneGraph) -> Ints:
    """The distinct related pairs, which the `predicate` task hands to the model."""
    return np.array(sorted(set(map(tuple, truth.relations.pairs.tolist()))), np.int64).reshape(-1, 2)


def as_prediction(
    task: str,
    scene: SceneGraph,
    scores: PairScores,
    predicates: Sequence[str],
    calibration: Sequence[float] = (),
) -> ScoredPairs:
    """Rank by Pr(subject) Pr(object) salience Pr(predicate); by the last alone where the pairs are given."""
    ranked_by = scores.probabilities
    if calibration and len(scores.pairs):
        others = evidence(scene, scores, ranked_by.argmax(axis=1))[:, 1 : len(calibration)] @ calibration[1:]
        ranked_by = ranked_by ** calibration[0] * np.exp(others)[:, None]
    elif task != "predicate":
        ranked_by = ranked_by * (scores.salience * scene.objects.scores[scores.pairs].prod(axis=1))[:, None]
    return ScoredPairs(scene.objects, scores.pairs, predicates, ranked_by)


def predict(model: RelationModel, task: str, scenes: Sequence[SceneGraph]) -> list[ScoredPairs]:
    """The model's answers on the objects of `scenes`. It is never shown their relations."""
    pairs = [given_pairs(scene) for scene in scenes] if task == "predicate" else None
    answers = model.score([replace(scene, relations=Relations()) for scene in scenes], pairs)
    return [
        as_prediction(task, scene, answer, model.predicates, _calibration_for(model, task, scene))
        for scene, answer in zip(scenes, answers, strict=True)
    ]


def _calibration_for(model: RelationModel, task: str, scene: SceneGraph) -> Sequence[float]:
    """On the boxes of the very detector that a model was calibrated for, its calibrated scores rank."""
    fits = task in DETECTION_TASKS and model.is_calibrated_for(scene.objects.sources)
    return model.card.calibration if fits else ()


def score_pairs(
    truths: Sequence[SceneGraph],
    scores: Sequence[PairScores],
    predicates: Sequence[str],
    protocol: Protocol,
    statistics: Statistics | None = None,
    detections: Sequence[SceneGraph] | None = None,
) -> Recall:
    """Recall of pair scores on the truths' objects, or on those of `detections`, one scene for each truth."""
    tally = Tally(protocol, statistics)
    answered = zip(detections or truths, scores, strict=True)
    tally.add(truths, [as_prediction(protocol.task, *both, predicates) for both in answered])
    return tally.result()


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
    tally, scenes = Tally(protocol, statistics), detections or truths
    batches = np.cumsum([len(scene.objects) for scene in scenes]) // OBJECTS_PER_BATCH
    starts = np.unique(batches, return_index=True)[1].tolist()
    with progress_bar("Scoring", len(truths), "images", show=progress) as advance:
        for start, stop in pairwise([*starts, len(truths)]):
            tally.add(truths[start:stop], predict(model, protocol.task, scenes[start:stop]))
            advance(stop - start)
    return tally.result()
