"""Scores a model, a file or the stored predictions against a stored split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sgplatform.errors import InputError
from sgplatform.evaluation import sources
from sgplatform.evaluation.files import read_predictions
from sgplatform.evaluation.metrics import Protocol, Recall
from sgplatform.evaluation.precomputed import score_predictions
from sgplatform.evaluation.scoring import score_model
from sgplatform.evaluation.tasks import DETECTION_TASKS
from sgplatform.models.relations.base import RelationModel
from sgplatform.models.relations.prior_model import PriorModel
from sgplatform.priors.prior import Prior
from sgplatform.priors.statistics import Statistics, statistics_of
from sgplatform.progress import tracked
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import human_layer, model_output, without_rows

if TYPE_CHECKING:
    from sgplatform.ingest.profile import ProfileLike
    from sgplatform.models.detectors.loading import DetectorLike
    from sgplatform.store import Store


@dataclass(frozen=True)
class Evaluation:
    dataset: str
    split: str
    protocol: Protocol
    model: str
    """What was scored: a model's version, or the source of the predictions."""
    boxes: str
    """The source of the objects."""
    boxes_from: Literal["labels", "file", "store", "detected now", "classified now"]
    recall: Recall
    baseline: Recall | None
    """Of the frequency baseline, on the same objects. None without training statistics."""
    unanswered: int
    """Images that the predictions or boxes lack. They count as misses."""
    trained_on: int
    """Images that the model learned from; above 0 only with `allow_seen`."""
    partly_labelled: int
    """Images whose only true relations are those that people accepted or added while correcting."""

    def as_dict(self, *, per_predicate: bool = False) -> dict[str, Any]:
        """The figures in percent, and what they were measured on."""
        recall = self.recall
        return {
            **{name: getattr(self, name) for name in ("model", "dataset", "split")},
            "task": self.protocol.task,
            "k": self.protocol.k,
            **recall.figures,
            "baseline": self.baseline and self.baseline.figures,
            **{name: getattr(recall, name) for name in ("hits", "images", "rows", "zero_shot_rows")},
            **{
                name: getattr(self, name)
                for name in ("boxes", "boxes_from", "unanswered", "trained_on", "partly_labelled")
            },
            **({"per_predicate": recall.per_predicate} if per_predicate else {}),
        }


def evaluate(
    store: "Store",
    dataset: str,
    split: str = "test",
    task: str = "predcls",
    *,
    model: str | Path | RelationModel | None = None,
    predictions: str | Path | None = None,
    stored: bool = False,
    boxes: str | Path | None = None,
    detector: "DetectorLike" = None,
    profile: "ProfileLike" = None,
    classes: Sequence[str] = (),
    classifier: str | Path | None = None,
    vocabulary: str | Path | None = None,
    at: Sequence[int] = (),
    k: int = 1,
    allow_seen: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score `model` (by default the store's), a file of `predictions`, or the `stored` ones, and record it.

    `at` is each K of R@K, and `k` the predicates that a pair may have in a VRD task. In the detection tasks a
    model runs on the file of `boxes`, or on what `detector` or `profile` finds, else on the stored
    detections, else on the default detector's. In `sgcls`, `classifier` names the boxes. `vocabulary` is the
    folder with the names for a `.mat` file.
    """
    protocol = Protocol(task.casefold(), tuple(at), k)
    task, runs_model = protocol.task, not (predictions or stored)
    if (model is not None) + bool(predictions) + stored > 1:
        raise InputError("score one of a model, a file of predictions and the stored predictions")
    detects = bool(detector or profile or classes)
    if (boxes or detects) and not (runs_model and task in DETECTION_TASKS):
        raise InputError(
            f"boxes are for running a model on one of the tasks {', '.join(DETECTION_TASKS)}, "
            "and so are a detector and a profile"
        )
    if boxes and detects:
        raise InputError("give either a file of boxes, or a detector or profile")
    if classifier and not (runs_model and task == "sgcls"):
        raise InputError("a classifier is for running a model on the task sgcls")
    given: dict[str, Any] = {
        "predictions": predictions,
        "stored": stored,
        "boxes": boxes,
        "classifier": classifier,
    }
    given |= {"detector": detector, "profile": profile, "classes": ",".join(classes)}
    settings = {name: str(value) for name, value in given.items() if value}

    with store.catalog.run("eval", {"dataset": dataset, "split": split, **vars(protocol), **settings}) as run:
        truths, predicted, statistics = _read_split(store, dataset, split, predictions or boxes, vocabulary)
        unanswered = sum(not scene.predicted_by for scene in predicted)
        boxes_from: Any = "file" if predictions or boxes else "store"
        if runs_model:
            if profile and model is None:
                from sgplatform.ingest.profile import load_profile

                model = load_profile(profile).relations.model or None
            scorer = sources.relation_model(store, model, statistics, device)
            version, seen, box_classifier, box_detector = (
                scorer.version,
                scorer.training_images_for(),
                None,
                None,
            )
            if task == "sgcls":
                box_classifier = sources.object_classifier(store, classifier, truths[0].dataset, device)
                seen |= box_classifier.card.learned_from
            elif task not in DETECTION_TASKS:
                predicted = truths
            elif detects or (unanswered and not boxes):
                from sgplatform.evaluation.detection import SplitDetector

                sources.require_files(truths)
                box_detector = SplitDetector(store, profile, detector, classes, device)
                seen |= box_detector.seen | scorer.training_images_for([box_detector.version])
            else:
                seen |= sources.training_images_of(
                    store, _box_sources(predicted)
                ) | scorer.training_images_for(_box_sources(predicted))
            together = " with ".join(each.version for each in (scorer, box_classifier, box_detector) if each)
            trained_on = sources.count_leaked(together, seen, truths, allow=allow_seen)
            if box_classifier:
                predicted = list(
                    map(box_classifier.classify, tracked(truths, "Classifying", "images", show=progress))
                )
                boxes_from = "classified now"
            elif box_detector:
                predicted, boxes_from = box_detector(truths, progress=progress), "detected now"
            statistics = statistics or getattr(scorer, "statistics", {})
            recall = score_model(scorer, truths, protocol, statistics, predicted, progress=progress)
        else:
            if stored and unanswered == len(truths):
                raise InputError(f"the {split} split of {dataset} has no stored predictions; run sgp ingest")
            model_names = sorted({source for scene in predicted for source in scene.relations.sources})
            version = "+".join(model_names) or Path(predictions or "stored").name
            seen = sources.training_images_of(store, [*model_names, *_box_sources(predicted)])
            trained_on = sources.count_leaked(version, seen, truths, allow=allow_seen)
            recall = score_predictions(predicted, truths, protocol, statistics)

        objects = truths if task in ("predicate", "predcls") else predicted
        result = Evaluation(
            dataset=truths[0].dataset,
            split=truths[0].split or split,
            protocol=protocol,
            model=version,
            boxes="+".join(_box_sources(objects)),
            boxes_from="labels" if objects is truths else boxes_from,
            recall=recall,
            baseline=_baseline(truths, objects, protocol, statistics),
            unanswered=unanswered if boxes or not runs_model else 0,
            trained_on=trained_on,
            partly_labelled=sum(truth.partly_labelled for truth in truths),
        )
        run.model = version
        run.results.update(result.as_dict(per_predicate=True))
    return result


def _box_sources(scenes: Sequence[SceneGraph]) -> list[str]:
    return sorted({source for scene in scenes for source in scene.objects.sources})


def _read_split(
    store: "Store", dataset: str, split: str, file: str | Path | None, vocabulary: str | Path | None
) -> tuple[list[SceneGraph], list[SceneGraph], Statistics]:
    """The scenes with a relation to find, the file's or else the stored predictions, and the statistics."""
    scenes = sources.split_scenes(store, dataset, split)
    truths = list(map(human_layer, scenes))
    wanted = [row for row, truth in enumerate(truths) if len(truth.relations)]
    if not wanted:
        raise InputError(f"the {split} split of {dataset} has no human relations to score against")
    if file:
        predicted = read_predictions(file, truths, vocabulary)
    else:
        made = [model_output(scene) or replace(without_rows(scene), predicted_by=None) for scene in scenes]
        predicted = sources.map_labels_to_truth(truths, made)
    return (
        [truths[row] for row in wanted],
        [predicted[row] for row in wanted],
        _statistics_without(store, truths),
    )


def _statistics_without(store: "Store", truths: Sequence[SceneGraph]) -> Statistics:
    """The stored statistics minus these scenes, so that the baseline has not seen the test labels."""
    statistics = store.statistics(truths[0].dataset)
    for labels, own in statistics_of(scene for scene in truths if not scene.held_out).items():
        if labels in statistics:
            statistics[labels].add(own, -1)
    return {labels: pair for labels, pair in statistics.items() if pair.predicates}


def _baseline(
    truths: Sequence[SceneGraph], objects: Sequence[SceneGraph], protocol: Protocol, statistics: Statistics
) -> Recall | None:
    if not statistics:
        return None
    return score_model(PriorModel(Prior(statistics, balance=0)), truths, protocol, statistics, objects)
