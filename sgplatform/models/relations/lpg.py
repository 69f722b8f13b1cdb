"""LPG: the locality-preserving graph convolutional network of the AUG paper (§4.2).

    h = [attributes, box, class]                                eq. 1
    H' = [H⁰, ReLU(A H W)], on the edges that ABS-PRD keeps     eq. 2, 3
    R = softmax(FFN([h_subject, h_object])), cross-entropy      eq. 4 to 6

A is normalised by rows. The paper ranks pairs by their boxes' IoU, whatever the classifier says (§4.1), so
`salience` is that IoU and each pair's `probabilities` are divided by their greatest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch, Data
from torch_geometric.nn import SimpleConv

from sgplatform.errors import InputError, ModelError
from sgplatform.models.relations.base import PairScores
from sgplatform.models.relations.lpg_attributes import PredictedAttributes
from sgplatform.models.relations.network import ModelVocabulary, RelationNetwork
from sgplatform.modelzoo.folder import Seen
from sgplatform.priors.arrays import rows_of
from sgplatform.priors.pruning import fit_pruner
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph, geometry
from sgplatform.scene.geometry import Ints

CHOICES = {
    "attributes": ("predicted", "given", "none"),
    "pruner": ("abs", "iou"),
    "ranking": ("iou", "learned"),
}
PAIRS_PER_BATCH = 8192
_MIN_SALIENCE = 1e-6
"""Disjoint pairs come last, and are still ranked."""


@dataclass(frozen=True)
class LpgSettings:
    attributes: str = "predicted"
    """By `attribute_model` from the pixels, or `given` with the scene, or `none`."""
    attribute_model: str = "attributes"
    pruner: str = "abs"
    locality: bool = True
    layers: int = 2
    width: int = 256
    dropout: float = 0.1
    ranking: str = "iou"
    """`learned` departs from the paper: the classifier gains a class "unrelated", which ranks the pairs."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}")
        if self.layers not in (1, 2, 3) or self.width < 1 or self.dropout >= 1:
            raise InputError("layers must be 1, 2 or 3, width 1 or more, and dropout below 1")


class Layer(nn.Module):
    """Eq. 2 and 3. Messages go from subject to object."""

    def __init__(self, inputs: int, width: int, *, locality: bool) -> None:
        super().__init__()
        self.mean, self.weight, self.locality = (
            SimpleConv(aggr="mean"),
            nn.Linear(inputs, width, bias=False),
            locality,
        )

    def forward(self, nodes: Tensor, local: Tensor, edges: Tensor) -> Tensor:
        context = self.mean(self.weight(nodes), edges).relu()
        return torch.cat([local, context], dim=1) if self.locality else context


class _Example(NamedTuple):
    graph: Data
    pairs: Tensor
    targets: Tensor


class Network(RelationNetwork):
    Settings = LpgSettings
    settings: LpgSettings
    attribute_digest: Tensor

    def __init__(self, settings: LpgSettings, vocabulary: ModelVocabulary, statistics: Statistics) -> None:
        super().__init__(settings, vocabulary, statistics)
        self._pruner = fit_pruner(settings.pruner, statistics)
        self._predicted = (
            PredictedAttributes(settings.attribute_model) if settings.attributes == "predicted" else None
        )
        self.register_buffer(
            "attribute_digest", torch.tensor(self._predicted.digest if self._predicted else 0)
        )
        given = vocabulary.attributes if settings.attributes == "given" else ()
        self._attributes = self._predicted.names if self._predicted else given
        local = len(self._attributes) + 4 + len(vocabulary.labels)
        later = settings.width + local * settings.locality
        sizes = [local, *[later] * (settings.layers - 1)]
        self.layers = nn.ModuleList(Layer(size, settings.width, locality=settings.locality) for size in sizes)
        self.classifier = nn.Sequential(
            nn.Linear(2 * later, settings.width),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(settings.width, (settings.ranking == "learned") + len(self.predicates)),
        )

    def learned_from(self, scenes: Sequence[SceneGraph]) -> dict[str, Seen]:
        if not self._predicted:
            return super().learned_from(scenes)
        pictured = Seen.of((scene for scene in scenes if scene.image.paths), pixels=True)
        return {"core": Seen.of(scenes) | pictured, "attributes": self._predicted.learned_from}

    def inherit(self, parent: RelationNetwork) -> None:
        old, new = parent.vocabulary, self.vocabulary
        if len(old.labels) != len(new.labels) or (
            self.settings.attributes == "given" and old.attributes != new.attributes
        ):
            raise InputError(
                "LPG's inputs are one-hot, so it cannot be fine-tuned onto new classes or attributes"
            )
        super().inherit(parent)

    def example(self, scene: SceneGraph) -> _Example:
        graph, relations = self._graph(scene), scene.relations
        pairs = np.repeat(relations.pairs, relations.counts, axis=0)
        targets = np.repeat(rows_of(relations.predicates, self.predicates), relations.counts)
        if self.settings.ranking == "learned":
            candidates, key = graph.edge_index.T.numpy(), [len(scene.objects), 1]
            unrelated = candidates[~np.isin(candidates @ key, pairs @ key)]
            pairs, targets = np.concatenate([pairs, unrelated]), np.pad(targets + 1, (0, len(unrelated)))
        return _Example(graph, torch.from_numpy(pairs), torch.from_numpy(targets))

    def loss(self, examples: Sequence[_Example]) -> Tensor:
        batch = Batch.from_data_list([example.graph for example in examples])
        pairs = torch.cat(
            [example.pairs + start for example, start in zip(examples, batch.ptr[:-1], strict=True)]
        )
        logits = self.classifier(self._nodes(batch)[pairs.to(self.device)].flatten(1))
        return functional.cross_entropy(
            logits, torch.cat([example.targets for example in examples]).to(self.device)
        )

    def logits(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints]) -> tuple[Tensor, Tensor]:
        ends = [self._nodes(self._graph(scene))[its] for scene, its in zip(scenes, pairs, strict=True)]
        logits = self.classifier(torch.cat(ends).flatten(1)).float()
        if self.settings.ranking == "learned":
            return logits[:, 1:], logits[:, 1:].logsumexp(dim=1) - logits[:, 0]
        return logits, logits.new_zeros(len(logits))

    @torch.no_grad()
    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        return [self._score(scene, None if pairs is None else pairs[row]) for row, scene in enumerate(scenes)]

    def _score(self, scene: SceneGraph, pairs: Ints | None) -> PairScores:
        graph = self._graph(scene)
        chosen = graph.edge_index.T.numpy() if pairs is None else pairs
        nodes, parts = self._nodes(graph), torch.tensor(chosen, device=self.device).split(PAIRS_PER_BATCH)
        logits = torch.cat([self.classifier(nodes[part].flatten(1)) for part in parts]).cpu().double()
        if self.settings.ranking == "learned":
            return PairScores(
                chosen, logits[:, 1:].softmax(dim=1).numpy(), 1 - logits.softmax(dim=1)[:, 0].numpy()
            )
        overlap = geometry.iou(*scene.objects.boxes[chosen.T]).clip(min=_MIN_SALIENCE)
        return PairScores(chosen, (logits - logits.amax(dim=1, keepdim=True)).exp().numpy(), overlap)

    def _nodes(self, graph: Data) -> Tensor:
        nodes = local = graph.x.to(self.device)
        for layer in self.layers:
            nodes = layer(nodes, local, graph.edge_index.to(self.device))
        return nodes

    def _graph(self, scene: SceneGraph) -> Data:
        objects = scene.objects
        if self._predicted:
            if self.attribute_digest != self._predicted.digest:
                raise ModelError(
                    f"the model {self.settings.attribute_model} changed since this LPG learned from it"
                )
            attributes = self._predicted.scores(scene)
        else:
            attributes, given = np.zeros((len(objects), len(self._attributes)), np.float32), scene.attributes
            columns = rows_of(given.names, self._attributes)
            attributes[given.owners[columns >= 0], columns[columns >= 0]] = given.scores[columns >= 0]
        boxes = objects.boxes / scene.image.extent
        classes = rows_of(objects.labels, self.vocabulary.labels)[:, None] == np.arange(
            len(self.vocabulary.labels)
        )
        nodes = torch.from_numpy(np.hstack([attributes, 2 * boxes - 1, classes])).float()
        return Data(nodes, torch.from_numpy(self._pruner.pairs(objects).T.copy()))
