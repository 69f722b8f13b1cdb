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

from sgplatform.errors import InputError
from sgplatform.models.attributes.colours import colour_features, colour_samples
from sgplatform.models.attributes.head import KIND
from sgplatform.models.attributes.network import AttributeNetwork
from sgplatform.models.attributes.people import names_a_person
from sgplatform.models.detectors.cached import CachedDetector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.folder import ModelCard, Seen, Trained, compact_weights
from sgplatform.models.settings import settings_from
from sgplatform.names import HUMAN
from sgplatform.progress import progress_bar
from sgplatform.scene import SceneGraph
from sgplatform.training.job import Job, fingerprint

_SPECIFIC_WEIGHT = 0.3
_GENERAL_SHARE = 0.5
"""An attribute seen on this share of the labels, such as a colour, applies to any label."""


@dataclass(frozen=True)
class Settings:
    detector: str = DetectorSettings.model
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


def run(job: Job) -> Trained:
    settings = settings_from(Settings, job.recipe.network, f"[network] of {job.recipe.name}")
    if job.parent:
        raise InputError("an attribute head trains from scratch in minutes, and cannot be fine-tuned")
    training, validation = _labelled(job.training), _labelled(job.validation)
    counts = Counter(name for scene in training for name in scene.attributes.names)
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
    detector = CachedDetector(DetectorSettings(settings.detector), job.device)
    with progress_bar("Preparing", len(training) + len(validation), "scenes", show=job.progress) as advance:
        learned: list[Example] = []
        checked: list[Example] = []
        for scenes, examples in ((training, learned), (validation, checked)):
            for scene in scenes:
                examples += _examples(scene, detector, labels, names)
                advance(1)
    network = _new_network(_stacked(learned), len(labels), settings).to(job.device)

    def loss(examples: Sequence[Example]) -> Tensor:
        features, colours, rows, targets = (column.to(job.device) for column in _stacked(examples))
        shown = rows * (torch.rand(len(rows), device=job.device) >= settings.label_dropout * network.training)
        losses = binary_cross_entropy_with_logits(
            network(features, colours, shown), targets, reduction="none"
        )
        # General attributes count as far as the labeller was sure of one: naming no colour denies none.
        general = network.applies[0]
        sureness = (targets[:, :-1] * general).amax(dim=1, keepdim=True) ** 2
        weights = network.applies[rows] * torch.where(general, sureness, _SPECIFIC_WEIGHT)
        return ((losses[:, :-1] * weights).sum(dim=1) + _SPECIFIC_WEIGHT * losses[:, -1]).mean()

    curves = job.fit(network, loss, learned, checked)
    weights = compact_weights(network)
    network.cpu().load_state_dict(weights)
    card = ModelCard(
        kind=KIND,
        architecture="roi-head",
        settings={"features": detector.detector.feature_version},
        vocabulary={"labels": labels, "attributes": names},
        data={"objects": len(learned), "fingerprint": fingerprint(training + validation)},
        metrics=_metrics(network, _stacked(checked)) if checked else {},
        curves=curves,
        learned_from={KIND: Seen.of(training + validation, pixels=True)},
    )
    return Trained(card, weights)


def _labelled(scenes: Sequence[SceneGraph]) -> list[SceneGraph]:
    """The objects that have an attribute. Of the others, nobody may have said anything."""
    kept = []
    for scene in scenes:
        attributes = scene.attributes[scene.attributes.is_human]
        if len(attributes) and scene.image.paths:
            kept.append(replace(scene, attributes=attributes).keep_objects(np.unique(attributes.owners)))
    return kept


def _examples(
    scene: SceneGraph, detector: CachedDetector, labels: list[str], names: list[str]
) -> list[Example]:
    objects, attributes = scene.objects, scene.attributes
    targets = torch.zeros(len(objects), len(names) + 1)
    for owner, name, score in zip(attributes.owners, attributes.names, attributes.scores, strict=True):
        if name in names:
            targets[owner, names.index(name)] = score
    targets[:, -1] = torch.tensor([names_a_person(label) for label in objects.labels])
    rows = torch.tensor([labels.index(label) + 1 if label in labels else 0 for label in objects.labels])
    samples = colour_samples(detector.detector.read(scene.image), objects.boxes)
    colours = colour_features(torch.from_numpy(samples))
    return list(map(Example, torch.from_numpy(detector.features(scene)), colours, rows, targets))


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
    said, true = scores >= 0.5, every.targets[:, :-1] >= 0.5
    right = (said & true).sum()
    figures = {"precision": right / said.sum().clamp(min=1), "recall": right / true.sum().clamp(min=1)}
    return {name: round(100 * value.item(), 2) for name, value in figures.items()}
