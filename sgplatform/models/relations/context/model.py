"""An ensemble of small graph networks over label embeddings and box geometry.

Objects pass messages to their neighbours. One head then names a pair's predicate, and another gives the
chance that a person would mention the pair at all, which is the attention of AVR.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sgplatform.errors import InputError
from sgplatform.models.relations.base import PairScores
from sgplatform.models.relations.context import augmentation, features, layers
from sgplatform.models.relations.context.batches import Batch, Example
from sgplatform.models.relations.context.labels import Labels, blend_weights
from sgplatform.models.relations.context.neighbours import STANDING_FEATURES, Neighbourhood
from sgplatform.models.relations.context.pretend_detector import PretendDetector
from sgplatform.models.relations.context.settings import SHAPE, ContextSettings
from sgplatform.models.relations.network import ModelVocabulary, RelationNetwork
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import Relations, SceneGraph
from sgplatform.scene.geometry import Ints

PAIRS_AT_ONCE, GPU_PAIRS_AT_ONCE = 1024, 16_384
"""A CPU wants its cache to hold a step, and a GPU wants few steps."""
_NO_RELATIONS = Relations()


class Network(RelationNetwork):
    Settings = ContextSettings
    settings: ContextSettings
    mirrored: Tensor
    log_shares: Tensor

    def __init__(
        self, settings: ContextSettings, vocabulary: ModelVocabulary, statistics: Statistics
    ) -> None:
        super().__init__(settings, vocabulary, statistics)
        members, width, dropout = settings.members, settings.width, settings.dropout
        geometry = 2 * features.PAIR_FEATURES + STANDING_FEATURES
        self.labels = Labels(settings, vocabulary.labels)
        self.box = nn.Sequential(
            layers.Dense(members, features.BOX_FEATURES + 5, width),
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
        mirrored = torch.tensor(augmentation.mirrored_rows(self.predicates))
        self.register_buffer("log_shares", torch.from_numpy(self.shares).float().log(), persistent=False)
        self.register_buffer("mirrored", mirrored, persistent=False)

    def prepare(self, scenes: Sequence[SceneGraph]) -> None:
        self.labels.prepare()
        self.predicate.output.bias.data[:] = self.log_shares
        likeness = self.labels.vectors @ self.labels.vectors.T
        self._pretend = PretendDetector(scenes, self.vocabulary.labels, likeness.cpu().numpy())

    def inherit(self, parent: RelationNetwork) -> None:
        """A new predicate starts as the blend of the old ones that its name is most like."""
        if changed := [key for key in SHAPE if getattr(self.settings, key) != getattr(parent.settings, key)]:
            raise InputError(f"fine-tuning cannot change {', '.join(changed)}; use the recipe fine-tune")
        super().inherit(parent)
        if (old := len(parent.predicates)) < len(self.predicates):
            names = self.labels.embedded(self.predicates)
            blends = blend_weights(names[old:] @ names[:old].T)
            for weights in (*self.predicate.output.parameters(), *self.predicate.backwards.parameters()):
                weights.data[..., old:] = weights.data[..., :old] @ blends.T

    def example(self, scene: SceneGraph) -> tuple[SceneGraph, Example]:
        return scene, self._example(scene, Neighbourhood(scene.objects, self.settings.neighbours))

    def _example(self, scene: SceneGraph, around: Neighbourhood) -> Example:
        labels = np.array([self.labels.row_of.get(label, -1) for label in scene.objects.labels], np.int64)
        return Example.of(scene, around, labels, self.predicates)

    def _geometry(self, batch: Batch, pairs: Tensor, standing: Tensor) -> Tensor:
        plain = features.pair_features(batch.boxes[pairs[:, 0]], batch.boxes[pairs[:, 1]])
        return torch.cat([plain, (self.settings.waves * plain).cos(), standing], dim=1)

    def _read(self, batch: Batch, meanings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The objects in context, the appeal of each edge, and each object's rivals."""
        geometry = self._geometry(batch, batch.edges, batch.edge_standing)
        most_trained_on = 0.5 if self.settings.detected else 0
        doubt = (1 - batch.scores[:, None]).clamp(max=most_trained_on)
        about = [
            features.box_features(batch.boxes, batch.frames),
            batch.turned[batch.scenes],
            4 * doubt,
            doubt.sign(),
        ]
        objects = meanings + self.box(torch.cat(about, dim=1))
        for layer in self.context:
            objects = layer(objects, batch.scores, batch.scenes, len(batch.turned), batch.edges, geometry)
        objects = layers.normalised(objects)
        appeal = self.salience.alone(objects, batch.edges, geometry)
        return objects, appeal, self.salience.rivals(appeal, batch.edges, batch.scores)

    def _training_batch(self, examples: Sequence[tuple[SceneGraph, Example]]) -> Batch:
        settings, random = self.settings, np.random.default_rng(int(torch.randint(2**62, ())))
        shown = [
            self.example(self._pretend(scene, random))[1] if random.random() < settings.detected else plain
            for scene, plain in examples
        ]
        batch = Batch.of(shown, self.device)
        if settings.mirror:
            augmentation.turn(batch, self.mirrored, overhead=settings.overhead)
        augmentation.jitter(batch, settings.jitter)
        return batch

    def loss(self, examples: Sequence[tuple[SceneGraph, Example]]) -> Tensor:
        """For each annotated row. Members train apart, and are validated together."""
        settings, plain = self.settings, [example for _, example in examples]
        batch = self._training_batch(examples) if self.training else Batch.of(plain, self.device)
        objects, appeal, rivals = self._read(batch, self.labels.of_rows(batch.labels))
        salience = self.salience(appeal, rivals, batch.edges)
        pairs, standing = batch.related, batch.related_standing
        logits = self.predicate(objects, pairs, self._geometry(batch, pairs, standing))
        targets = functional.one_hot(batch.predicates, len(self.predicates)).float()
        if self.training:
            targets = targets.lerp(logits.detach().mean(dim=0).softmax(dim=1), settings.soft_labels)
        else:
            logits, salience = logits.mean(dim=0, keepdim=True), salience.mean(dim=0, keepdim=True)
        log_chances = logits.log_softmax(dim=2)
        if self.training and settings.backwards:
            geometry = self._geometry(batch, pairs.flip(1), standing.roll(STANDING_FEATURES // 2, dims=1))
            from_behind = self.predicate(objects, pairs.flip(1), geometry, backwards=True)
            log_chances = log_chances + settings.backwards * from_behind.log_softmax(dim=2)
        naming = -(log_chances * (targets * batch.counts[:, None])).sum()
        mentioned = batch.mentioned.expand_as(salience)
        mentioning = functional.binary_cross_entropy_with_logits(salience, mentioned, reduction="sum")
        return (naming + mentioning) / (len(logits) * batch.counts.sum())

    def logits(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints]) -> tuple[Tensor, Tensor]:
        asked = [
            replace(scene, relations=Relations(some, self.predicates[:1] * len(some)))
            for scene, some in zip(scenes, pairs, strict=True)
        ]
        batch = Batch.of([self.example(scene)[1] for scene in asked], self.device)
        meanings = self.labels.of_names([label for scene in scenes for label in scene.objects.labels])
        objects, _, rivals = self._read(batch, meanings)
        ends = objects, batch.related, self._geometry(batch, batch.related, batch.related_standing)
        salience = self.salience(self.salience.alone(*ends), rivals, batch.related)
        return self.predicate(*ends).mean(dim=0), salience.mean(dim=0).float()

    @torch.inference_mode()
    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        """A pair's scores do not depend on which others are asked for."""
        if not scenes:
            return []
        around = [Neighbourhood(scene.objects, self.settings.neighbours) for scene in scenes]
        unrelated = [replace(scene, relations=_NO_RELATIONS) for scene in scenes]
        batch = Batch.of(list(map(self._example, unrelated, around)), self.device)
        meanings = self.labels.of_names([label for scene in scenes for label in scene.objects.labels])
        objects, _, rivals = self._read(batch, meanings)
        if pairs is None:
            pairs, asked, standing = [each.pairs for each in around], batch.edges, batch.edge_standing
        else:
            starts = np.cumsum([0, *(len(scene.objects) for scene in scenes)])
            asked = torch.from_numpy(np.concatenate(list(map(np.add, pairs, starts)))).to(self.device)
            standings = [each.standing(some) for each, some in zip(around, pairs, strict=True)]
            standing = torch.from_numpy(np.concatenate(standings)).to(self.device)
        named, salient = [], []
        step = PAIRS_AT_ONCE if asked.is_cpu else GPU_PAIRS_AT_ONCE
        for some, their_standing in zip(asked.split(step), standing.split(step), strict=True):
            geometry = self._geometry(batch, some, their_standing)
            ends, local = objects, some
            if len(asked) > step:  # project only this step's objects, although a GPU stalls to find them
                rows, local = some.unique(return_inverse=True)
                ends = objects[:, rows]
            logits = self.predicate(ends, local, geometry).mean(dim=0)
            named.append((logits - self.settings.tail * self.log_shares).softmax(dim=1))
            appeal = self.salience.alone(ends, local, geometry)
            salient.append(self.salience(appeal, rivals, some).mean(dim=0).sigmoid())
        stops = np.cumsum([len(each) for each in pairs])[:-1]
        columns = (
            np.split(torch.cat(parts).cpu().numpy().astype(float), stops) for parts in (named, salient)
        )
        return list(map(PairScores, pairs, *columns))
