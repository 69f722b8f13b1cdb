"""The inputs of a trainer. Independent of the store."""

import hashlib
import importlib
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sgplatform.errors import InputError
from sgplatform.modelzoo.folder import Trained
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Ints
from sgplatform.scene.layers import human_layer
from sgplatform.training.loop import Curves, fit, seeded
from sgplatform.training.recipes import Recipe

MIN_SCENES_TO_SPLIT = 10


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    training: Sequence[SceneGraph]
    """As stored: human labels, and predictions where there are any."""
    validation: Sequence[SceneGraph]
    statistics: Statistics
    """Of `training` alone."""
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    parent: Trained | None = None
    """The model to start from."""
    checkpoint: Path | None = None
    progress: bool = False

    def fit(
        self,
        module: nn.Module,
        loss: Callable[[Sequence[Any]], Tensor],
        training: Sequence[Any],
        validation: Sequence[Any],
        pretrained: Collection[nn.Parameter] = (),
    ) -> Curves:
        """Run the shared loop on examples of any type, under this job's schedule."""
        schedule = self.recipe.schedule
        return fit(
            module,
            loss,
            training,
            validation,
            schedule,
            checkpoint=self.checkpoint,
            progress=self.progress,
            pretrained=pretrained,
        )

    def run(self) -> Trained:
        """Call the recipe's trainer, and note the recipe and the data on the card of what it made."""
        with seeded(self.recipe.schedule.seed, self.device):
            trained = trainer_named(self.recipe.trainer)(self)
        data = {
            "training_scenes": len(self.training),
            "validation_scenes": len(self.validation),
            "fingerprint": fingerprint(map(human_layer, chain(self.training, self.validation))),
        }
        card = trained.card
        card = replace(card, name=self.recipe.name, recipe=self.recipe.as_table(), data=data | card.data)
        if self.parent:
            before = self.parent.card
            card = replace(card, earlier=[*before.earlier, {"recipe": before.recipe, "data": before.data}])
        return replace(trained, card=card)


def trainer_named(name: str) -> Callable[[Job], Trained]:
    module = f"{__package__}.{name}"
    if name.isidentifier() and find_spec(module) and hasattr(found := importlib.import_module(module), "run"):
        return found.run
    raise InputError(f"there is no trainer {name!r}")


def with_pixels(scenes: Iterable[SceneGraph]) -> list[SceneGraph]:
    """The human labels of the scenes that have an image file."""
    return [human_layer(scene) for scene in scenes if scene.image.paths]


def hold_out(scenes: Sequence[SceneGraph], share: float) -> tuple[list[SceneGraph], list[SceneGraph]]:
    """Training and validation scenes."""
    learned, held = rows_held_out(scenes, share)
    return [scenes[row] for row in learned], [scenes[row] for row in held]


def rows_held_out(scenes: Iterable[SceneGraph], share: float) -> tuple[Ints, Ints]:
    """Training and validation indices. They depend on image names alone, so not on the seed."""
    keys = (hashlib.sha256(scene.image.name.encode()).digest() + scene.id.encode() for scene in scenes)
    shuffled, held = np.fromiter(keys, "S64").argsort(kind="stable"), 0
    if share and (count := len(shuffled)) >= MIN_SCENES_TO_SPLIT:
        # A small share of a small set would be too noisy to stop on.
        held = min(max(round(share * count), min(MIN_SCENES_TO_SPLIT, count // 6)), count - 1)
    return shuffled[held:], shuffled[:held]


def fingerprint(scenes: Iterable[SceneGraph]) -> str:
    """A hash of the images, boxes and names, in this order of scenes."""
    digest = hashlib.sha256()
    for scene in scenes:
        image, objects, relations, attributes = scene.image, scene.objects, scene.relations, scene.attributes
        names = objects.labels, relations.predicates, attributes.names
        digest.update(json.dumps([image.name, image.digest, image.width, image.height, names]).encode())
        for column in (objects.boxes, objects.scores, relations.pairs, relations.counts, attributes.owners):
            digest.update(column.tobytes())
    return digest.hexdigest()[:16]
