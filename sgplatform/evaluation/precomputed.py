"""Compute recall for predictions that already exist, in a file or in the store."""

from collections.abc import Sequence

import numpy as np

from sgplatform.errors import InputError
from sgplatform.evaluation.matching import MIN_IOU
from sgplatform.evaluation.metrics import Protocol, Recall, RecallAccumulator
from sgplatform.evaluation.ranking import ScoredTriples
from sgplatform.evaluation.tasks import DETECTION_TASKS
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import Objects, Relations, SceneGraph, geometry
from sgplatform.scene.geometry import Floats

SAME_BOX_IOU, MIN_GIVEN_FRACTION = 0.8, 0.8
"""Given boxes may come back rounded or shifted by a pixel, which changes a few small ones a lot."""


def score_predictions(
    scenes: Sequence[SceneGraph],
    truths: Sequence[SceneGraph],
    protocol: Protocol,
    statistics: Statistics | None = None,
) -> Recall:
    """Recall of predicted scenes, one for each truth and in its frame."""
    if protocol.task not in DETECTION_TASKS:
        _check_boxes_are_given(scenes, truths, protocol)
    accumulator = RecallAccumulator(protocol, statistics)
    accumulator.add(truths, _scored_triples(protocol, scenes, truths))
    return accumulator.result()


def _check_boxes_are_given(
    scenes: Sequence[SceneGraph], truths: Sequence[SceneGraph], protocol: Protocol
) -> None:
    """Refuse detected boxes in a task that is defined on ground-truth boxes."""
    best = np.concatenate([overlap.max(axis=1, initial=0) for overlap in map(_overlaps, scenes, truths)])
    if len(best) and (share := np.mean(best >= SAME_BOX_IOU)) < MIN_GIVEN_FRACTION:
        instead = "relationship" if protocol.pooled else "sgdet"
        raise InputError(
            f"{protocol.task} is scored on the annotated boxes, and only {share:.0%} of the predicted "
            f"ones are among them; the task for detected boxes is {instead}"
        )


def _overlaps(scene: SceneGraph, truth: SceneGraph) -> Floats:
    return geometry.iou(scene.objects.boxes[:, None], truth.objects.boxes[None])


def _scored_triples(
    protocol: Protocol, scenes: Sequence[SceneGraph], truths: Sequence[SceneGraph]
) -> list[ScoredTriples]:
    """In `predicate`, only the relations on the given pairs count."""
    if protocol.task != "predicate":
        return [_triples(scene.objects, scene.relations) for scene in scenes]
    predictions = list(zip(map(_on_given_pairs, scenes, truths), truths, strict=True))
    if protocol.k == 1 and all(
        _rows_by_pair(predicted) == _rows_by_pair(truth.relations)
        for predicted, truth in predictions
        if len(predicted)
    ):
        rows = [
            (predicted[np.repeat(np.arange(len(predicted)), predicted.counts)], truth)
            for predicted, truth in predictions
        ]
        return [_triples(truth.objects, predicted, per_row=True) for predicted, truth in rows]
    return [_triples(truth.objects, _distinct(predicted)) for predicted, truth in predictions]


def _triples(objects: Objects, relations: Relations, *, per_row: bool = False) -> ScoredTriples:
    return ScoredTriples(objects, relations.pairs, relations.predicates, relations.scores, per_row)


def _on_given_pairs(scene: SceneGraph, truth: SceneGraph) -> Relations:
    objects, relations = scene.objects, scene.relations
    if not (len(relations) and len(truth.relations)):
        return Relations()
    overlap = _overlaps(scene, truth)
    overlap *= np.array(objects.labels)[:, None] == np.array(truth.objects.labels)[None]
    own_row_first = 1e-9 * np.eye(*overlap.shape)  # annotations may hold one box twice
    pairs = np.where(overlap.max(axis=1) >= MIN_IOU, (overlap + own_row_first).argmax(axis=1), -1)[
        relations.pairs
    ]
    return relations.replace(pairs=pairs)[
        (pairs[:, None] == truth.relations.pairs[None]).all(axis=2).any(axis=1)
    ]


def _rows_by_pair(relations: Relations) -> list[list[int]]:
    return sorted(relations.pairs.repeat(relations.counts, axis=0).tolist())


def _distinct(relations: Relations) -> Relations:
    """Each triple once, with its best score."""
    triples = list(zip(*relations.pairs.T.tolist(), relations.predicates, strict=True))
    best = {triples[row]: row for row in np.argsort(-relations.scores, kind="stable")[::-1].tolist()}
    return relations[sorted(best.values())]
