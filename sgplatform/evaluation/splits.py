"""Scores a model, a file or the stored predictions against a stored split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgplatform.errors import InputError
from sgplatform.evaluation import sources
from sgplatform.evaluation.files import listed, read_predictions
from sgplatform.evaluation.metrics import Protocol, Recall, Tally
from sgplatform.evaluation.scoring import score_model
from sgplatform.evaluation.tasks import DETECTION_TASKS
from sgplatform.models.folder import Seen
from sgplatform.models.relations.base import RelationModel
from sgplatform.priors.model import PriorModel
from sgplatform.priors.prior import Prior
from sgplatform.priors.statistics import Statistics, statistics_of
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import human_layer, predicted_layer

if TYPE_CHECKING:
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
    recall: Recall
    baseline: Recall | None
    """Of the counts alone, on the same objects. None without training statistics."""
    unanswered: int
    """Images that the predictions or boxes lack. They count as misses."""
    trained_on: int
    """Images that the model learned from; above 0 only with `allow_seen`."""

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
            **{name: getattr(self, name) for name in ("boxes", "unanswered", "trained_on")},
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
    model runs on the file of `boxes`, else on the stored detections, else on the default detector's. In
    `sgcls`, `classifier` names the boxes. `vocabulary` is the folder with the names for a `.mat` file.
    """
    protocol = Protocol(task.casefold(), tuple(at), k)
    task, runs_model = protocol.task, not (predictions or stored)
    if (model is not None) + bool(predictions) + stored > 1:
        raise InputError("score one of a model, a file of predictions and the stored predictions")
    if boxes and not (runs_model and task in DETECTION_TASKS):
        raise InputError(f"boxes are for running a model on one of the tasks {', '.join(DETECTION_TASKS)}")
    if classifier and not (runs_model and task == "sgcls"):
        raise InputError("a classifier is for running a model on the task sgcls")
    files = {"predictions": predictions, "boxes": boxes, "classifier": classifier}
    settings = {
        "dataset": dataset,
        "split": split,
        **vars(protocol),
        "stored": stored,
        "allow_seen": allow_seen,
    }

    with store.catalog.run(
        "eval", settings | {name: str(file) for name, file in files.items() if file}
    ) as run:
        scenes = list(store.scenes(dataset, split))
        if not scenes:
            splits = ", ".join(row["split"] or "(no split)" for row in store.stats(dataset))
            raise InputError(f"dataset {dataset} has no split {split}; it has: {splits}")
        labelled = list(map(human_layer, scenes))
        wanted = [row for row, truth in enumerate(labelled) if len(truth.relations)]
        if not wanted:
            raise InputError(f"the {split} split of {dataset} has no human relations to score against")
        truths, statistics = [labelled[row] for row in wanted], _statistics_without(store, labelled)

        answers: Sequence[SceneGraph] = truths
        if file := predictions or boxes:
            in_file = read_predictions(file, labelled, vocabulary)
            answers = [in_file[row] for row in wanted]
        elif stored or task in DETECTION_TASKS:
            answers = [predicted_layer(scenes[row]) for row in wanted]
        answered = sum(bool(scene.predicted_by) for scene in answers)

        if runs_model:
            scorer = sources.relation_model(store, model, statistics, device)
            namer = (
                sources.object_classifier(store, classifier, truths[0].dataset, device)
                if task == "sgcls"
                else None
            )
            seen: Mapping[str, Seen] = {
                **scorer.seen_by_score(),
                **(namer.card.learned_from if namer else {}),
            }
            run.model = version = scorer.version
            trained_on = sources.count_seen(version, seen, truths, allow=allow_seen)
            if namer:
                answers = sources.each(namer.classify, truths, "Classifying", progress=progress)
            elif task in DETECTION_TASKS and not boxes and answered < len(truths):
                answers = sources.detect(truths, device, progress=progress)
            statistics = statistics or getattr(scorer, "statistics", {})
            recall = score_model(scorer, truths, protocol, statistics, answers, progress=progress)
        else:
            if stored and not answered:
                raise InputError(f"the {split} split of {dataset} has no stored predictions; run sgp ingest")
            names = sorted({source for scene in answers for source in scene.relations.sources})
            run.model = version = "+".join(names) or (
                f"file:{Path(predictions).name}" if predictions else "stored"
            )
            trained_on = sources.count_seen(version, sources.seen_by(store, names), truths, allow=allow_seen)
            tally = Tally(protocol, statistics)
            tally.add(truths, listed(protocol, answers, truths))
            recall = tally.result()

        objects = truths if task in ("predicate", "predcls") else answers
        result = Evaluation(
            truths[0].dataset,
            truths[0].split or split,
            protocol,
            version,
            "+".join(sorted({source for scene in objects for source in scene.objects.sources})),
            recall,
            _baseline(truths, objects, protocol, statistics),
            len(truths) - answered if file or stored else 0,
            trained_on,
        )
        run.results.update(result.as_dict(per_predicate=True))
    return result


def _statistics_without(store: "Store", truths: Sequence[SceneGraph]) -> Statistics:
    """The stored statistics count every split but val and test, and no baseline may know its answers."""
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
