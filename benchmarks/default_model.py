"""The bundled relation models against their targets and the published figures.

python benchmarks/default_model.py DATA [--lu DIR] [--vrd-images DIR]

DATA holds vrd/ and aug/. docs/models.md has the results.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from sgplatform.evaluation.files import read_predictions
from sgplatform.evaluation.metrics import Protocol
from sgplatform.evaluation.scoring import score_model
from sgplatform.formats import read_scenes
from sgplatform.models.relations.base import RelationModel
from sgplatform.models.relations.loading import load_model, network_of
from sgplatform.modelzoo.folder import Trained
from sgplatform.modelzoo.lookup import find_model
from sgplatform.priors.statistics import Statistics, statistics_of
from sgplatform.scene import SceneGraph
from sgplatform.training.job import Job, hold_out
from sgplatform.training.recipes import read_recipe

AUG_AT = (50, 150, 250)
FEW_SCENES = 40
PUBLISHED_AND_TARGET = {
    "VRD predicate, k=1": ("AVR 55.61", "59.0"),
    "VRD predicate, k=70, R@50/100": ("AVR 90.73/95.72", "94.0/98.5"),
    "VRD zero-shot predicate, k=1": ("", "29"),
    "VRD relationship on Lu's boxes, R@50, k=1/k=70": ("Lu 14.11/DSR 19.03", "19.5/25"),
    "AUG PredCls R@50/150/250": ("LPG 40.1/55.0/57.8", "44/56/59"),
    "AUG PredCls mR@50/150/250": ("LPG 22.4/29.5/31.1", "24/30/32"),
}
Scenes = Sequence[SceneGraph]


def vrd_figures(
    model: RelationModel, truths: Scenes, seen: Statistics, boxes: Scenes | None
) -> list[list[float]]:
    one, every = (score_model(model, truths, Protocol("predicate", k=k), seen).figures for k in (1, 70))
    found = [score_model(model, truths, Protocol("relationship", k=k), seen, boxes) for k in (1, 70) if boxes]
    return [
        [one["R@50"]],
        [every["R@50"], every["R@100"]],
        [one["zR@50"]],
        [r.figures["R@50"] for r in found],
    ]


def aug_figures(model: RelationModel, truths: Scenes, seen: Statistics) -> list[list[float]]:
    figures = score_model(model, truths, Protocol("predcls", AUG_AT), seen).figures
    return [[figures[f"{kind}@{k}"] for k in AUG_AT] for kind in ("R", "mR", "ngR", "ngmR")]


def fitted(recipe: str, scenes: Scenes, parent: str | None = None) -> RelationModel:
    plan, start = read_recipe(recipe), Trained.read(find_model(None, parent).folder) if parent else None
    training, validation = hold_out(scenes, plan.schedule.validation)
    return network_of(Job(plan, training, validation, statistics_of(training), parent=start).run(), recipe)


def cell(figures: Sequence[float]) -> str:
    return "/".join(f"{value:.1f}" for value in figures)


def table(columns: dict[str, list[list[float]]]) -> Iterator[str]:
    yield f"| | Published | Target | {' | '.join(columns)} |\n|{'---|' * (3 + len(columns))}"
    for row, (title, known) in enumerate(PUBLISHED_AND_TARGET.items()):
        cells = (cell(column[row]) if row < len(column) else "" for column in columns.values())
        yield f"| {' | '.join([title, *known, *cells])} |"


FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("data", type=FOLDER)
@click.option("--lu", type=FOLDER, help="Lu et al.'s repository, for their R-CNN boxes.")
@click.option("--vrd-images", type=FOLDER, help="VRD's test images, for the pixel branch.")
@click.option("--photo", default="photo", help="Another model in place of the bundled one.")
@click.option("--aerial", default="aerial", help="Another model in place of the bundled one.")
@click.option("--fine-tune", is_flag=True, help=f"Also teach the photo model {FEW_SCENES} scenes of AUG.")
def main(
    data: Path,
    lu: Path | None,
    vrd_images: Path | None,
    photo: str,
    aerial: str,
    fine_tune: bool,
) -> None:
    vrd, core, overhead = data / "vrd", load_model(None, photo), load_model(None, aerial)
    seen = statistics_of(read_scenes("vrd", vrd / "annotations_train.json"))
    test = list(read_scenes("vrd", vrd / "annotations_test.json", images=vrd_images))
    aug = list(read_scenes("vg-h5", data / "aug" / "AUG.h5", label_map="aug"))
    aug_train, aug_test = ([scene for scene in aug if scene.split == split] for split in ("train", "test"))
    aug_seen = statistics_of(aug_train)

    def on_vrd(model: RelationModel, truths: Scenes) -> list[list[float]]:
        boxes = read_predictions(lu / "data" / "objectDetRCNN.mat", truths, vrd) if lu else None
        return vrd_figures(model, truths, seen, boxes)

    *constrained, free, free_mean = aug_figures(overhead, aug_test, aug_seen)
    columns = {"Whole test set": on_vrd(core, test) + constrained}
    notes = [f"AUG without the graph constraint: R {cell(free)}, mR {cell(free_mean)}"]
    if vrd_images:
        parts = json.loads((vrd / "pixel_split.json").read_text())
        fit, score = ([each for each in test if each.image.name in parts[part]] for part in ("fit", "score"))
        columns["`score`, core"] = on_vrd(core, score)
        columns["`score`, with pixels"] = on_vrd(fitted("photo-pixels", fit, photo), score)
    if fine_tune:
        few = hold_out(aug_train, 0)[0][:FEW_SCENES]
        for name, model in (
            ("fine-tuned", fitted("fine-tune", few, photo)),
            ("from nothing", fitted("aerial", few)),
        ):
            notes.append(
                f"{FEW_SCENES} AUG scenes, {name}: R {cell(aug_figures(model, aug_test, aug_seen)[0])}"
            )
    print(*table(columns), "", *notes, sep="\n")


if __name__ == "__main__":
    main()
