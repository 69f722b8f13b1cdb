"""Retrains AVR and LPG under each switch, and prints the ablation tables beside the published figures.

python benchmarks/paper_tables.py DATA --vrd-images DIR --lu DIR --aug-images DIR

DATA holds vrd/ and aug/. A paper whose images are not given is left out. docs/papers.md has the results.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
import torch

from sgplatform.backbones.device import pick_device
from sgplatform.evaluation.files import read_predictions
from sgplatform.evaluation.metrics import Protocol
from sgplatform.evaluation.scoring import given_pairs, score_model, score_pairs
from sgplatform.formats import read_scenes
from sgplatform.models.detectors.box_classifier import ObjectClassifier
from sgplatform.models.relations.base import RelationModel
from sgplatform.models.relations.loading import network_of
from sgplatform.models.relations.prior_model import PriorModel
from sgplatform.modelzoo.folder import Trained
from sgplatform.priors.prior import Prior
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import SceneGraph
from sgplatform.training.job import Job, hold_out
from sgplatform.training.recipes import read_recipe

Figures = dict[tuple[str, str], list[float]]
"""By table and row."""

TABLE_2 = "AVR Table 2, predicate detection | k=1, R@50 | k=70, R@50/100"
TABLE_3 = "AVR Table 3, k={} | Phrase R@50/100 | Relationship R@50/100"
ABLATION = "LPG Tables VI to IX, {} | R@50/150/250 | mR@50/150/250"
PUBLISHED: dict[str, dict[str, Sequence[float]]] = {
    TABLE_2: {
        "Fb": (38.07, 80.82, 90.01),
        "Fc": (48.77, 86.68, 93.79),
        "Fv": (51.75, 89.94, 95.92),
        "Fv+Fb": (52.36, 90.35, 95.99),
        "Fb+Fc": (),
        "Baseline": (54.54, 91.47, 96.65),
        "Priori_ds": (51.59, 82.51, 87.65),
        "Priori_rw": (51.87, 88.71, 94.30),
        "Baseline+Priori_ds": (53.99, 82.46, 87.46),
        "Baseline+Priori_rw": (55.61, 90.73, 95.72),
    },
    TABLE_3.format(1): {
        "Baseline": (23.25, 28.25, 17.53, 21.08),
        "Baseline+Priori_rw": (24.46, 30.21, 19.15, 23.15),
        "Baseline+Priori_rw+Att": (29.33, 33.27, 22.83, 25.41),
    },
    TABLE_3.format(70): {
        "Baseline": (25.19, 32.11, 19.08, 24.95),
        "Baseline+Priori_rw": (25.79, 33.72, 20.37, 26.27),
        "Baseline+Priori_rw+Att": (34.51, 41.36, 27.35, 32.96),
    },
    ABLATION.format("PredCls"): {
        "LPG": (40.1, 55.0, 57.8, 22.4, 29.5, 31.1),
        "w/o Attr": (24.2, 36.7, 38.5, 6.3, 9.4, 10.1),
        "w/o ABS": (33.1, 47.1, 49.7, 18.3, 24.8, 26.3),
        "w/o LP": (15.9, 21.2, 22.1, 7.0, 8.3, 8.7),
        "1 layer": (29.0, 42.0, 44.5, 12.0, 15.8, 16.6),
        "3 layers": (29.9, 44.5, 47.2, 9.9, 13.9, 15.3),
        "learned ranking": (),
    },
    ABLATION.format("SGCls"): {
        "LPG": (24.9, 33.6, 35.3, 14.5, 17.2, 18.3),
        "w/o Attr": (16.1, 24.5, 25.9, 5.5, 8.0, 8.6),
        "w/o ABS": (21.1, 31.8, 33.7, 11.5, 16.4, 17.4),
        "w/o LP": (9.38, 13.8, 14.5, 2.4, 3.1, 3.7),
        "1 layer": (19.1, 28.2, 30.5, 7.6, 11.3, 12.1),
        "3 layers": (16.5, 23.9, 25.5, 9.2, 12.2, 13.8),
        "learned ranking": (),
    },
}
DIFFERENCES = {
    "AVR": "Scored on the 300 `score` images of VRD's test set. Pixels are learned from its 700 `fit` "
    "images, labels from those and train. Table 3 is on Lu's R-CNN boxes, not on AVR's detector.",
    "LPG": "63 predicates, this copy's split, and predicted attributes. The published rows for 1 and 3 "
    "layers seem to be without ABS, since their row for 2 layers equals that one.",
}
BRANCHES = {"Fb": "spatial", "Fc": "semantic", "Fv": "visual"}
AVR_ROWS = ("Baseline", "Fv+Fb", "Fv", "Fb+Fc", "Fc", "Fb", "Priori")
LPG_ROWS: dict[str, dict[str, Any]] = {
    "LPG": {},
    "w/o Attr": {"network.attributes": "none"},
    "w/o ABS": {"network.pruner": "iou"},
    "w/o LP": {"network.locality": False},
    "1 layer": {"network.layers": 1},
    "3 layers": {"network.layers": 3},
    "learned ranking": {"network.ranking": "learned"},
}


@dataclass(frozen=True)
class Setup:
    data: Path
    vrd_images: Path | None
    lu: Path | None
    aug_images: Path | None
    backbone: str
    short_side: int
    crop: int
    scenes: int | None

    def fitted(self, recipe: str, settings: Mapping[str, Any], scenes: Sequence[SceneGraph]) -> Trained:
        plan = read_recipe(recipe, settings)
        training, validation = hold_out(scenes, plan.schedule.validation)
        trained = Job(plan, training, validation, statistics_of(training), device_for(settings)).run()
        click.echo(
            f"{recipe} {settings}: {len(trained.card.curves)} epochs, {trained.card.metrics}", err=True
        )
        return trained


def device_for(settings: Mapping[str, Any]) -> torch.device:
    """AVR without pixels is too small to gain from a GPU, and would hold up the jobs that do."""
    return pick_device(None if settings.get("network.visual", True) else "cpu")


@cache
def vrd_scenes(setup: Setup) -> tuple[list[SceneGraph], list[SceneGraph]]:
    folder = setup.data / "vrd"
    parts = json.loads((folder / "pixel_split.json").read_text())
    test = {
        s.image.name: s for s in read_scenes("vrd", folder / "annotations_test.json", images=setup.vrd_images)
    }
    fit, score = ([test[name] for name in parts[part][: setup.scenes]] for part in ("fit", "score"))
    return [*read_scenes("vrd", folder / "annotations_train.json")][: setup.scenes] + fit, score


def predicate_figures(model: RelationModel, truths: Sequence[SceneGraph]) -> list[float]:
    scores = model.score(truths, [given_pairs(truth) for truth in truths])
    one, every = (
        score_pairs(truths, scores, model.predicates, Protocol("predicate", k=k)).figures for k in (1, 70)
    )
    return [one["R@50"], every["R@50"], every["R@100"]]


def avr_figures(setup: Setup, row: str) -> Figures:
    """The rows that one training gives. The prior and attention are switched when scoring."""
    training, truths = vrd_scenes(setup)
    if row == "Priori":
        priors = {name: Prior(statistics_of(training), balance=λ) for name, λ in (("ds", 0), ("rw", 0.5))}
        return {(TABLE_2, f"Priori_{n}"): predicate_figures(PriorModel(p), truths) for n, p in priors.items()}
    whole = row == "Baseline"
    switches: dict[str, Any] = {branch: whole or name in row for name, branch in BRANCHES.items()}
    switches |= {
        "attention": whole,
        "prior": False,
        "backbone": setup.backbone,
        "short_side": setup.short_side,
    }
    settings = {f"network.{key}": value for key, value in switches.items()}
    model = network_of(setup.fitted("avr", settings, training), row).to(device_for(settings))
    for truth in truths:
        model.example(truth)  # caches the feature map, which every variant reads
    figures = {(TABLE_2, row): predicate_figures(model, truths)}
    if not whole:
        return figures
    for name, balance in (("ds", 0), ("rw", 0.5)):
        model.settings = replace(model.settings, prior=True, balance=balance)
        figures[TABLE_2, f"Baseline+Priori_{name}"] = predicate_figures(model, truths)
    if setup.lu:
        boxes = read_predictions(setup.lu / "data" / "objectDetRCNN.mat", truths, setup.data / "vrd")
        for name in PUBLISHED[TABLE_3.format(1)]:
            model.settings = replace(model.settings, prior="Priori" in name, attention="Att" in name)
            scores = model.score(boxes)
            for k in (1, 70):
                figures[TABLE_3.format(k), name] = [
                    score_pairs(truths, scores, model.predicates, Protocol(task, k=k), None, boxes).figures[
                        metric
                    ]
                    for task in ("phrase", "relationship")
                    for metric in ("R@50", "R@100")
                ]
    return figures


def lpg_figures(setup: Setup) -> Figures:
    scenes = list(
        read_scenes("vg-h5", setup.data / "aug" / "AUG.h5", label_map="aug", images=setup.aug_images)
    )
    training, truths = (
        [s for s in scenes if s.split == split][: setup.scenes] for split in ("train", "test")
    )
    classifier = ObjectClassifier.of(
        setup.fitted("objects", {"network.crop": setup.crop}, training), "objects"
    )
    named = [classifier.to(pick_device()).classify(truth) for truth in truths]
    figures, statistics, at = {}, statistics_of(training), (50, 150, 250)
    for row, settings in LPG_ROWS.items():
        model = network_of(setup.fitted("lpg", settings, training), row).to(pick_device())
        for task, objects in (("PredCls", truths), ("SGCls", named)):
            recall = score_model(model, truths, Protocol(task.lower(), at), statistics, objects).figures
            figures[ABLATION.format(task), row] = [recall[f"{kind}@{k}"] for kind in ("R", "mR") for k in at]
    return figures


def markdown(figures: Figures) -> Iterator[str]:
    for paper, differences in DIFFERENCES.items():
        tables = [table for table in PUBLISHED if table.startswith(paper) and table in dict(figures.keys())]
        for table in tables:
            title, first, second = table.split(" | ")
            yield f"\n| {title} | {first} | Published | {second} | Published |\n|---|---|---|---|---|"
            for row, published in PUBLISHED[table].items():
                ours = figures[table, row]
                half = len(ours) // 2
                cells = ours[:half], published[:half], ours[half:], published[half:]
                texts = ("/".join(f"{value:.1f}" for value in cell) for cell in cells)
                yield f"| {row} | {' | '.join(texts)} |"
        if tables:
            yield f"\n{differences}"


FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("data", type=FOLDER)
@click.option("--vrd-images", type=FOLDER, help="VRD's 1,000 test images.")
@click.option("--lu", type=FOLDER, help="Lu et al.'s repository, for the boxes of Table 3.")
@click.option("--aug-images", type=FOLDER, help="AUG's 400 images.")
@click.option("--backbone", default="timm/vgg16.tv_in1k", show_default=True, help="AVR's.")
@click.option(
    "--short-side", default=448, show_default=True, help="Of AVR's input; the paper's detector has 600."
)
@click.option(
    "--crop", default=96, show_default=True, help="Of the object classifier's input; the paper has 224."
)
@click.option("--scenes", type=int, help="Only this many of each split, for a trial.")
@click.option("--jobs", default=1, show_default=True, help="Trainings at once.")
def main(jobs: int, **options: Any) -> None:
    setup = Setup(**options)
    if not (setup.vrd_images or setup.aug_images):
        raise click.UsageError("give --vrd-images, --aug-images or both")
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        parts = [pool.submit(avr_figures, setup, row) for row in AVR_ROWS if setup.vrd_images]
        parts += [pool.submit(lpg_figures, setup)] if setup.aug_images else []
        figures: Figures = {}
        for part in as_completed(parts):
            click.echo(f"done: {part.result()}", err=True)
            figures |= part.result()
    print(*markdown(figures), sep="\n")


if __name__ == "__main__":
    main()
