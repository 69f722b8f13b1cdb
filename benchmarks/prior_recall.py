"""Recall of the prior alone on VRD, and what each pruner keeps of AUG and VRD.

python benchmarks/prior_recall.py DATA [--validation]

Everything is fitted on train and scored on test, or with --validation on the last quarter of train.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sgplatform.evaluation.metrics import Protocol
from sgplatform.evaluation.scoring import score_model
from sgplatform.formats import read_scenes
from sgplatform.models.relations.prior_model import PriorModel
from sgplatform.priors.prior import Prior
from sgplatform.priors.pruning import fit_pruner, measure_pruner
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import SceneGraph

Scenes = Sequence[SceneGraph]


def halves(scenes: Scenes, validation: bool) -> tuple[Scenes, Scenes]:
    train = [scene for scene in scenes if not scene.held_out]
    cut = len(train) * 3 // 4
    return (train[:cut], train[cut:]) if validation else (train, [each for each in scenes if each.held_out])


def report_prior(train: Scenes, test: Scenes) -> None:
    statistics = statistics_of(train)
    print(f"{'VRD predicate detection':<28}{'k=1':>8}{'k=70 R@50':>11}{'R@100':>8}{'zero-shot k=1':>15}")
    for title, prior in {
        "counts": Prior(statistics, balance=0),
        "walk, no back-off": Prior(statistics, back_off=0),
        "walk": Prior(statistics),
    }.items():
        one, many = (
            score_model(PriorModel(prior), test, Protocol("predicate", at=(50, 100), k=k), statistics).figures
            for k in (1, 70)
        )
        print(f"{title:<28}{one['R@50']:8.2f}{many['R@50']:11.2f}{many['R@100']:8.2f}{one['zR@50']:15.2f}")


def report_pruners(dataset: str, train: Scenes, test: Scenes) -> None:
    statistics, default = statistics_of(train), fit_pruner(scenes=train)
    renamed = [
        replace(scene, objects=scene.objects.replace(labels=[f"new {name}" for name in scene.objects.labels]))
        for scene in test
    ]
    print(f"\n{dataset:<28}{'pairs %':>8}{'relations %':>13}")
    for title, pruner, scenes in [
        *((name, fit_pruner(name, statistics), test) for name in ("all", "iou", "abs", "reach")),
        ("default", default, test),
        ("default, recall 0.95", fit_pruner(scenes=train, recall=0.95), test),
        ("default, every label new", default, renamed),
        ("default, no data", fit_pruner(), test),
    ]:
        kept = measure_pruner(pruner, scenes)
        print(f"{title:<28}{100 * kept.pairs:8.2f}{100 * kept.relations:13.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds vrd/ and aug/")
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    vrd = [
        scene
        for split in ("train", "test")
        for scene in read_scenes("vrd", arguments.data / f"vrd/annotations_{split}.json", dataset="vrd")
    ]
    aug = list(read_scenes("vg-h5", arguments.data / "aug/AUG.h5", dataset="aug", label_map="aug"))
    report_prior(*halves(vrd, arguments.validation))
    report_pruners("AUG", *halves(aug, arguments.validation))
    report_pruners("VRD", *halves(vrd, arguments.validation))


if __name__ == "__main__":
    main()
