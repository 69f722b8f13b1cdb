"""Times evaluation against sgbench on the same predictions, in memory and from each tool's own files.

pip install --no-deps --target /tmp/sgbench sgbench tifffile
PYTHONPATH=/tmp/sgbench python benchmarks/evaluation_speed.py VRD_FOLDER

The predictions are the counts' best 100 triples with and without the graph constraint, on VRD's test boxes,
each detected twice with some noise. Both tools give R and mR at 20, 50 and 100; ours also zR and ngR.
"""

import json
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from sgbench import file as sgbench
from sgbench.pred import parse_pred

from sgplatform.evaluation.files import read_predictions
from sgplatform.evaluation.metrics import Protocol
from sgplatform.evaluation.precomputed import score_predictions
from sgplatform.evaluation.scoring import predict
from sgplatform.formats import read_scenes, write_scenes
from sgplatform.models.relations.prior_model import PriorModel
from sgplatform.priors.arrays import rows_of
from sgplatform.priors.prior import Prior
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import Objects, Relations, SceneGraph, geometry

ROUNDS = 5


def made_up(truths: Sequence[SceneGraph], model: PriorModel) -> tuple[list[SceneGraph], list[dict[str, Any]]]:
    """The predictions as our scenes, and as sgbench's lists of triplets."""
    random, ours, theirs = np.random.default_rng(0), [], []
    for truth in truths:
        boxes = truth.objects.boxes.repeat(2, axis=0)
        boxes = boxes + np.tile(geometry.sizes(boxes), 2) * random.uniform(-0.25, 0.25, boxes.shape)
        labels = np.repeat(truth.objects.labels, 2).tolist()
        objects = Objects(boxes.round(1), labels, random.uniform(0.3, 1, len(boxes)).round(4), "made-up")
        (answer,) = predict(model, "sgdet", [SceneGraph(truth.image, objects)])
        lists = {}
        for key, per_pair in (("triplets", 1), ("ng_triplets", None)):
            _, pairs, names = answer.ranked(per_pair, 100)
            lists[key] = np.column_stack([pairs, rows_of(names, model.predicates)]).tolist()
        rows = np.unique(lists["triplets"] + lists["ng_triplets"], axis=0)
        place = {tuple(pair): row for row, pair in enumerate(answer.pairs.tolist())}
        scores = [round(answer.scores[place[s, o], column], 8) for s, o, column in rows.tolist()]
        relations = Relations(
            rows[:, :2], [model.predicates[column] for column in rows[:, 2]], scores, "made-up"
        )
        ours.append(
            replace(truth, objects=objects, relations=relations, annotated=False, predicted_by="made-up")
        )
        theirs.append({"id": truth.image.name, "annotation": annotation(objects, model, "category"), **lists})
    return ours, theirs


def annotation(objects: Objects, model: PriorModel, key: str) -> list[dict[str, Any]]:
    classes = rows_of(objects.labels, model.prior.categories).tolist()
    return [{key: row, "bbox": box} for row, box in zip(classes, objects.boxes.tolist(), strict=True)]


def sgbench_truth(truth: SceneGraph, model: PriorModel) -> dict[str, Any]:
    relations = np.column_stack(
        [truth.relations.pairs, rows_of(truth.relations.predicates, model.predicates)]
    )
    boxes = annotation(truth.objects, model, "category_id")
    return {"image_id": truth.image.name, "annotations": boxes, "relations": relations.tolist()}


def race(*rivals: Callable[[], float]) -> list[tuple[float, float]]:
    """The least CPU time and the R@50 of each, over interleaved rounds."""
    timings: list[list[tuple[float, float]]] = [[] for _ in rivals]
    for _ in range(ROUNDS):
        for rival, own in zip(rivals, timings, strict=True):
            start, recall = time.process_time(), rival()
            own.append((time.process_time() - start, recall))
    return list(map(min, timings))


@click.command(help=__doc__)
@click.argument("vrd", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(vrd: Path) -> None:
    warnings.filterwarnings("ignore", "Mean of empty slice")  # sgbench, on predicates that test lacks
    statistics = statistics_of(read_scenes("vrd", vrd / "annotations_train.json"))
    truths = [scene for scene in read_scenes("vrd", vrd / "annotations_test.json") if len(scene.relations)]
    model = PriorModel(Prior(statistics, balance=0))
    scenes, images = made_up(truths, model)
    rows, parsed = [sgbench_truth(truth, model) for truth in truths], parse_pred({"images": images})

    def ours(answers: Sequence[SceneGraph]) -> float:
        return score_predictions(answers, truths, Protocol("sgdet"), statistics).figures["R@50"]

    def theirs() -> float:
        each = [
            sgbench._work((row, parsed[row["image_id"]], None, None, len(model.predicates))) for row in rows
        ]
        return 100 * float(np.mean([figures["R@50"] for figures in each]))

    with tempfile.TemporaryDirectory() as name:
        truth_file, our_file, their_file = (Path(name, file) for file in ("t.json", "p.jsonl", "p.json"))
        names = [truth.image.name for truth in truths]
        truth_file.write_text(
            json.dumps({"data": rows, "predicate_classes": model.predicates, "test_image_ids": names})
        )
        their_file.write_text(json.dumps({"images": images}))
        write_scenes("jsonl", scenes, our_file)
        results = {
            "in memory": race(lambda: ours(scenes), theirs),
            "from files": race(
                lambda: ours(read_predictions(our_file, truths)),
                lambda: 100 * sgbench.evaluate(truth_file, their_file)["R@50"],
            ),
        }
    print(
        f"{len(truths)} images, {sum(len(scene.relations) for scene in scenes):,} predicted triples; CPU time"
    )
    print(f"{'':12}{'ours':>9}{'sgbench':>9}{'ratio':>7}   R@50 ours / sgbench")
    for way, ((seconds, recall), (their_seconds, their_recall)) in results.items():
        times = f"{seconds:8.3f}s{their_seconds:8.3f}s{their_seconds / seconds:6.1f}×"
        print(f"{way:12}{times}   {recall:.2f} / {their_recall:.2f}")


if __name__ == "__main__":
    main()
