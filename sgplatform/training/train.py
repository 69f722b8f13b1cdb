"""`train`: from a store's scenes to a new model version."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sgplatform.backbones.device import pick_device
from sgplatform.errors import InputError, NotFoundError
from sgplatform.modelzoo.folder import Trained, read_card
from sgplatform.modelzoo.lookup import FoundModel, bundled_models, find_model
from sgplatform.names import normalise
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import SceneGraph
from sgplatform.store import Store
from sgplatform.training import registry
from sgplatform.training.corrections import only_corrected
from sgplatform.training.curves import plot_curves
from sgplatform.training.job import Job, fingerprint, trainer_named
from sgplatform.training.recipes import Recipe, read_recipe
from sgplatform.training.scene_selection import choose_scenes


@dataclass(frozen=True)
class TrainingResult:
    model: str
    """What `load_model` and `--model` take: `name:version`, or the folder."""
    folder: Path
    training_scenes: int
    validation_scenes: int
    epochs: int
    resumed: bool
    metrics: dict[str, float]
    """On the validation scenes."""


def train(
    store: Store,
    recipe: str | Path,
    *,
    dataset: str,
    split: str | None = None,
    where: str | None = None,
    source: str | None = None,
    name: str | None = None,
    start_from: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    device: str | None = None,
    progress: bool = False,
) -> TrainingResult:
    """Train a recipe on a dataset's human labels outside its held-out splits, and register the model.

    `where` is a Cypher condition on the image `i`, or a query that returns images. `source` names
    predictions to learn from as well. `settings` has keys such as `schedule.seed`. With `out`, the model
    goes to that new folder and not into the store. The same call after an interruption resumes.
    """
    plan, dataset, chosen_device = read_recipe(recipe, settings), normalise(dataset), pick_device(device)
    trainer_named(plan.trainer)
    folder = Path(out).expanduser().resolve() if out else None
    suggested = folder.name if folder else f"{plan.name}-{dataset}"
    name = registry.checked_name(name or re.sub(r"[^\w.-]+", "-", suggested).strip(".-")[:80])
    if folder and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{out} is not empty; give a new folder")
    if not folder and name in bundled_models():
        raise InputError(f"{name} is a bundled model; give yours another name")
    parent = find_model(store, start) if (start := start_from or plan.start_from) else None
    choice = {"dataset": dataset, "split": split, "where": where, "source": source}
    choice |= {"started_from": parent.version if parent else None}
    choice = {key: value for key, value in choice.items() if value}

    with store.catalog.run(
        "train", {"recipe": plan.as_table(), "device": str(chosen_device), **choice}
    ) as run:
        training, validation = choose_scenes(store, dataset, plan.schedule.validation, split, where, source)
        if plan.corrections_recipe and _only_corrections(training):
            if not start_from:
                named = (
                    find_model(store, plan.corrections_start_from) if plan.corrections_start_from else None
                )
                parent = named or _corrected_model(store, training) or parent
            plan = read_recipe(plan.corrections_recipe, settings)
            choice["started_from"] = run.results["started_from"] = parent and parent.version
        verdicts = [scene.corrections for scene in training if scene.corrections]
        identity = plan, choice, fingerprint(training), fingerprint(validation), verdicts
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        with _checkpoint(store, identity) as checkpoint:
            resumed = checkpoint.exists()
            before = Trained.read(parent.folder) if parent else None
            statistics = statistics_of(training)
            trained = Job(
                plan, training, validation, statistics, chosen_device, before, checkpoint, progress
            ).run()
            card = replace(trained.card, name=name, data=choice | trained.card.data)
            folder = folder or registry.new_model_folder(store, name)
            replace(trained, card=card).save(folder)
            found = FoundModel(name, folder) if out else registry.register(store, name, folder)
        if card.curves:
            plot_curves(card, folder / "curves.png")
        sizes = len(training), len(validation), len(card.curves)
        result = TrainingResult(str(folder) if out else found.name, folder, *sizes, resumed, card.metrics)
        run.model = found.version
        run.results.update(vars(result))
    return result


def _only_corrections(scenes: Sequence[SceneGraph]) -> bool:
    return any(scene.corrections for scene in scenes) and all(
        only_corrected(scene) for scene in scenes if scene.relations.is_human.any()
    )


def _corrected_model(store: Store, scenes: Sequence[SceneGraph]) -> FoundModel | None:
    """The model that made most of the relations on the corrected scenes."""
    sources = Counter(source for scene in scenes if scene.corrections for source in scene.relations.sources)
    for source, _ in sources.most_common():
        with suppress(NotFoundError):
            found = find_model(store, source)
            if found.version == source and read_card(found.folder).architecture == Recipe.architecture:
                return found
    return None


@contextmanager
def _checkpoint(store: Store, identity: object) -> Iterator[Path]:
    """The checkpoint file for exactly this recipe and data. It is deleted when the run succeeds."""
    path = (
        store.folder
        / "checkpoints"
        / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.safetensors"
    )
    path.parent.mkdir(exist_ok=True)
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0):
            yield path
            path.unlink(missing_ok=True)
    except Timeout as error:
        raise InputError("the same training is already running on this store") from error
