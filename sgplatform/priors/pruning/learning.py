"""Fit the default pruner, and set its thresholds by cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from sgplatform.priors.arrays import Arrays, pack
from sgplatform.priors.pruning.base import MISS_MARGIN
from sgplatform.priors.pruning.features import (
    DISJOINT,
    arrangements,
    box_features,
    candidates,
    label_keys,
    reach_needed,
)
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Floats, Ints, Mask

_FOLDS = 5
_MAX_SCENES = 5000
_MAX_CANDIDATES = 2_000_000
_CANDIDATE_MISS_FRACTION = 1 / 16
"""The fraction of the allowed misses that candidate generation may use, to keep its radius small."""
_MIN_REACH = 1.5
_DISJOINT_SAMPLE = 8
"""Disjoint negatives are subsampled by this factor, and weighted up by the same."""
_POSITIVE_WEIGHT = 10
"""The weight of positives. It focuses the fit on low-probability pairs, where the threshold lies."""
_BOX_PENALTY, _LABEL_PENALTY = 10.0, 100.0


class _Examples(NamedTuple):
    boxes: Floats
    keys: Ints
    relations: Floats | Ints
    """How many annotated rows join the pair."""
    weights: Floats


def learn(scenes: Sequence[SceneGraph], recall: float) -> Arrays | None:
    """The fields of `DefaultPruner`, or None if there are too few relations to validate the target."""
    random = np.random.default_rng(0)
    scenes = sorted(
        (scene for scene in scenes if len(_related(scene)[0])), key=lambda scene: scene.image.name
    )
    chosen = random.permutation(len(scenes))[:_MAX_SCENES].tolist()
    needed = [_reaches_needed(scenes[row]) for row in chosen]
    if len(chosen) < 2 * _FOLDS or _allowed_misses(sum(map(len, needed)), recall) < 0:
        return None
    quantile = 1 - (1 - recall) * MISS_MARGIN * _CANDIDATE_MISS_FRACTION
    reach = np.quantile(np.concatenate(needed), quantile, axis=0, method="higher").clip(min=_MIN_REACH)

    categories = sorted({label for row in chosen for label in scenes[row].objects.labels})
    row_of = {label: row for row, label in enumerate(categories)}
    examples: dict[int, _Examples] = {}
    pairs = 0.0
    for row in chosen:
        if pairs < _MAX_CANDIDATES or len(examples) < 2 * _FOLDS:
            examples[row] = _examples(scenes[row], row_of, reach, random)
            pairs += examples[row].weights.sum()
    # Consecutive file names tend to share a place and an annotator, so the folds are contiguous.
    in_order = [examples[row] for row in sorted(examples)]
    folds = np.repeat(
        np.arange(len(in_order)) * _FOLDS // len(in_order), [len(each.keys) for each in in_order]
    )
    boxes, keys, relations, weights = map(np.concatenate, zip(*in_order, strict=True))
    total = sum(map(len, needed[: len(examples)]))
    if (allowed := _allowed_misses(total, recall) - (total - relations.sum())) < 0:
        return None

    distinct_keys, columns = np.unique(keys.ravel(), return_inverse=True)
    labels = sparse.csr_array((np.ones(keys.size), columns, np.arange(len(keys) + 1) * keys.shape[1]))
    features = sparse.hstack([sparse.csr_array(boxes), labels], format="csr")
    penalties = np.repeat([_BOX_PENALTY, _LABEL_PENALTY], [boxes.shape[1], len(distinct_keys)])
    plain = features[:, : boxes.shape[1]]

    def fit(rows: Mask | slice) -> tuple[Floats, Floats]:
        related = relations[rows] > 0
        targets = related, np.where(related, _POSITIVE_WEIGHT, weights[rows])
        return _regress(features[rows], *targets, penalties), _regress(plain[rows], *targets, _BOX_PENALTY)

    held_out = np.empty((2, len(keys)))
    for fold in (folds == number for number in range(_FOLDS)):
        with_labels, without = fit(~fold)
        by_boxes = boxes[fold] @ without
        held_out[:, fold] = np.logaddexp(features[fold] @ with_labels, by_boxes), by_boxes
    with_labels, without = fit(slice(None))
    return {
        "categories": pack(categories),
        "reach": reach,
        "box_weights": np.stack([with_labels[: len(without)], without], axis=1).reshape(-1, 2, 2),
        "keys": distinct_keys,
        "key_weights": with_labels[len(without) :],
        "thresholds": np.sort(np.repeat(held_out, relations.astype(int), axis=1))[:, int(allowed)].copy(),
    }


def _allowed_misses(relations: int, recall: float) -> int:
    """The miss budget, reduced if needed so that the recall target holds with 95% confidence."""
    misses = np.arange(int(relations * (1 - recall) * MISS_MARGIN) + 1)
    return int((special.bdtr(misses, relations, 1 - recall) <= 0.05).sum()) - 1


def _related(scene: SceneGraph) -> tuple[Ints, Ints]:
    """Related pairs and their counts, without self-relations, which no pruner keeps."""
    distinct = scene.relations.subjects != scene.relations.objects
    return scene.relations.pairs[distinct], scene.relations.counts[distinct]


def _reaches_needed(scene: SceneGraph) -> Floats:
    pairs, counts = _related(scene)
    return np.repeat(reach_needed(scene.objects.boxes, pairs), counts, axis=0)


def _examples(
    scene: SceneGraph, row_of: dict[str, int], reach: Floats, random: np.random.Generator
) -> _Examples:
    boxes, classes = scene.objects.boxes, np.array([row_of[label] for label in scene.objects.labels])
    pairs = candidates(boxes, reach)
    related, counts = _related(scene)
    pair_keys, related_keys = pairs @ [len(boxes), 1], related @ [len(boxes), 1]
    found = np.isin(related_keys, pair_keys)
    relations = np.bincount(np.searchsorted(pair_keys, related_keys[found]), counts[found], len(pairs))

    arrangement = arrangements(*boxes[pairs.T])
    disjoint = arrangement == DISJOINT
    weights = np.where(disjoint & (relations == 0), _DISJOINT_SAMPLE, 1.0)
    used = random.random(len(pairs)) * weights < 1
    columns = np.stack([column[used] for column in box_features(boxes, classes, pairs, arrangement)], axis=1)
    by_side = columns[:, :, None] * np.stack([~disjoint, disjoint], axis=1)[used, None]
    subjects, objects = classes[pairs[used].T]
    keys = label_keys(subjects, objects, arrangement[used], len(row_of))
    return _Examples(by_side.reshape(len(keys), 2 * columns.shape[1]), keys, relations[used], weights[used])


def _regress(features: sparse.csr_array, related: Mask, weights: Floats, penalties: Floats | float) -> Floats:
    """L2-regularised logistic regression, with diagonal preconditioning."""
    scale = 1 / np.sqrt(penalties + 0.03 * (weights @ features.power(2)))

    def loss(scaled: Floats) -> tuple[float, Floats]:
        fitted = scaled * scale
        logits = features @ fitted
        value = weights @ (np.logaddexp(0, logits) - related * logits) + (penalties * fitted) @ fitted / 2
        return value, ((weights * (special.expit(logits) - related)) @ features + penalties * fitted) * scale

    start = np.zeros(len(scale))
    return scale * optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x
