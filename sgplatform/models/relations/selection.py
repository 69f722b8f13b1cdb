"""From scores of all candidate pairs to the few relations that a person would mention."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from sgplatform.models.relations.base import BoxFeatures, PairScores, RelationModel
from sgplatform.scene import Objects, Relations, SceneGraph, geometry
from sgplatform.scene.geometry import Floats, Ints, Mask

SAME_LABEL_IOU, ANY_LABEL_IOU = 0.65, 0.85
"""Boxes that overlap this much are taken for one thing, detected twice."""
RIVAL_SHARE = 0.5
"""A second wearer of one tie, or a second lawn under one chair, needs this share of the first's score."""


@dataclass(frozen=True)
class Selection:
    min_score: float = 0.05
    per_object: float = 1.5
    """A scene keeps at most this many relations for each of its objects."""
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
    Its salience is the chance that they would relate the two at all, if both boxes are right.
    """
    answers = (
        model.score(scenes, pairs) if features is None else model.score_with_features(scenes, pairs, features)
    )
    return [
        replace(scene, relations=chosen_relations(model, scene.objects, answer, selection or Selection()))
        for scene, answer in zip(scenes, answers, strict=True)
    ]


def chosen_relations(
    model: RelationModel, objects: Objects, answer: PairScores, selection: Selection
) -> Relations:
    if not len(answer.pairs):
        return Relations()
    named = answer.probabilities.argmax(axis=1)
    scores = calibrated(evidence(objects, answer), model.card.calibration)
    rows = uncluttered(objects, answer.pairs, named, scores, selection)
    predicates = [model.predicates[column] for column in named[rows]]
    return Relations(answer.pairs[rows], predicates, scores[rows], model.version, answer.salience[rows])


def evidence(objects: Objects, answer: PairScores) -> Floats:
    """(P, 3): the logs of the best predicate's probability, the salience, and the two boxes' scores."""
    chances = answer.probabilities.max(axis=1), answer.salience, objects.scores[answer.pairs].prod(axis=1)
    return np.log(np.stack(chances, axis=1).clip(min=1e-9))


def calibrated(logs: Floats, calibration: Sequence[float]) -> Floats:
    """A logistic function of the evidence, its bias last. Without a calibration, the product of the chances."""
    if not calibration:
        return np.exp(logs.sum(axis=1)).clip(max=1)
    return expit(logs @ calibration[:-1] + calibration[-1])


def uncluttered(objects: Objects, pairs: Ints, named: Ints, scores: Floats, selection: Selection) -> Ints:
    """Rows, best first: one relation for any two things, whichever way round and however often detected."""
    things, labels = _things(objects), objects.labels
    limit = math.ceil(selection.per_object * len(set(things)))
    kept: list[int] = []
    joined: set[frozenset[int]] = set()
    of_subject: Counter[int] = Counter()
    first_claims: dict[tuple[int | str, int, int | str], float] = {}
    order = np.argsort(-scores, kind="stable")
    for row in order[scores[order] >= selection.min_score].tolist():
        if len(kept) == limit:
            break
        (first, second), predicate, score = pairs[row].tolist(), int(named[row]), float(scores[row])
        subject, target = things[first], things[second]
        ends = frozenset((subject, target))
        if len(ends) == 1 or ends in joined or of_subject[subject] >= selection.per_subject:
            continue
        claims: list[tuple[int | str, int, int | str]] = [(subject, predicate, labels[second])]
        if _is_part(objects.boxes[second], objects.boxes[first]):
            claims.append((labels[first], predicate, target))
        if any(score < RIVAL_SHARE * first_claims.setdefault(claim, score) for claim in claims):
            continue
        kept.append(row)
        joined.add(ends)
        of_subject[subject] += 1
    return np.array(kept, np.int64)


def _is_part(box: Floats, whole: Floats) -> bool:
    """A tie has one wearer, while a lawn carries any number of chairs."""
    return bool(geometry.area(box) < geometry.area(whole))


def _things(objects: Objects) -> list[int]:
    """For each object, the row of the best-scored detection of the same thing."""
    things, labels = np.arange(len(objects)), np.array(objects.labels)
    free: Mask = ~objects.is_human
    for row in np.argsort(-objects.scores, kind="stable"):
        if free[row]:
            needed = np.where(labels == labels[row], SAME_LABEL_IOU, ANY_LABEL_IOU)
            twins = free & (geometry.iou(objects.boxes[row], objects.boxes) >= needed)
            things[twins], free[twins] = row, False
    return things.tolist()
