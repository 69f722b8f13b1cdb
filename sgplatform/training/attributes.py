"""The trainer of the attribute head: binary cross-entropy on each object that has an attribute.

An attribute's score is its target, so a teacher's judgements are soft labels.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sgplatform.backbones.detr import DETR
from sgplatform.errors import InputError
from sgplatform.hub.download import portable_name
from sgplatform.models.attributes.colours import colour_features, colour_samples
from sgplatform.models.attributes.head import KIND
from sgplatform.models.attributes.network import AttributeNetwork
from sgplatform.models.attributes.people import names_a_person
from sgplatform.models.detectors.cached import CachedDetector
from sgplatform.modelzoo.folder import ModelCard, Seen, Trained, compact_weights
from sgplatform.modelzoo.settings import settings_from
from sgplatform.names import HUMAN
from sgplatform.progress import tracked
from sgplatform.scene import Attributes, SceneGraph
from sgplatform.scene.corrections import Corrections, objects_of, things_of
from sgplatform.scene.layers import merged
from sgplatform.training.job import Job, fingerprint

_REJECTED = "\trejected"
_SPECIFIC_WEIGHT = 0.3
_GENERAL_SHARE = 0.5
"""An attribute seen on this share of the labels, such as a colour, applies to any label."""


@dataclass(frozen=True)
class Settings:
    backbone: str = DETR
    hidden: int = 128
    dropout: float = 0.4
    label_dropout: float = 0.5
    """How often a label is hidden, so that the head also serves labels it has not seen."""
    least_count: int = 5
    most_attributes: int = 400

    def __post_init__(self) -> None:
        if max(self.dropout, self.label_dropout) >= 1 or min(self.hidden, self.most_attributes) < 1:
            raise InputError("dropouts must be below 1, and hidden and most_attributes 1 or more")


class Example(NamedTuple):
    features: Tensor
    colours: Tensor
    label: Tensor
    targets: Tensor
    """The score of each attribute, then whether it is a person."""
    rejected: Tensor
    unknown: Tensor
    """Predictions that a person who corrected the scene left alone. They are neither true nor false."""


def run(job: Job) -> Trained:
    settings = settings_from(Settings, job.recipe.network, f"[network] of {job.recipe.name}")
    if job.parent:
        raise InputError("an attribute head trains from scratch in minutes, and cannot be fine-tuned")
    training, validation = _labelled(job.training), _labelled(job.validation)
    counts = Counter(name for scene in training for name in _human(scene).names)
    names = sorted(
        name for name, count in counts.most_common(settings.most_attributes) if count >= settings.least_count
    )
    if not names:
        others = sorted({its for scene in job.training for its in scene.attributes.sources} - {HUMAN})
        raise InputError(
            f"no human-labelled attribute occurs {settings.least_count} times on scenes with pixels"
            + (f"; to learn from predictions, give --source {others[0]}" if others else "")
        )
    labels = sorted({label for scene in training for label in scene.objects.labels})
    detector = CachedDetector.of_backbone(settings.backbone, job.device)
    learned, checked = (
        [
            example
            for scene in tracked(scenes, "Preparing", "scenes", show=job.progress)
            for example in _examples(scene, detector, labels, names)
        ]
        for scenes in (training, validation)
    )
    network = _new_network(_stacked(learned), len(labels), settings).to(job.device)

    def loss(examples: Sequence[Example]) -> Tensor:
        features, colours, rows, targets, rejected, unknown = (
            column.to(job.device) for column in _stacked(examples)
        )
        shown = rows * (torch.rand(len(rows), device=job.device) >= settings.label_dropout * network.training)
        losses = binary_cross_entropy_with_logits(
            network(features, colours, shown), targets, reduction="none"
        )
        # General attributes count as far as the labeller was sure of one: no colour is no negative.
        general = network.applies[0]
        confidence = (targets[:, :-1] * general).amax(dim=1, keepdim=True) ** 2
        weights = network.applies[rows] * torch.where(general, confidence, _SPECIFIC_WEIGHT)
        weights = torch.where(rejected, 1, weights * ~unknown * targets[:, :-1].any(dim=1, keepdim=True))
        return ((losses[:, :-1] * weights).sum(dim=1) + _SPECIFIC_WEIGHT * losses[:, -1]).mean()

    curves = job.fit(network, loss, learned, checked)
    weights = compact_weights(network)
    network.cpu().load_state_dict(weights)
    card = ModelCard(
        kind=KIND,
        architecture="roi-head",
        settings={
            "backbone": portable_name(settings.backbone),
            "features": detector.detector.feature_version,
        },
        vocabulary={"labels": labels, "attributes": names},
        data={"objects": len(learned), "fingerprint": fingerprint(training + validation)},
        metrics=_metrics(network, _stacked(checked)) if checked else {},
        curves=curves,
        learned_from={KIND: Seen.of(training + validation, pixels=True)},
    )
    return Trained(card, weights)


def _human(scene: SceneGraph) -> Attributes:
    return scene.attributes[scene.attributes.is_human]


def _labelled(scenes: Sequence[SceneGraph]) -> list[SceneGraph]:
    """The objects that have an attribute or a rejected one. Of the others, nobody may have said anything.

    A rejection becomes a row of the source `_REJECTED`. Predictions stay only where a scene was corrected.
    """
    kept = []
    for stored in (scene for scene in scenes if scene.image.paths):
        scene = _with_rejections(stored) if stored.corrections else replace(stored, attributes=_human(stored))
        owners = scene.attributes.owners[
            [source in (HUMAN, _REJECTED) for source in scene.attributes.sources]
        ]
        if len(owners):
            kept.append(scene.keep_objects(np.unique(owners)))
    return kept


def _with_rejections(stored: SceneGraph) -> SceneGraph:
    scene, corrections = merged(stored), stored.corrections or Corrections()
    things, owners, names = things_of(scene.objects), [], []
    for name, (owner,) in corrections.judged(1, False):
        if (pin := corrections.pins[owner]).verdict is not False:
            things += [pin.thing] * (pin.thing not in things)
            owners.append(things.index(pin.thing))
            names.append(name)
    rows = Attributes.concatenate([scene.attributes, Attributes(owners, names, sources=_REJECTED)])
    return replace(scene, objects=objects_of(things), attributes=rows)


def _examples(
    scene: SceneGraph, detector: CachedDetector, labels: list[str], names: list[str]
) -> list[Example]:
    objects, attributes = scene.objects, scene.attributes
    targets = torch.zeros(len(objects), len(names) + 1)
    rejected, unknown = torch.zeros(2, len(objects), len(names), dtype=torch.bool)
    for owner, name, score, source in attributes.rows():
        if name in names and source == HUMAN:
            targets[owner, names.index(name)] = score
        elif name in names:
            (rejected if source == _REJECTED else unknown)[owner, names.index(name)] = True
    targets[:, -1] = torch.tensor([names_a_person(label) for label in objects.labels])
    rows = torch.tensor([labels.index(label) + 1 if label in labels else 0 for label in objects.labels])
    samples = colour_samples(detector.detector.read(scene.image), objects.boxes)
    colours = colour_features(torch.from_numpy(samples))
    return list(
        map(Example, torch.from_numpy(detector.features(scene)), colours, rows, targets, rejected, unknown)
    )


def _stacked(examples: Sequence[Example]) -> Example:
    return Example(*map(torch.stack, zip(*examples, strict=True)))


def _new_network(every: Example, labels: int, settings: Settings) -> AttributeNetwork:
    attributes = every.targets.shape[1] - 1
    network = AttributeNetwork(every.features.shape[1], labels, attributes, settings.hidden, settings.dropout)
    spread, network.mean = torch.std_mean(every.features, dim=0, correction=0)
    network.spread = spread + 0.1 * spread.mean() + 1e-6
    seen = torch.zeros(labels + 1, attributes).index_add_(0, every.label, every.targets[:, :-1]) > 0
    shares = seen[1:].float().mean(dim=0)
    network.applies = seen | (shares >= _GENERAL_SHARE * shares.max())
    return network


@torch.no_grad()
def _metrics(network: AttributeNetwork, every: Example) -> dict[str, float]:
    scores = (
        network(every.features, every.colours, every.label)[:, :-1].sigmoid() * network.applies[every.label]
    )
    said, true = (scores >= 0.5) & ~every.unknown, every.targets[:, :-1] >= 0.5
    right = (said & true).sum()
    figures = {"precision": right / said.sum().clamp(min=1), "recall": right / true.sum().clamp(min=1)}
    return {name: round(100 * value.item(), 2) for name, value in figures.items()}
