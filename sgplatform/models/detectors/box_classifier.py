"""The object classifier that SGCls needs (AUG §5.1): it names a given box from its crop and its shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sgplatform.backbones.cached_features import CachedFeatures
from sgplatform.errors import InputError, ModelError
from sgplatform.hub.download import loading
from sgplatform.modelzoo.folder import ModelCard, Trained
from sgplatform.modelzoo.settings import settings_from
from sgplatform.scene import Objects, SceneGraph, geometry

KIND = "objects"


@dataclass(frozen=True)
class ClassifierSettings:
    backbone: str = "timm/resnet50.a1_in1k"
    crop: int = 224
    width: int = 512
    dropout: float = 0.3

    def __post_init__(self) -> None:
        if self.crop < 32 or self.width < 1 or self.dropout >= 1:
            raise InputError("crop must be 32 or more, width 1 or more, and dropout below 1")


class ObjectClassifier(nn.Module):
    card = ModelCard()
    version = "untrained"
    mean: Tensor
    spread: Tensor

    def __init__(self, settings: ClassifierSettings, labels: Sequence[str]) -> None:
        super().__init__()
        self.labels = tuple(labels)
        self._backbone = CachedFeatures(settings.backbone, settings.crop)
        size = self._backbone.crop_channels + 2
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))
        self.hidden = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Linear(size, settings.width),
            nn.GELU(),
            nn.Dropout(settings.dropout),
        )
        self.named = nn.Linear(settings.width, len(labels))

    @classmethod
    def of(cls, trained: Trained, where: str | Path) -> "ObjectClassifier":
        card = trained.card
        if card.kind != KIND:
            raise ModelError(f"{where} is a model of {card.kind}, not of {KIND}")
        with loading(where):
            classifier = cls(
                settings_from(ClassifierSettings, card.settings, str(where)), card.vocabulary["labels"]
            )
            classifier.load_state_dict(trained.weights)
        classifier.card = card
        return classifier.eval()

    def features(self, scene: SceneGraph) -> Tensor:
        """Resizing a crop loses its size and shape, so they are added."""
        if not scene.image.paths:
            raise InputError(f"{scene.image.name} has no image file; import the dataset with its images")
        crops = self._backbone.crop_features(scene, self.mean.device)
        shapes = np.log(geometry.sizes(scene.objects.boxes) / max(scene.image.width, scene.image.height))
        return torch.from_numpy(np.hstack([crops, shapes])).float()

    def forward(self, features: Tensor) -> Tensor:
        return self.named(self.hidden((features.to(self.mean.device) - self.mean) / self.spread))

    @torch.no_grad()
    def classify(self, scene: SceneGraph) -> SceneGraph:
        """The scene's boxes under predicted labels, and nothing else of it."""
        scores, rows = self(self.features(scene)).softmax(dim=1).max(dim=1)
        labels = [self.labels[row] for row in rows.tolist()]
        objects = Objects(scene.objects.boxes, labels, scores.tolist(), self.version)
        return replace(SceneGraph(scene.image, objects), dataset=scene.dataset, split=scene.split)
