"""An ensemble of small graph networks over label embeddings and box geometry.

Objects pass messages to their neighbours. One head then names a pair's predicate, and another gives the
chance that a person would mention the pair at all, which is the attention of AVR.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sgplatform.errors import InputError
from sgplatform.models.embeddings import DEFAULT_ENCODER, embed_labels
from sgplatform.models.relations.base import PairScores
from sgplatform.models.relations.context import augmentation, features, layers
from sgplatform.models.relations.context.batches import Batch, Example
from sgplatform.models.relations.context.neighbours import STANDING_FEATURES, Neighbourhood
from sgplatform.models.relations.network import RelationNetwork, Vocabulary
from sgplatform.priors.arrays import rows_of
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Ints

PAIRS_AT_ONCE = 4096
STAND_IN_TEMPERATURE = 0.05


@dataclass(frozen=True)
class ContextSettings:
    members: int = 4
    width: int = 96
    hidden: int = 256
    message: int = 48
    layers: int = 1
    neighbours: int = 24
    encoder: str = DEFAULT_ENCODER
    encoder_width: int = 384
    dropout: float = 0.2
    label_noise: float = 0.3
    label_dropout: float = 0.1
    label_blank: float = 0.0
    jitter: float = 0.03
    mirror: bool = True
    overhead: bool = False
    soft_labels: float = 0.0
    salience_weight: float = 1.0
    tail: float = 0.0
    tell: bool = True
    standing: bool = True
    scene_weight: float = 0.0

    def __post_init__(self) -> None:
        if min(self.members, self.width, self.hidden, self.message, self.neighbours) < 1:
            raise InputError("members, width, hidden, message and neighbours must be 1 or more")
        if max(self.dropout, self.label_dropout, self.soft_labels) >= 1:
            raise InputError("dropout, label_dropout and soft_labels must be below 1")


class Network(RelationNetwork):
    Settings = ContextSettings
    settings: ContextSettings
    label_vectors: Tensor
    mirrored: Tensor
    shares: Tensor

    def __init__(self, settings: ContextSettings, vocabulary: Vocabulary, statistics: Statistics) -> None:
        super().__init__(settings, vocabulary, statistics)
        members, width, dropout = settings.members, settings.width, settings.dropout
        geometry = features.PAIR_FEATURES + STANDING_FEATURES
        self.label = layers.Dense(members, settings.encoder_width, width)
        self.box = nn.Sequential(
            layers.Dense(members, features.BOX_FEATURES + 3, width),
            nn.GELU(),
            layers.Dense(members, width, width),
        )
        self.context = nn.ModuleList(
            layers.ContextLayer(members, width, geometry, settings.message, dropout)
            for _ in range(settings.layers)
        )
        self.predicate = layers.PredicateHead(
            members, width, geometry, settings.hidden, len(self.predicates), dropout
        )
        self.salience = layers.SalienceHead(members, width, geometry, 4 * settings.message // 3)
        counts: Counter[str] = Counter()
        for pair in statistics.values():
            counts.update(pair.predicates)
        shares = torch.tensor([counts[name] + 1.0 for name in self.predicates])
        self.register_buffer("label_vectors", torch.zeros(len(vocabulary.labels), settings.encoder_width))
        self.register_buffer("shares", shares / shares.sum(), persistent=False)
        self.register_buffer("mirrored", torch.tensor(augmentation.mirrored_rows(self.predicates)), False)
        self._label_rows = {label: row for row, label in enumerate(vocabulary.labels)}

    def prepare(self, scenes: Sequence[SceneGraph]) -> None:
        self.label_vectors.copy_(self._embedded(self.vocabulary.labels))
        self.predicate.output.bias.data[:] = self.shares.log()

    def _embedded(self, names: Sequence[str]) -> Tensor:
        vectors = torch.from_numpy(embed_labels(names, self.settings.encoder)).to(self.device)
        if (width := vectors.shape[1]) != self.settings.encoder_width:
            raise InputError(f"{self.settings.encoder} needs network.encoder_width = {width}")
        return vectors

    def _stand_ins(self, labels: Sequence[str]) -> tuple[Ints, Tensor]:
        """Each label's row in a table of blends of the known labels. A new one blends those most like it."""
        distinct = sorted(set(labels))
        known = torch.tensor([self._label_rows.get(label, -1) for label in distinct], device=self.device)
        blends = (known[:, None] == torch.arange(len(self._label_rows), device=self.device)).float()
        if new := [label for label in distinct if label not in self._label_rows]:
            blends[known < 0] = (self._embedded(new) @ self.label_vectors.T / STAND_IN_TEMPERATURE).softmax(1)
        return rows_of(labels, distinct), blends @ self.label_vectors

    def example(self, scene: SceneGraph) -> Example:
        labels = [self._label_rows.get(label, -1) for label in scene.objects.labels]
        around = Neighbourhood(scene.objects, self.settings.neighbours)
        return self._example(scene, around, np.array(labels, np.int64), learning=True)

    def _example(self, scene: SceneGraph, around: Neighbourhood, labels: Ints, *, learning: bool) -> Example:
        relations = scene.relations if learning else scene.relations[:0]
        half = np.array([scene.image.width, scene.image.height]) / 2
        unit, keys = 2 * half.prod() ** 0.5, [len(labels), 1]
        boxes = ((scene.objects.boxes - np.tile(half, 2)) / unit).clip(-100, 100)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1e-4)  # or float32 could make it empty
        return Example(
            boxes=boxes.astype(np.float32),
            frames=np.tile(half / unit, (len(labels), 1)).astype(np.float32),
            labels=labels,
            scores=scene.objects.scores.astype(np.float32),
            edges=around.pairs,
            edge_standing=around.standing(around.pairs),
            mentioned=np.isin(around.pairs @ keys, relations.pairs @ keys).astype(np.float32),
            related=relations.pairs,
            related_standing=around.standing(relations.pairs),
            predicates=rows_of(relations.predicates, self.predicates),
            counts=relations.counts.astype(np.float32),
        )

    def _geometry(self, batch: Batch, pairs: Tensor, standing: Tensor) -> Tensor:
        ends = batch.boxes[pairs[:, 0]], batch.boxes[pairs[:, 1]]
        return torch.cat([features.pair_features(*ends), standing * self.settings.standing], dim=1)

    def _read(self, batch: Batch, meanings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The objects in context, the appeal of each edge, and each object's rivals."""
        geometry = self._geometry(batch, batch.edges, batch.edge_standing)
        turned = batch.turned[batch.scenes] * self.settings.tell
        objects = meanings + self.box(
            torch.cat([features.box_features(batch.boxes, batch.frames), turned], 1)
        )
        for layer in self.context:
            objects = layer(objects, batch.scores, batch.scenes, len(batch.turned), batch.edges, geometry)
        objects = layers.normalised(objects)
        appeal = self.salience.alone(objects, batch.edges, geometry)
        return objects, appeal, self.salience.rivals(appeal, batch.edges, batch.scores)

    def _meanings(self, vectors: Tensor) -> Tensor:
        return self.label(
            (vectors - self.label_vectors.mean(dim=0)) * self.settings.encoder_width**0.5
        ).float()

    def _training_meanings(self, labels: Tensor) -> Tensor:
        """Some labels are swapped for the blend that they would get if they were new, and all get noise."""
        settings, vectors = self.settings, self.label_vectors
        likeness = (vectors @ vectors.T).float().fill_diagonal_(-1)
        blends = (likeness / STAND_IN_TEMPERATURE).softmax(dim=1) @ vectors
        table = self._meanings(torch.cat([vectors, blends, vectors.mean(dim=0, keepdim=True)]))
        labels = torch.where(labels < 0, 2 * len(vectors), labels)
        if not self.training:
            return layers.gathered(table, labels)
        chance = torch.rand(settings.members, len(labels), device=self.device)
        rows = torch.where(chance < settings.label_dropout, labels + len(vectors), labels)
        rows = torch.where(chance > 1 - settings.label_blank, 2 * len(vectors), rows)
        meanings = table.gather(1, rows[..., None].expand(-1, -1, settings.width))
        return meanings + settings.label_noise * table.detach().std() * torch.randn_like(meanings)

    def loss(self, examples: Sequence[Example]) -> Tensor:
        settings, batch = self.settings, Batch.of(examples, self.device)
        if self.training and settings.mirror:
            augmentation.turn(batch, self.mirrored, overhead=settings.overhead)
        if self.training:
            augmentation.jitter(batch, settings.jitter)
        objects, appeal, rivals = self._read(batch, self._training_meanings(batch.labels))
        salience = self.salience(appeal, rivals, batch.edges)
        logits = self.predicate(
            objects, batch.related, self._geometry(batch, batch.related, batch.related_standing)
        )
        targets = functional.one_hot(batch.predicates, len(self.predicates)).float()
        if not self.training:
            logits, salience = logits.mean(dim=0, keepdim=True), salience.mean(dim=0, keepdim=True)
        elif settings.soft_labels:
            targets = targets.lerp(logits.detach().mean(dim=0).softmax(dim=1), settings.soft_labels)
        counts = batch.counts
        if settings.scene_weight:
            owners = batch.scenes[batch.related[:, 0]]
            counts = (
                counts
                * torch.zeros_like(batch.turned[:, 0]).index_add(0, owners, counts)[owners]
                ** -settings.scene_weight
            )
        naming = -((logits.log_softmax(dim=2) * targets).sum(dim=2).mean(dim=0) * counts).sum() / counts.sum()
        mentioning = functional.binary_cross_entropy_with_logits(
            salience, batch.mentioned.expand_as(salience), reduction="sum"
        ) / (len(salience) * batch.counts.sum())
        return naming + settings.salience_weight * mentioning

    @torch.inference_mode()
    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        if not scenes:
            return []
        around = [Neighbourhood(scene.objects, self.settings.neighbours) for scene in scenes]
        rows, vectors = self._stand_ins([label for scene in scenes for label in scene.objects.labels])
        starts = np.cumsum([0, *(len(scene.objects) for scene in scenes)])
        examples = [
            self._example(scene, each, labels, learning=False)
            for scene, each, labels in zip(scenes, around, np.split(rows, starts[1:-1]), strict=True)
        ]
        batch = Batch.of(examples, self.device)
        objects, _, rivals = self._read(batch, layers.gathered(self._meanings(vectors), batch.labels))
        if pairs is None:
            pairs, asked, standing = [each.pairs for each in around], batch.edges, batch.edge_standing
        else:
            asked = torch.from_numpy(np.concatenate(list(map(np.add, pairs, starts)))).to(self.device)
            standings = [each.standing(some) for each, some in zip(around, pairs, strict=True)]
            standing = torch.from_numpy(np.concatenate(standings)).to(self.device)
        named, salient = [], []
        for some, their_standing in zip(
            asked.split(PAIRS_AT_ONCE), standing.split(PAIRS_AT_ONCE), strict=True
        ):
            geometry = self._geometry(batch, some, their_standing)
            logits = self.predicate(objects, some, geometry).mean(dim=0)
            named.append((logits - self.settings.tail * self.shares.log()).softmax(dim=1))
            appeal = self.salience.alone(objects, some, geometry)
            salient.append(self.salience(appeal, rivals, some).mean(dim=0).sigmoid())
        ends = np.cumsum([len(each) for each in pairs])[:-1]
        columns = (np.split(torch.cat(parts).cpu().numpy().astype(float), ends) for parts in (named, salient))
        return list(map(PairScores, pairs, *columns))
