"""Post-processing: calibrate the scores of all candidate pairs, and select the relations to store."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sgplatform.models.relations.base import BoxFeatures, PairScores, RelationModel
from sgplatform.scene import Objects, Relations, SceneGraph, geometry
from sgplatform.scene.geometry import Floats, Ints, Mask
from sgplatform.scene.nms import suppressors

SAME_LABEL_IOU, ANY_LABEL_IOU = 0.65, 0.85
"""Detections that overlap this much are treated as duplicates of one object."""
NESTED_RATIO = 0.8
"""A detection this far inside another of its label is a part or member of it: no `apple on apple`."""
COMPETITOR_RATIO = 0.5
"""A competing relation, such as a second wearer of one tie, needs this fraction of the best score."""
MIN_OBJECT_SCORE = 0.85
SIZE_FEATURE = 4
"""The index of the box-size term in `calibration_features` and in the calibration weights."""
SECOND_MIN_PROBABILITY, SECOND_MIN_LIFT = 0.15, 8
"""A pair's second predicate needs this probability, and this lift over its training frequency."""


@dataclass(frozen=True)
class Selection:
    min_score: float = 0.04
    per_object: float = 1.0
    """A scene keeps at most this many related pairs for each of its objects."""
    per_subject: int = 4


def relate(
    model: RelationModel,
    scenes: Sequence[SceneGraph],
    selection: Selection | None = None,
    *,
    pairs: Sequence[Ints] | None = None,
    features: Sequence[BoxFeatures] | None = None,
) -> list[SceneGraph]:
    """The scenes with predicted relations in place of their own, best first. `pairs` are a pruner's.

    A relation's score is the chance that an annotator would write this very relation between these boxes.
    Its salience is the model's chance that they would relate the two at all.
    """
    inputs = list(map(with_rescaled_scores, scenes))
    outputs = (
        model.score(inputs, pairs) if features is None else model.score_with_features(inputs, pairs, features)
    )
    return [
        replace(scene, relations=select_relations(model, each, output, selection or Selection()))
        for scene, each, output in zip(scenes, inputs, outputs, strict=True)
    ]


def with_rescaled_scores(scene: SceneGraph) -> SceneGraph:
    """Rescale detection scores to [`MIN_OBJECT_SCORE`, 0.999].

    Scores are not comparable between detectors, and every box has already passed its detector's threshold.
    """
    objects = scene.objects
    detected = ~objects.is_human
    rescaled = (1 + objects.scores / objects.scores.max(initial=1e-9, where=detected)) / 2
    scores = np.where(detected, rescaled.clip(MIN_OBJECT_SCORE, 0.999), objects.scores)
    return replace(scene, objects=objects.replace(scores=scores))


def select_relations(
    model: RelationModel, scene: SceneGraph, output: PairScores, selection: Selection
) -> Relations:
    if not len(output.pairs):
        return Relations()
    top_predicates = output.probabilities.argmax(axis=1)
    scores = calibrated(calibration_features(scene, output, top_predicates), model.card.calibration)
    rows = suppress_redundant(scene.objects, output.pairs, top_predicates, scores, selection)
    # Annotators write `on` more often than `ride`, so the likeliest predicate alone would find no riders.
    probabilities = output.probabilities[rows]
    runners_up = probabilities * (
        probabilities >= np.maximum(SECOND_MIN_PROBABILITY, SECOND_MIN_LIFT * model.frequencies)
    )
    runners_up[np.arange(len(rows)), top_predicates[rows]] = 0
    has_second = runners_up.any(axis=1)
    top_predicates = np.concatenate([top_predicates[rows], runners_up.argmax(axis=1)[has_second]])
    rows = np.concatenate([rows, rows[has_second]])
    kept = PairScores(output.pairs[rows], output.probabilities[rows], output.salience[rows])
    scores = calibrated(calibration_features(scene, kept, top_predicates), model.card.calibration)
    predicates = [model.predicates[column] for column in top_predicates]
    order = np.argsort(-scores, kind="stable")
    relations = Relations(kept.pairs, predicates, scores, model.version, kept.salience)
    return relations[order[scores[order] >= selection.min_score]]


def calibration_features(scene: SceneGraph, output: PairScores, top_predicates: Ints) -> Floats:
    """(P, 5): log predicate probability, log salience, log box scores, a bias, and log box areas.

    The areas matter because annotators seldom mention small, distant objects.
    """
    predicate = output.probabilities[np.arange(len(top_predicates)), top_predicates]
    shares = geometry.area(scene.objects.boxes) / (scene.image.width * scene.image.height)
    scores, sizes = (each[output.pairs].prod(axis=1) for each in (scene.objects.scores, shares))
    columns = predicate, output.salience, scores, np.full(len(top_predicates), np.e), sizes
    return np.log(np.stack(columns, axis=1).clip(min=1e-12))


def calibrated(logs: Floats, calibration: Sequence[float]) -> Floats:
    """Logistic calibration on the first `len(calibration)` features, or without one the raw product."""
    if not calibration:
        return np.exp(logs[:, :3].sum(axis=1)).clip(max=1)
    return np.exp(-np.logaddexp(0, -logs[:, : len(calibration)] @ calibration))


def suppress_redundant(
    objects: Objects, pairs: Ints, top_predicates: Ints, scores: Floats, selection: Selection
) -> Ints:
    """Greedy relation NMS: the rows to keep, best first, at most one for each unordered object pair."""
    things, labels, areas = _things(objects), objects.labels, geometry.area(objects.boxes).tolist()
    limit = math.ceil(selection.per_object * len(set(things)))
    kept: list[int] = []
    joined: set[frozenset[int]] = set()
    of_subject: Counter[int] = Counter()
    best_scores: dict[tuple[int | str, int, int | str], float] = {}
    rows = np.flatnonzero(scores >= selection.min_score)
    rows = rows[~_nested(objects, pairs[rows])]
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    columns = (column.tolist() for column in (rows, pairs[rows], top_predicates[rows], scores[rows]))
    for row, (first, second), predicate, score in zip(*columns, strict=True):
        if len(kept) == limit:
            break
        subject, target = things[first], things[second]
        ends = frozenset((subject, target))
        if len(ends) == 1 or ends in joined or of_subject[subject] >= selection.per_subject:
            continue
        # Relations compete for the smaller object only: a lawn carries any number of chairs.
        small_subject = areas[first] < areas[second]
        slot = (subject, predicate, labels[second]) if small_subject else (labels[first], predicate, target)
        if score >= COMPETITOR_RATIO * best_scores.setdefault(slot, score):
            kept.append(row)
            joined.add(ends)
            of_subject[subject] += 1
    return np.array(kept, np.int64)


def _nested(objects: Objects, pairs: Ints) -> Mask:
    (first, second), labels = objects.boxes[pairs.T], np.array(objects.labels)[pairs]
    inside = geometry.intersection(first, second) >= NESTED_RATIO * np.minimum(
        *map(geometry.area, (first, second))
    )
    return inside & (labels[:, 0] == labels[:, 1]) & ~objects.is_human[pairs].any(axis=1)


def _things(objects: Objects) -> list[int]:
    """For each object, the row of the best-scored detection among its duplicates."""
    things, rows = np.arange(len(objects)), np.argsort(-objects.scores, kind="stable")
    rows = rows[~objects.is_human[rows]]
    labels = np.array(objects.labels)[rows]
    things[rows] = rows[suppressors(objects.boxes[rows], labels, SAME_LABEL_IOU, ANY_LABEL_IOU)]
    return things.tolist()
