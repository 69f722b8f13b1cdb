"""Where the answers to a task come from, and whether their makers have seen the images."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sgplatform.errors import InputError, NotFoundError
from sgplatform.evaluation.files import bare_name
from sgplatform.models.folder import Seen, Trained, read_card
from sgplatform.models.relations.base import RelationModel
from sgplatform.priors.model import PriorModel
from sgplatform.priors.prior import Prior
from sgplatform.priors.statistics import Statistics
from sgplatform.progress import progress_bar
from sgplatform.scene import SceneGraph
from sgplatform.training.registry import find_model, load_model

if TYPE_CHECKING:
    from sgplatform.models.objects import ObjectClassifier
    from sgplatform.store import Store


def relation_model(
    store: "Store", model: str | Path | RelationModel | None, statistics: Statistics, device: str | None
) -> RelationModel:
    """Besides the trained models, there are the dataset's `counts` and its walked `prior`."""
    if isinstance(model, RelationModel):
        return model
    if model in ("counts", "prior"):
        return PriorModel(Prior(statistics) if model == "prior" else Prior(statistics, balance=0))
    return load_model(store, model, device=device)


def object_classifier(
    store: "Store", name: str | Path | None, dataset: str, device: str | None
) -> "ObjectClassifier":
    """The named one, or else the latest that was trained on this dataset."""
    from sgplatform.models.device import pick_device
    from sgplatform.models.objects import KIND, ObjectClassifier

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
    classifier = ObjectClassifier.of(Trained.read(found.folder), found.name)
    classifier.version = found.version
    return classifier.to(pick_device(device))


def detect(truths: Sequence[SceneGraph], device: str | None, *, progress: bool) -> list[SceneGraph]:
    if without := [truth.image.name for truth in truths if not truth.image.paths]:
        raise InputError(
            f"this task needs detections, and {len(without):,} images, such as {without[0]}, have no file to "
            "detect in; import the dataset with --images, or give --boxes"
        )
    from sgplatform.models.detectors.cached import CachedDetector
    from sgplatform.models.detectors.settings import DetectorSettings

    detector, least = CachedDetector(device=device), DetectorSettings().min_score
    return each(lambda truth: detector.detections(truth, least), truths, "Detecting", progress=progress)


def each(
    answer: Callable[[SceneGraph], SceneGraph], truths: Sequence[SceneGraph], title: str, *, progress: bool
) -> list[SceneGraph]:
    answers = []
    with progress_bar(title, len(truths), "images", show=progress) as advance:
        for truth in truths:
            answers.append(answer(truth))
            advance(1)
    return answers


def seen_by(store: "Store", versions: Iterable[str]) -> dict[str, Seen]:
    """What the makers of finished predictions learned from, as far as they are models that we know."""
    seen: dict[str, Seen] = {}
    for version in versions:
        with suppress(NotFoundError):
            if "@" in version:
                for component, images in read_card(find_model(store, version).folder).learned_from.items():
                    seen[component] = seen.get(component, Seen()) | images
    return seen


def count_seen(version: str, seen: Mapping[str, Seen], truths: Sequence[SceneGraph], *, allow: bool) -> int:
    """An image is known by its id or by its name: a resized copy, or one that gained pixels, has a new id."""
    leaks: dict[str, set[int]] = {}
    for component, learned in seen.items():
        images = learned.labels | learned.pixels
        names = set(map(bare_name, images.values()))
        for row, truth in enumerate(truths):
            if truth.id in images or bare_name(truth.image.name) in names:
                leaks.setdefault(component, set()).add(row)
    rows = set().union(*leaks.values())
    if rows and not allow:
        raise InputError(
            f"{version} ({', '.join(leaks)}) was trained on {len(rows):,} of these {len(truths):,} images, "
            f"or on images of the same name, such as {truths[min(rows)].image.name}; "
            "score another split, or pass --allow-seen"
        )
    return len(rows)
