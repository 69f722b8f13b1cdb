"""From scores of all candidate pairs to the few relations that a person would mention."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sgplatform.models.relations.base import BoxFeatures, PairScores, RelationModel
from sgplatform.scene import Objects, Relations, SceneGraph, geometry
from sgplatform.scene.geometry import Floats, Ints, Mask

SAME_LABEL_IOU, ANY_LABEL_IOU = 0.65, 0.85
"""Detected boxes that overlap this much are taken for one thing."""
NESTED_SHARE = 0.8
"""A detected box this far inside one of its own label is a part or a member of it: no `apple on apple`."""
RIVAL_SHARE = 0.5
"""A second wearer of one tie, or a second lawn under one chair, needs this share of the first's score."""
LEAST_TRUST = 0.85
SIZE = 4
"""The column of `evidence`, and the weight of a calibration, for the size of the boxes."""
_ROWS_AT_ONCE = 128
TELLING_CHANCE, TELLING_LIFT = 0.15, 8
"""A pair's second predicate must be this likely, and this many times likelier than it is in general."""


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
    shown = list(map(accepted, scenes))
    answers = (
        model.score(shown, pairs) if features is None else model.score_with_features(shown, pairs, features)
    )
    return [
        replace(scene, relations=chosen_relations(model, each, answer, selection or Selection()))
        for scene, each, answer in zip(scenes, shown, answers, strict=True)
    ]


def accepted(scene: SceneGraph) -> SceneGraph:
    """The scene with its detection scores on one scale, on which even the weakest box is probably right.

    The boxes have passed their detector's threshold, and one detector's 0.4 is another's 0.99.
    """
    objects = scene.objects
    detected = ~objects.is_human
    trust = (1 + objects.scores / objects.scores.max(initial=1e-9, where=detected)) / 2
    scores = np.where(detected, trust.clip(LEAST_TRUST, 0.999), objects.scores)
    return replace(scene, objects=objects.replace(scores=scores))


def chosen_relations(
    model: RelationModel, scene: SceneGraph, answer: PairScores, selection: Selection
) -> Relations:
    if not len(answer.pairs):
        return Relations()
    named = answer.probabilities.argmax(axis=1)
    scores = calibrated(evidence(scene, answer, named), model.card.calibration)
    rows = uncluttered(scene.objects, answer.pairs, named, scores, selection)
    # Annotators write `on` more often than `ride`, so the likeliest predicate alone would find no riders.
    chances = answer.probabilities[rows]
    telling = chances * (chances >= np.maximum(TELLING_CHANCE, TELLING_LIFT * model.shares))
    telling[np.arange(len(rows)), named[rows]] = 0
    has_second = telling.any(axis=1)
    named = np.concatenate([named[rows], telling.argmax(axis=1)[has_second]])
    rows = np.concatenate([rows, rows[has_second]])
    kept = PairScores(answer.pairs[rows], answer.probabilities[rows], answer.salience[rows])
    scores = calibrated(evidence(scene, kept, named), model.card.calibration)
    predicates = [model.predicates[column] for column in named]
    order = np.argsort(-scores, kind="stable")
    relations = Relations(kept.pairs, predicates, scores, model.version, kept.salience)
    return relations[order[scores[order] >= selection.min_score]]


def evidence(scene: SceneGraph, answer: PairScores, named: Ints) -> Floats:
    """(P, 5): the logs of the named predicate's probability, the salience and the two boxes' scores; a
    constant; and the log of the boxes' shares of the picture, since nobody mentions what is far away."""
    predicate = answer.probabilities[np.arange(len(named)), named]
    shares = geometry.area(scene.objects.boxes) / (scene.image.width * scene.image.height)
    scores, sizes = (each[answer.pairs].prod(axis=1) for each in (scene.objects.scores, shares))
    columns = predicate, answer.salience, scores, np.full(len(named), np.e), sizes
    return np.log(np.stack(columns, axis=1).clip(min=1e-12))


def calibrated(logs: Floats, calibration: Sequence[float]) -> Floats:
    """A logistic function of as much evidence as has weights. Uncalibrated, the product of the chances."""
    if not calibration:
        return np.exp(logs[:, :3].sum(axis=1)).clip(max=1)
    return np.exp(-np.logaddexp(0, -logs[:, : len(calibration)] @ calibration))


def uncluttered(objects: Objects, pairs: Ints, named: Ints, scores: Floats, selection: Selection) -> Ints:
    """Rows, best first: one relation for any two things, whichever way round and however often detected."""
    things, labels, areas = _things(objects), objects.labels, geometry.area(objects.boxes).tolist()
    limit = math.ceil(selection.per_object * len(set(things)))
    kept: list[int] = []
    joined: set[frozenset[int]] = set()
    of_subject: Counter[int] = Counter()
    first_claims: dict[tuple[int | str, int, int | str], float] = {}
    rows = np.flatnonzero(scores >= selection.min_score)
    rows = rows[~_nested(objects, pairs[rows])]
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    columns = (column.tolist() for column in (rows, pairs[rows], named[rows], scores[rows]))
    for row, (first, second), predicate, score in zip(*columns, strict=True):
        if len(kept) == limit:
            break
        subject, target = things[first], things[second]
        ends = frozenset((subject, target))
        if len(ends) == 1 or ends in joined or of_subject[subject] >= selection.per_subject:
            continue
        # The smaller of the two is the one that is claimed: a lawn carries any number of chairs.
        small_subject = areas[first] < areas[second]
        claim = (subject, predicate, labels[second]) if small_subject else (labels[first], predicate, target)
        if score >= RIVAL_SHARE * first_claims.setdefault(claim, score):
            kept.append(row)
            joined.add(ends)
            of_subject[subject] += 1
    return np.array(kept, np.int64)


def _nested(objects: Objects, pairs: Ints) -> Mask:
    (first, second), labels = objects.boxes[pairs.T], np.array(objects.labels)[pairs]
    inside = geometry.intersection(first, second) >= NESTED_SHARE * np.minimum(
        *map(geometry.area, (first, second))
    )
    return inside & (labels[:, 0] == labels[:, 1]) & ~objects.is_human[pairs].any(axis=1)


def _things(objects: Objects) -> list[int]:
    """For each object, the row of the best-scored detection of the same thing."""
    things, labels = list(range(len(objects))), np.array(objects.labels)
    rows = np.argsort(-objects.scores, kind="stable")
    rows = rows[~objects.is_human[rows]]
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        better, worse = rows[start : start + _ROWS_AT_ONCE], rows[start:]
        needed = np.where(labels[better, None] == labels[worse], SAME_LABEL_IOU, ANY_LABEL_IOU)
        twins = np.triu(geometry.iou(objects.boxes[better, None], objects.boxes[worse]) >= needed, 1)
        for first, second in np.argwhere(twins).tolist():
            row, twin = int(better[first]), worse[second]
            if things[row] == row and things[twin] == twin:
                things[twin] = row
    return things
