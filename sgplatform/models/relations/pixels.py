"""A pixel branch on a trained context model: a small correction from a backbone's features of both boxes.

The core stays frozen, so it remains usable alone, and scenes without an image file are scored by it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sgplatform.backbones.detr import DETR
from sgplatform.errors import InputError
from sgplatform.models.detectors.cached import CachedDetector
from sgplatform.models.relations.base import BoxFeatures, PairScores
from sgplatform.models.relations.context import model as core
from sgplatform.models.relations.network import ModelVocabulary, RelationNetwork
from sgplatform.modelzoo.folder import Seen
from sgplatform.priors.arrays import rows_of
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Ints


@dataclass(frozen=True)
class PixelSettings(core.ContextSettings):
    backbone: str = DETR
    features: int = 2048
    """The size of the backbone's box features."""
    rank: int = 32
    feature_dropout: float = 0.5
    shrinkage: float = 0.05
    """The L2 penalty on the correction, which would overfit a few hundred images."""


class Network(core.Network):
    Settings = PixelSettings
    LEARNS_FROM_VERDICTS = False  # it names related pairs only, so accepted relations serve as they are
    settings: PixelSettings
    centre: Tensor
    spread: Tensor

    def __init__(self, settings: PixelSettings, vocabulary: ModelVocabulary, statistics: Statistics) -> None:
        super().__init__(settings, vocabulary, statistics)
        self.requires_grad_(False)
        self.look = nn.Sequential(
            nn.Dropout(settings.feature_dropout), nn.Linear(settings.features, settings.rank)
        )
        self.correction = nn.Linear(3 * settings.rank, len(self.predicates), bias=False)
        nn.init.zeros_(self.correction.weight)
        self.register_buffer("centre", torch.zeros(settings.features))
        self.register_buffer("spread", torch.ones(settings.features))
        self._has_core = False

    @cached_property
    def _features(self) -> CachedDetector:
        cached = CachedDetector.of_backbone(self.settings.backbone, self.device)
        if (size := cached.detector.feature_size) != self.settings.features:
            raise InputError(
                f"{self.settings.backbone} gives a box {size} features; --set network.features={size}"
            )
        return cached

    @property
    def backbone(self) -> tuple[str, str]:  # type: ignore[override]
        return self.settings.backbone, self._features.detector.feature_version

    def prepare(self, scenes: Sequence[SceneGraph]) -> None:
        super().prepare(scenes)
        if features := [self._features.features(scene) for scene in scenes if scene.image.uri]:
            spread, centre = torch.std_mean(torch.from_numpy(np.concatenate(features)), dim=0, correction=0)
            self.centre.copy_(centre)
            self.spread.copy_(spread + 0.1 * spread.mean())

    def inherit(self, parent: RelationNetwork) -> None:
        super().inherit(parent)
        self._has_core = True

    def learned_from(self, scenes: Sequence[SceneGraph]) -> dict[str, Seen]:
        return {"pixels": Seen.of((scene for scene in scenes if scene.image.uri), pixels=True)}

    def example(self, scene: SceneGraph) -> tuple[Tensor, ...] | None:  # type: ignore[override]
        if not self._has_core:
            raise InputError("a pixel branch is added to a trained model; name one with --from")
        if not scene.image.uri:
            return None
        self.eval()
        pairs, predicates = scene.relations.pairs, rows_of(scene.relations.predicates, self.predicates)
        logits = np.log(super().score([scene], [pairs])[0].probabilities.clip(min=1e-9)).astype(np.float32)
        return tuple(map(torch.from_numpy, (self._features.features(scene)[pairs], logits, predicates)))

    def _embed(self, features: Tensor) -> Tensor:
        return torch.tanh(self.look((features - self.centre) / self.spread / 4))

    def _correction(self, ends: Tensor) -> Tensor:
        return self.correction(torch.cat([ends[:, 0], ends[:, 1], ends[:, 0] * ends[:, 1]], dim=1)).float()

    def loss(self, examples: Sequence[tuple[Tensor, ...]]) -> Tensor:  # type: ignore[override]
        features, logits, predicates = (
            torch.cat(each).to(self.device) for each in zip(*examples, strict=True)
        )
        correction = self._correction(self._embed(features))
        penalty = self.training * self.settings.shrinkage * correction.square().mean()
        return functional.cross_entropy(logits + correction, predicates) + penalty

    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        nothing = np.empty((0, 0), np.float32)
        features = [self._features.features(scene) if scene.image.uri else nothing for scene in scenes]
        return self.score_with_features(scenes, pairs, features)

    @torch.inference_mode()
    def score_with_features(
        self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None, features: Sequence[BoxFeatures]
    ) -> list[PairScores]:
        answers = super().score(scenes, pairs)
        for row, (answer, each) in enumerate(zip(answers, features, strict=True)):
            if each.shape[1:] == (self.settings.features,):  # not so for a scene without an image file
                embeddings = self._embed(torch.tensor(each, device=self.device))
                correction = self._correction(embeddings[torch.from_numpy(answer.pairs).to(self.device)])
                reweighted = answer.probabilities * correction.exp().cpu().numpy()
                answers[row] = replace(
                    answer, probabilities=reweighted / reweighted.sum(axis=1, keepdims=True)
                )
        return answers
