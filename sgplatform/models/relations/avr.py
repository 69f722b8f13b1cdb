"""AVR: Attention based Salient Visual Relationship Detection.

    Pr(P | pair) = softmax(W_v F_v + W_c F_c + W_b F_b + b)                    eq. 2
    Pr(pair | image) = softmax of e over the image's pairs                     eq. 4 to 7
    loss = Loss_P + Loss_A                                                     eq. 3, 8, 9
    f = Pr(pair | image) Pr(C_s) Pr(C_o) Pr(P | pair) Pr(C_s, P, C_o)          eq. 1, 13

`salience` is eq. 7, and `probabilities` are the last two factors of eq. 13. Each is divided by its greatest
total in the image, which changes no ranking. A scene without pixels has no visual terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn import functional

from sgplatform.backbones.cached_features import CachedFeatures
from sgplatform.backbones.device import fast_dtype
from sgplatform.errors import InputError
from sgplatform.models.relations import avr_layers as layers
from sgplatform.models.relations.base import PairScores
from sgplatform.models.relations.network import ModelVocabulary, RelationNetwork
from sgplatform.modelzoo.folder import Seen
from sgplatform.priors.arrays import rows_of
from sgplatform.priors.prior import Prior
from sgplatform.priors.pruning.search import all_pairs
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Floats, Ints
from sgplatform.text.embeddings import DEFAULT_ENCODER
from sgplatform.text.label_vectors import label_vectors

PAIRS_PER_BATCH = 256
SPATIAL_GAIN = 8
"""F_b has one linear layer and small entries. Scaled, it learns as fast as the other branches."""


@dataclass(frozen=True)
class AvrSettings:
    visual: bool = True
    spatial: bool = True
    semantic: bool = True
    attention: bool = True
    prior: bool = True
    balance: float = 0.5
    """λ of the walk. 0 is Priori_ds."""
    backbone: str = "timm/vgg16.tv_in1k"
    short_side: int = 600
    embeddings: str = DEFAULT_ENCODER
    """A text encoder, or a GloVe file as in the paper."""
    width: int = 512
    channels: int = 256
    dropout: float = 0.5
    unrelated_pairs: int = 64
    """At most this many of an image's unrelated pairs enter eq. 8, drawn anew each time."""

    def __post_init__(self) -> None:
        if not (self.visual or self.spatial or self.semantic):
            raise InputError("AVR needs one of its branches; the prior alone is the model called prior")
        if max(self.balance, self.dropout) >= 1:
            raise InputError("balance and dropout must be below 1")
        if min(self.width, self.channels, self.short_side, self.unrelated_pairs) < 1:
            raise InputError("width, channels, short_side and unrelated_pairs must be 1 or more")


class _View(NamedTuple):
    scene: SceneGraph
    pairs: Ints
    feature_map: Tensor | None


class Network(RelationNetwork):
    """`prior`, `balance` and turning `attention` off only change scoring, so one training serves them all."""

    Settings = AvrSettings
    settings: AvrSettings
    saw_pixels: Tensor

    def __init__(self, settings: AvrSettings, vocabulary: ModelVocabulary, statistics: Statistics) -> None:
        super().__init__(settings, vocabulary, statistics)
        self._words: dict[str, Tensor] = {}
        self._priors: dict[float, Prior] = {}
        self.register_buffer("saw_pixels", torch.tensor(False))
        width, sizes, map_channels = settings.width, {}, 0
        if settings.visual:
            self._backbone = CachedFeatures(settings.backbone, settings.short_side)
            sizes["visual"], map_channels = width, self._backbone.map_channels
            self.visual = layers.VisualBranch(map_channels, settings.channels, width, settings.dropout)
        if settings.spatial:
            sizes["spatial"] = layers.SPATIAL_SIZE
        if settings.semantic:
            sizes["semantic"] = width
            self.semantic = layers.two_layers(
                2 * self._vectors(vocabulary.labels).shape[1], width, settings.dropout
            )
        self.fusion = nn.ModuleDict(
            {name: nn.Linear(size, len(self.predicates)) for name, size in sizes.items()}
        )
        for parameter in self.fusion.parameters():
            nn.init.zeros_(parameter)  # so that no branch biases the initial logits
        if settings.attention:
            self.attention = layers.Attention(sizes, map_channels, width)

    def prepare(self, scenes: Sequence[SceneGraph]) -> None:
        self.saw_pixels.fill_(any(map(self._has_pixels, scenes)))

    def inherit(self, parent: RelationNetwork) -> None:
        saw_pixels = bool(self.saw_pixels)
        super().inherit(parent)
        self.saw_pixels |= saw_pixels

    def learned_from(self, scenes: Sequence[SceneGraph]) -> dict[str, Seen]:
        return {"core": Seen.of(scenes) | Seen.of(filter(self._has_pixels, scenes), pixels=True)}

    def example(self, scene: SceneGraph) -> SceneGraph | None:
        """Feature maps are cached on disk: a large dataset's would not fit in memory."""
        if self._feature_map(scene, keep=True) is None and not (
            self.settings.spatial or self.settings.semantic
        ):
            return None
        return scene

    def loss(self, examples: Sequence[SceneGraph]) -> Tensor:
        views, rows, related = [], [], list[bool]()
        for scene in examples:
            pairs, places = np.unique(scene.relations.pairs, axis=0, return_inverse=True)
            others = self._unrelated(scene)
            views.append(_View(scene, np.concatenate([pairs, others]), self._feature_map(scene)))
            rows.append(np.repeat(places.ravel() + len(related), scene.relations.counts))
            related += [True] * len(pairs) + [False] * len(others)
        named = [
            np.repeat(rows_of(each.relations.predicates, self.predicates), each.relations.counts)
            for each in examples
        ]
        logits, attention = self._outputs(views)
        chosen, targets = (torch.from_numpy(np.concatenate(parts)).to(self.device) for parts in (rows, named))
        total = functional.cross_entropy(logits[chosen], targets, reduction="sum")
        if self.settings.attention:
            labels = attention.new_tensor(related)
            total = total + functional.binary_cross_entropy_with_logits(attention, labels, reduction="sum")
        return total / len(targets)

    def logits(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints]) -> tuple[Tensor, Tensor]:
        views = zip(scenes, pairs, map(self._feature_map, scenes), strict=True)
        return self._outputs([_View(*view) for view in views if len(view[1])])

    @torch.no_grad()
    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        if pairs is None:
            pairs = [all_pairs(len(scene.objects)) for scene in scenes]
        return [self._score(scene, chosen) for scene, chosen in zip(scenes, pairs, strict=True)]

    def _score(self, scene: SceneGraph, pairs: Ints) -> PairScores:
        probabilities, attention = np.empty((len(pairs), len(self.predicates))), np.empty(len(pairs))
        if not len(pairs):
            return PairScores(pairs, probabilities, attention)
        feature_map = self._feature_map(scene)
        for start in range(0, len(pairs), PAIRS_PER_BATCH):
            part = slice(start, start + PAIRS_PER_BATCH)
            logits, scores = self._outputs([_View(scene, pairs[part], feature_map)])
            probabilities[part], attention[part] = softmax(logits.cpu().numpy(), axis=1), scores.cpu().numpy()
        if self.settings.prior:
            probabilities *= self._joint(scene.objects.labels, pairs)
            probabilities /= probabilities.sum(axis=1).max() or 1
        return PairScores(pairs, probabilities, np.exp(attention - attention.max()))

    def _outputs(self, views: Sequence[_View]) -> tuple[Tensor, Tensor]:
        """The logits of eq. 2, and e, for the pairs of all views in turn."""
        settings, device = self.settings, self.device
        counts = [len(view.pairs) for view in views]
        total = torch.zeros(sum(counts), len(self.predicates) + 1, device=device)

        def terms(name: str, features: Tensor, whole_image: Tensor | None = None) -> Tensor:
            logits = self.fusion[name](features)
            if not settings.attention:
                return functional.pad(logits, (0, 1))
            return torch.cat([logits, self.attention(name, features, whole_image)], dim=1)

        if settings.spatial:
            boxes = torch.cat([layers.spatial_features(view.scene, view.pairs) for view in views])
            total = total + terms("spatial", SPATIAL_GAIN * boxes.to(device))
        if settings.semantic:
            labels = [view.scene.objects.labels[row] for view in views for row in view.pairs.ravel().tolist()]
            words = self._vectors(labels).to(device).reshape(len(total), -1)
            total = total + terms("semantic", self.semantic(words))
        if maps := [view.feature_map for view in views if view.feature_map is not None]:
            seen = [view for view in views if view.feature_map is not None]
            unit_boxes = [total.new_tensor(layers.unit_boxes(view.scene)) for view in seen]
            with torch.autocast("cpu", enabled=fast_dtype(device) == torch.bfloat16):
                visual = self.visual(
                    maps, unit_boxes, [torch.from_numpy(view.pairs).to(device) for view in seen]
                )
            wholes = [
                level.mean(dim=(1, 2)).expand(len(view.pairs), -1)
                for level, view in zip(maps, seen, strict=True)
            ]
            rows = np.flatnonzero(np.repeat([view.feature_map is not None for view in views], counts))
            added = terms("visual", visual.float(), torch.cat(wholes)).float()
            total = total.index_add(0, torch.from_numpy(rows).to(device), added)
        return total[:, :-1], total[:, -1]

    def _has_pixels(self, scene: SceneGraph) -> bool:
        return self.settings.visual and bool(scene.image.paths)

    def _feature_map(self, scene: SceneGraph, *, keep: bool = False) -> Tensor | None:
        if not (self._has_pixels(scene) and self.saw_pixels):
            return None
        return self._backbone.feature_map(scene.image, self.device, keep=keep)

    def _unrelated(self, scene: SceneGraph) -> Ints:
        free = ~np.eye(len(scene.objects), dtype=bool) & self.settings.attention
        free[tuple(scene.relations.pairs.T)] = False
        pairs = np.argwhere(free)
        return pairs[torch.randperm(len(pairs)).numpy()[: self.settings.unrelated_pairs]]

    def _vectors(self, labels: Sequence[str]) -> Tensor:
        """Word vectors, scaled so that their entries are about 1 in size."""
        if new := sorted(set(labels) - set(self._words)):
            vectors = torch.from_numpy(label_vectors(new, self.settings.embeddings)).float()
            self._words |= zip(new, vectors * vectors.shape[1] ** 0.5, strict=True)
        distinct = sorted(set(labels))
        return torch.stack([self._words[label] for label in distinct])[rows_of(labels, distinct)]

    def _joint(self, labels: Sequence[str], pairs: Ints) -> Floats:
        """D∞ of eq. 12 for each pair."""
        balance = self.settings.balance
        if balance not in self._priors:
            self._priors[balance] = Prior(
                self.statistics, balance=balance, embeddings=self.settings.embeddings
            )
        prior = self._priors[balance]
        joint = prior.joint(*([labels[row] for row in rows] for rows in pairs.T.tolist()))
        return joint[:, rows_of(self.predicates, prior.predicates)]
