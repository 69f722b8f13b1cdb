"""Fit a logistic calibration of a relation model's scores on a detector's boxes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from sgplatform.errors import InputError
from sgplatform.models.relations.base import RelationModel
from sgplatform.models.relations.loading import network_of
from sgplatform.models.relations.selection import (
    Selection,
    calibrated,
    calibration_features,
    relate,
    suppress_redundant,
    with_rescaled_scores,
)
from sgplatform.modelzoo.folder import Seen, Trained
from sgplatform.modelzoo.settings import settings_from
from sgplatform.progress import tracked
from sgplatform.scene import Relations, SceneGraph, geometry
from sgplatform.scene.geometry import Floats, Mask
from sgplatform.scene.layers import human_layer, model_output
from sgplatform.scene.pin_matching import SAME_THING_IOU
from sgplatform.training.job import Job

MIN_PER_CLASS = 20
BINS = 10


@dataclass(frozen=True)
class CalibrationSettings:
    profile: str = "photo"
    """Its detector runs on the images that have no stored predictions."""
    min_box_score: float = 0.0
    """Above the profile's own threshold."""


def run(job: Job) -> Trained:
    if job.parent is None:
        raise InputError("name the model to calibrate with --from")
    settings = settings_from(CalibrationSettings, job.recipe.network, f"[network] of {job.recipe.name}")
    card = job.parent.card
    model = network_of(job.parent, card.name).to(job.device)

    def detected(scenes: Sequence[SceneGraph]) -> list[tuple[SceneGraph, SceneGraph]]:
        shown = tracked(scenes, "Detecting", "images", show=job.progress)
        return list(with_detections(shown, settings.min_box_score, str(job.device), settings.profile))

    training, validation = detected(job.training), detected(job.validation)
    if not training:
        raise InputError("calibration needs annotated scenes that have image files or predicted boxes")
    model.card = replace(card, calibration=_fit_calibration(model, training))
    metrics = (
        {"calibration error": round(calibration_error(*outcomes(model, validation)), 3)} if validation else {}
    )
    seen = Seen.of((truth for truth, _ in training + validation), pixels=True)
    data = {"detector": "+".join(sorted({its for _, found in training for its in found.objects.sources}))}
    learned_from = card.learned_from | {"calibration": seen}
    return replace(
        job.parent,
        card=replace(model.card, data=data, metrics=card.metrics | metrics, learned_from=learned_from),
    )


def with_detections(
    scenes: Iterable[SceneGraph], min_score: float = 0, device: str | None = None, profile: str | None = None
) -> Iterator[tuple[SceneGraph, SceneGraph]]:
    """Each scene's human labels, with the stored predictions or else the boxes of the profile's detector."""
    detector = None
    for scene in scenes:
        truth, found = human_layer(scene), model_output(scene)
        if not len(truth.relations) or truth.partly_labelled:
            continue
        if found and (len(found.objects) or scene.predicted_by):
            yield truth, found
        elif scene.image.uri:
            from sgplatform.ingest.pipeline import detector_of
            from sgplatform.models.detectors.cached import CachedDetector

            detector = detector or CachedDetector(detector_of(profile, device))
            yield truth, detector.detections(truth, min_score)


def _fit_calibration(model: RelationModel, scenes: Sequence[tuple[SceneGraph, SceneGraph]]) -> list[float]:
    """Logistic regression on the relations that selection keeps with a score threshold of 0."""
    logs, right = [np.empty((0, 5))], [np.empty(0, bool)]
    for truth, detections in scenes:
        found = with_rescaled_scores(detections)
        (output,) = model.score([found])
        if len(output.pairs):
            top_predicates = output.probabilities.argmax(axis=1)
            each = calibration_features(found, output, top_predicates)
            rows = suppress_redundant(
                found.objects, output.pairs, top_predicates, calibrated(each, ()), Selection(min_score=0)
            )
            relations = Relations(
                output.pairs[rows], [model.predicates[column] for column in top_predicates[rows]]
            )
            logs.append(each[rows])
            right.append(annotated(truth, replace(found, relations=relations)))
    signs = 2.0 * np.concatenate(right) - 1
    if min((signs > 0).sum(), (signs < 0).sum()) < MIN_PER_CLASS:
        raise InputError(
            f"calibration needs {MIN_PER_CLASS} right and as many wrong relations; "
            f"these scenes give {(signs > 0).sum()} and {(signs < 0).sum()}"
        )
    inputs = np.concatenate(logs) * signs[:, None]
    neutral = np.array([1.0, 1.0, 1.0, 0.0, 0.0])

    def loss(weights: Floats) -> tuple[float, Floats]:
        margins, drift = inputs @ weights, weights - neutral
        return drift @ drift / 2 - log_expit(margins).sum(), drift - expit(-margins) @ inputs

    # A larger weight on box scores would overfit this detector, and suppress one with lower scores.
    bounds = [(0, None), (0, None), (0, 2), (None, None), (None, None)]
    return minimize(loss, neutral, jac=True, bounds=bounds).x.round(4).tolist()


def annotated(truth: SceneGraph, predicted: SceneGraph) -> Mask:
    """For each predicted relation, whether people wrote its predicate between two boxes that match its own.

    Labels are not compared: a detector's `bicycle` is the annotator's `bike`.
    """
    same = geometry.iou(predicted.objects.boxes[:, None], truth.objects.boxes[None]) >= SAME_THING_IOU
    ours, theirs = predicted.relations, truth.relations
    ends = same[ours.subjects][:, theirs.subjects] & same[ours.objects][:, theirs.objects]
    return (ends & (np.array(ours.predicates, str)[:, None] == np.array(theirs.predicates, str))).any(axis=1)


def outcomes(model: RelationModel, scenes: Sequence[tuple[SceneGraph, SceneGraph]]) -> tuple[Floats, Mask]:
    """The score of each relation that ingest would keep, and whether it is right."""
    related = [(truth, relate(model, [found])[0]) for truth, found in scenes]
    scores = np.concatenate([scene.relations.scores for _, scene in related])
    return scores, np.concatenate([annotated(*both) for both in related])


def calibration_error(scores: Floats, right: Mask) -> float:
    """The expected calibration error, over equally wide bins of score."""
    bins = np.minimum((scores * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / max(len(scores), 1))
