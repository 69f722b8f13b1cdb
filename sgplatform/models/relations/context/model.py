"""An ensemble of small graph networks over label embeddings and box geometry.

After message passing between neighbouring objects, one head classifies a pair's predicate. Another predicts
salience: the probability that an annotator mentions the pair at all, which is AVR's attention.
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
from sgplatform.models.relations.context.neighbours import RANK_FEATURES, Neighbourhood
from sgplatform.models.relations.context.settings import SHAPE, ContextSettings
from sgplatform.models.relations.context.simulated_detector import SimulatedDetector
from sgplatform.models.relations.network import ModelVocabulary, RelationNetwork
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import Relations, SceneGraph
from sgplatform.scene.geometry import Ints

PAIRS_PER_BATCH, GPU_PAIRS_PER_BATCH = 1024, 16_384
"""Small batches fit a CPU's cache, and large ones save kernel launches on a GPU."""
_NO_RELATIONS = Relations()


class Network(RelationNetwork):
    Settings = ContextSettings
    settings: ContextSettings
    mirrored: Tensor
    log_frequencies: Tensor

    def __init__(
        self, settings: ContextSettings, vocabulary: ModelVocabulary, statistics: Statistics
    ) -> None:
        super().__init__(settings, vocabulary, statistics)
        members, width, dropout = settings.members, settings.width, settings.dropout
        geometry = 2 * features.PAIR_FEATURES + RANK_FEATURES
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
        self.register_buffer(
            "log_frequencies", torch.from_numpy(self.frequencies).float().log(), persistent=False
        )
        self.register_buffer("mirrored", mirrored, persistent=False)

    def prepare(self, scenes: Sequence[SceneGraph]) -> None:
        self.labels.prepare()
        self.predicate.output.bias.data[:] = self.log_frequencies
        similarity = self.labels.vectors @ self.labels.vectors.T
        self._simulate_detector = SimulatedDetector(scenes, self.vocabulary.labels, similarity.cpu().numpy())

    def inherit(self, parent: RelationNetwork) -> None:
        """A new predicate's weights start as a weighted mean of those with the most similar names."""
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

    def _example(self, scene: SceneGraph, graph: Neighbourhood) -> Example:
        labels = np.array([self.labels.row_of.get(label, -1) for label in scene.objects.labels], np.int64)
        return Example.of(scene, graph, labels, self.predicates)

    def _geometry(self, batch: Batch, pairs: Tensor, ranks: Tensor) -> Tensor:
        plain = features.pair_features(batch.boxes[pairs[:, 0]], batch.boxes[pairs[:, 1]])
        return torch.cat([plain, (self.settings.waves * plain).cos(), ranks], dim=1)

    def _encode(self, batch: Batch, embeddings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Object features after message passing, each edge's own salience terms, and their totals."""
        geometry = self._geometry(batch, batch.edges, batch.edge_ranks)
        max_in_training = 0.5 if self.settings.detected else 0
        uncertainty = (1 - batch.scores[:, None]).clamp(max=max_in_training)
        about = [
            features.box_features(batch.boxes, batch.frames),
            batch.flips[batch.scenes],
            4 * uncertainty,
            uncertainty.sign(),
        ]
        objects = embeddings + self.box(torch.cat(about, dim=1))
        for layer in self.context:
            objects = layer(objects, batch.scores, batch.scenes, len(batch.flips), batch.edges, geometry)
        objects = layers.normalised(objects)
        unary = self.salience.unary_terms(objects, batch.edges, geometry)
        return objects, unary, self.salience.competition(unary, batch.edges, batch.scores)

    def _training_batch(self, examples: Sequence[tuple[SceneGraph, Example]]) -> Batch:
        settings, random = self.settings, np.random.default_rng(int(torch.randint(2**62, ())))
        shown = [
            self.example(self._simulate_detector(scene, random))[1]
            if random.random() < settings.detected
            else plain
            for scene, plain in examples
        ]
        batch = Batch.of(shown, self.device)
        if settings.mirror:
            augmentation.random_flip(batch, self.mirrored, overhead=settings.overhead)
        augmentation.jitter(batch, settings.jitter)
        return batch

    def loss(self, examples: Sequence[tuple[SceneGraph, Example]]) -> Tensor:
        """Mean loss per annotated relation. Members train independently; validation uses their mean."""
        settings, plain = self.settings, [example for _, example in examples]
        batch = self._training_batch(examples) if self.training else Batch.of(plain, self.device)
        objects, unary, competition = self._encode(batch, self.labels.of_rows(batch.labels))
        salience = self.salience(unary, competition, batch.edges)
        pairs, ranks = batch.related, batch.related_ranks
        logits = self.predicate(objects, pairs, self._geometry(batch, pairs, ranks))
        targets = functional.one_hot(batch.predicates, len(self.predicates)).float()
        if self.training:
            targets = targets.lerp(logits.detach().mean(dim=0).softmax(dim=1), settings.soft_labels)
        else:
            logits, salience = logits.mean(dim=0, keepdim=True), salience.mean(dim=0, keepdim=True)
        log_probabilities = logits.log_softmax(dim=2)
        if self.training and settings.backwards:
            geometry = self._geometry(batch, pairs.flip(1), ranks.roll(RANK_FEATURES // 2, dims=1))
            reversed_logits = self.predicate(objects, pairs.flip(1), geometry, backwards=True)
            log_probabilities = log_probabilities + settings.backwards * reversed_logits.log_softmax(dim=2)
        predicate_loss = -(log_probabilities * (targets * batch.counts[:, None])).sum()
        mentioned = batch.mentioned.expand_as(salience)
        salience_loss = functional.binary_cross_entropy_with_logits(salience, mentioned, reduction="sum")
        return (predicate_loss + salience_loss) / (len(logits) * batch.counts.sum())

    def logits(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints]) -> tuple[Tensor, Tensor]:
        asked = [
            replace(scene, relations=Relations(some, self.predicates[:1] * len(some)))
            for scene, some in zip(scenes, pairs, strict=True)
        ]
        batch = Batch.of([self.example(scene)[1] for scene in asked], self.device)
        embeddings = self.labels.of_names([label for scene in scenes for label in scene.objects.labels])
        objects, _, competition = self._encode(batch, embeddings)
        ends = objects, batch.related, self._geometry(batch, batch.related, batch.related_ranks)
        salience = self.salience(self.salience.unary_terms(*ends), competition, batch.related)
        return self.predicate(*ends).mean(dim=0), salience.mean(dim=0).float()

    @torch.inference_mode()
    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        """A pair's scores do not depend on which others are asked for."""
        if not scenes:
            return []
        graph = [Neighbourhood(scene.objects, self.settings.neighbours) for scene in scenes]
        unrelated = [replace(scene, relations=_NO_RELATIONS) for scene in scenes]
        batch = Batch.of(list(map(self._example, unrelated, graph)), self.device)
        embeddings = self.labels.of_names([label for scene in scenes for label in scene.objects.labels])
        objects, _, competition = self._encode(batch, embeddings)
        if pairs is None:
            pairs, asked, ranks = [each.pairs for each in graph], batch.edges, batch.edge_ranks
        else:
            starts = np.cumsum([0, *(len(scene.objects) for scene in scenes)])
            asked = torch.from_numpy(np.concatenate(list(map(np.add, pairs, starts)))).to(self.device)
            all_ranks = [each.ranks(some) for each, some in zip(graph, pairs, strict=True)]
            ranks = torch.from_numpy(np.concatenate(all_ranks)).to(self.device)
        probabilities, salient = [], []
        step = PAIRS_PER_BATCH if asked.is_cpu else GPU_PAIRS_PER_BATCH
        for some, their_ranks in zip(asked.split(step), ranks.split(step), strict=True):
            geometry = self._geometry(batch, some, their_ranks)
            ends, local = objects, some
            if len(asked) > step:  # project only this step's objects, although a GPU stalls to find them
                rows, local = some.unique(return_inverse=True)
                ends = objects[:, rows]
            logits = self.predicate(ends, local, geometry).mean(dim=0)
            probabilities.append((logits - self.settings.tail * self.log_frequencies).softmax(dim=1))
            unary = self.salience.unary_terms(ends, local, geometry)
            salient.append(self.salience(unary, competition, some).mean(dim=0).sigmoid())
        stops = np.cumsum([len(each) for each in pairs])[:-1]
        columns = (
            np.split(torch.cat(parts).cpu().numpy().astype(float), stops)
            for parts in (probabilities, salient)
        )
        return list(map(PairScores, pairs, *columns))
