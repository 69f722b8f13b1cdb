"""Recall of the bundled detectors and relation models together, from the pixels of held-out images.

python benchmarks/detection.py DATA [--vrd-images DIR [--lu DIR] [--full]] [--aug-images DIR [--detector M]]

Detections are cached, so only the first run is slow.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from sgplatform import SceneGraph, load_model, read_scenes
from sgplatform.backbones.device import pick_device
from sgplatform.evaluation import Protocol, score_model
from sgplatform.evaluation.average_precision import mean_average_precision
from sgplatform.evaluation.detection import SplitDetector
from sgplatform.evaluation.files import read_predictions
from sgplatform.ingest.profile import load_profile
from sgplatform.models.detectors.dense_classifier import DenseClassifier
from sgplatform.models.relations.base import RelationModel
from sgplatform.modelzoo.folder import read_card
from sgplatform.modelzoo.lookup import find_model
from sgplatform.priors.statistics import statistics_of
from sgplatform.training.calibration import calibration_error, outcomes

Scenes = Sequence[SceneGraph]
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def row(title: str, *cells: Sequence[float]) -> None:
    print("|", " | ".join([title, *("/".join(f"{value:.1f}" for value in cell) for cell in cells)]), "|")


def precision(truths: Scenes, found: Scenes) -> list[float]:
    figures = mean_average_precision(truths, found)
    return [figures[name] for name in ("mAP", "AP50", "federated AP50")]


def ingested(found: Scenes, detector: str) -> list[SceneGraph]:
    least = read_card(find_model(None, detector).folder).settings["min_score"]
    return [replace(its, objects=its.objects[its.objects.scores >= least]) for its in found]


def reliability(model: RelationModel, truths: Scenes, kept: Scenes) -> None:
    scores, right = outcomes(model, list(zip(truths, kept, strict=True)))
    print(
        f"Ingest keeps {np.mean([len(its.objects) for its in kept]):.1f} boxes and "
        f"{len(scores) / len(kept):.1f} relations an image. Their mean score is {scores.mean():.3f}, "
        f"{right.mean():.3f} are annotated, "
        f"and the calibration error is {calibration_error(scores, right):.3f}."
    )


def on_vrd(folder: Path, images: Path, lu: Path | None, full: bool) -> None:
    names = set(json.loads((folder / "pixel_split.json").read_text())["score"])
    test = read_scenes("vrd", folder / "annotations_test.json", images=images)
    truths = [scene for scene in test if scene.image.name in names and len(scene.relations)]
    model, profile = load_model(None, "photo"), load_profile("photo")

    def report(title: str, found: Scenes) -> None:
        protocols = (Protocol(task, k=k) for k in (1, 70) for task in ("relationship", "phrase"))
        recalls = (score_model(model, truths, protocol, None, found).figures for protocol in protocols)
        row(title, *([its["R@50"], its["R@100"]] for its in recalls), precision(truths, found))

    print("| VRD `score` | Relationship, k=1 | Phrase, k=1 | Both at k=70 | | mAP/AP50/federated |")
    found = SplitDetector(None, profile)(truths, progress=True)
    report("photo-detector", found)
    report("The boxes that ingest keeps", kept := ingested(found, "photo-detector"))
    if full:
        exact = replace(profile.detector, short_side=800, long_side=1333, precision="float32")
        report(
            "In float32 at 800", SplitDetector(None, replace(profile, detector=exact))(truths, progress=True)
        )
    if lu:
        report("Lu's boxes", read_predictions(lu / "data" / "objectDetRCNN.mat", truths, folder))
    reliability(model, truths, kept)


def on_aug(file: Path, images: Path, others: Sequence[str]) -> None:
    scenes = list(read_scenes("vg-h5", file, label_map="aug", images=images))
    truths = [scene for scene in scenes if scene.split == "test"]
    seen = statistics_of(scene for scene in scenes if scene.split == "train")
    model, limits = load_model(None, "aerial"), (50, 150, 250)

    def recalls(task: str, found: Scenes) -> list[list[float]]:
        figures = score_model(model, truths, Protocol(task, limits), seen, found).figures
        return [[figures[f"{kind}@{limit}"] for limit in limits] for kind in ("R", "mR")]

    print("| AUG test | R@50/150/250 | mR@50/150/250 | mAP/AP50/federated, or accuracy |")
    namer = DenseClassifier(find_model(None, "aerial-detector").folder, "aerial-detector", pick_device())
    named = list(map(namer.classify, truths))
    right = [
        np.equal(its.objects.labels, truth.objects.labels) for its, truth in zip(named, truths, strict=True)
    ]
    row("SGCls", *recalls("sgcls", named), [100 * np.concatenate(right).mean()])
    for title, finder in [
        ("aerial-detector", SplitDetector(None, "aerial")),
        *((other, SplitDetector(None, detector=other)) for other in others),
    ]:
        found = finder(truths, progress=True)
        row(f"SGDet, {title}", *recalls("sgdet", found), precision(truths, found))
        if title == "aerial-detector":
            reliability(model, truths, ingested(found, title))


@click.command(help=__doc__)
@click.argument("data", type=FOLDER)
@click.option("--vrd-images", type=FOLDER)
@click.option("--lu", type=FOLDER, help="Lu et al.'s repository, for their R-CNN boxes.")
@click.option("--full", is_flag=True, help="Also in float32, at DETR's own input size.")
@click.option("--aug-images", type=FOLDER)
@click.option("--detector", "others", multiple=True, help="Another detector of AUG's classes, without tiles.")
def main(
    data: Path,
    vrd_images: Path | None,
    lu: Path | None,
    full: bool,
    aug_images: Path | None,
    others: Sequence[str],
) -> None:
    if vrd_images:
        on_vrd(data / "vrd", vrd_images, lu, full)
    if aug_images:
        on_aug(data / "aug" / "AUG.h5", aug_images, others)


if __name__ == "__main__":
    main()
