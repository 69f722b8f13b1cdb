"""Load the models to evaluate, and check for overlap between their training images and the test split."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sgplatform.errors import InputError, NotFoundError
from sgplatform.images import matching
from sgplatform.models.relations.base import RelationModel
from sgplatform.models.relations.prior_model import PriorModel
from sgplatform.modelzoo.folder import Seen, Trained, read_card
from sgplatform.modelzoo.lookup import bundled_models, find_model
from sgplatform.priors.prior import Prior
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph
from sgplatform.text.synonyms import canonical

if TYPE_CHECKING:
    from sgplatform.models.detectors.box_classifier import ObjectClassifier
    from sgplatform.models.detectors.dense_classifier import DenseClassifier
    from sgplatform.store import Store


def relation_model(
    store: "Store", model: str | Path | RelationModel | None, statistics: Statistics, device: str | None
) -> RelationModel:
    """A trained model, or one of the dataset's baselines: `counts`, or the smoothed `prior`."""
    if isinstance(model, RelationModel):
        return model
    if model in ("counts", "prior"):
        return PriorModel(Prior(statistics) if model == "prior" else Prior(statistics, balance=0))
    from sgplatform.models.relations.loading import load_model

    return load_model(store, model, device=device)


def object_classifier(
    store: "Store", name: str | Path | None, dataset: str, device: str | None
) -> "ObjectClassifier | DenseClassifier":
    """The named classifier or dense detector, or else the latest that was trained on this dataset."""
    from sgplatform.backbones.device import pick_device
    from sgplatform.models.detectors.box_classifier import KIND, ObjectClassifier

    if name is None:
        trained = (each for each in store.catalog.models() if each.kind == KIND)
        fitting = [each for each in trained if read_card(each.folder).data.get("dataset") == dataset]
        if not fitting:
            raise NotFoundError(
                f"sgcls needs an object classifier: run sgp train objects --dataset {dataset}"
            )
        latest = max(fitting, key=lambda each: (each.created, each.version))
        name = f"{latest.name}:{latest.version}"
    found = find_model(store, name, kind=KIND)
    if read_card(found.folder).architecture == "dense":
        from sgplatform.models.detectors.dense_classifier import DenseClassifier

        return DenseClassifier(found.folder, found.name, pick_device(device))
    classifier = ObjectClassifier.of(Trained.read(found.folder), found.name)
    classifier.version = found.version
    return classifier.to(pick_device(device))


def split_scenes(store: "Store", dataset: str, split: str) -> list[SceneGraph]:
    if scenes := list(store.scenes(dataset, split)):
        return scenes
    splits = ", ".join(row["split"] or "(no split)" for row in store.stats(dataset))
    raise InputError(f"dataset {dataset} has no split {split}; it has: {splits}")


def require_files(truths: Sequence[SceneGraph]) -> None:
    if without := [truth.image.name for truth in truths if not truth.image.paths]:
        raise InputError(
            f"this task needs detections, and {len(without):,} images, such as {without[0]}, "
            "have no file to detect in; import the dataset with --images, or give --boxes"
        )


def map_labels_to_truth(
    truths: Sequence[SceneGraph], predicted: Sequence[SceneGraph], rename: Mapping[str, str] | None = None
) -> list[SceneGraph]:
    """Map predicted labels that the ground truth never uses to its synonyms, such as `couch` to `sofa`."""
    used, rename = {label for truth in truths for label in truth.objects.labels}, rename or {}

    def word(label: str) -> str:
        return (
            next((its for its in (label, rename.get(label), canonical(label)) if its in used), None) or label
        )

    return [
        replace(its, objects=its.objects.replace(labels=map(word, its.objects.labels))) for its in predicted
    ]


def training_images_of(
    store: "Store | None", versions: Iterable[str], named: object = None
) -> dict[str, Seen]:
    """The recorded training images of these model versions, and of a model `named` by the user."""
    seen: dict[str, Seen] = {}
    known: list[str | Path] = [version.partition("/")[0] for version in versions if "@" in version]
    for model in [*known, named] if named and isinstance(named, str | Path) else known:
        # A bundled model's digest changes between releases, and the images that it saw do not.
        if (name := str(model).partition("@")[0]) in bundled_models():
            model = name
        with suppress(NotFoundError):
            for component, images in read_card(find_model(store, model).folder).learned_from.items():
                seen[component] = seen.get(component, Seen()) | images
    return seen


def count_leaked(version: str, seen: Mapping[str, Seen], truths: Sequence[SceneGraph], *, allow: bool) -> int:
    """Count test images that were trained on, by id or by name: a resized copy has a new id."""
    leaks: dict[str, set[int]] = {}
    for component, learned in seen.items():
        images = learned.labels | learned.pixels
        names: matching.NameIndex[str] = matching.NameIndex()
        for name in images.values():
            names.add(name, name)
        for row, truth in enumerate(truths):
            if truth.id in images or any(names.candidates(truth.image.name)):
                leaks.setdefault(component, set()).add(row)
    rows = set().union(*leaks.values())
    if rows and not allow:
        raise InputError(
            f"{version} ({', '.join(leaks)}) was trained on {len(rows):,} of these {len(truths):,} images, "
            f"or on images of the same name, such as {truths[min(rows)].image.name}; "
            "score another split, or pass --allow-seen"
        )
    return len(rows)
