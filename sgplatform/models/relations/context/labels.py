"""Encode labels by their text embeddings, so that any detector's vocabulary works."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from sgplatform.errors import InputError
from sgplatform.models.relations.context import layers
from sgplatform.models.relations.context.settings import ContextSettings
from sgplatform.priors.arrays import rows_of
from sgplatform.text.embeddings import embed_labels

BLEND_TEMPERATURE = 0.05


def blend_weights(similarity: Tensor) -> Tensor:
    """A sharp softmax over the cosine similarities of new names to known ones."""
    return (similarity.float() / BLEND_TEMPERATURE).softmax(dim=1)


class Labels(nn.Module):
    """An unknown label is a weighted mean of known embeddings, which keeps it in distribution."""

    vectors: Tensor
    centre: Tensor

    def __init__(self, settings: ContextSettings, known: Sequence[str]) -> None:
        super().__init__()
        self.settings, self.row_of = settings, {label: row for row, label in enumerate(known)}
        self.projection = layers.Dense(settings.members, settings.encoder_width, settings.width)
        self.register_buffer("vectors", torch.zeros(len(known), settings.encoder_width))
        self.register_buffer("centre", torch.zeros(1, settings.encoder_width))

    def prepare(self) -> None:
        self.vectors.copy_(self.embedded(list(self.row_of)))
        self.centre.copy_(self.vectors.mean(dim=0))

    def embedded(self, names: Sequence[str]) -> Tensor:
        vectors = torch.from_numpy(embed_labels(names, self.settings.encoder)).to(self.vectors.device)
        if (width := vectors.shape[1]) != self.settings.encoder_width:
            raise InputError(f"{self.settings.encoder} needs network.encoder_width = {width}")
        return vectors

    def of_names(self, labels: Sequence[str]) -> Tensor:
        """(members, len(labels), width), for any labels."""
        known = sorted(self.row_of.keys() & labels)
        vectors = self.vectors[[self.row_of[label] for label in known]]
        if new := sorted(set(labels) - set(known)):
            vectors = torch.cat([vectors, blend_weights(self.embedded(new) @ self.vectors.T) @ self.vectors])
        rows = torch.from_numpy(rows_of(labels, known + new)).to(vectors.device)
        return layers.gathered(self._projected(vectors), rows)

    def of_rows(self, labels: Tensor) -> Tensor:
        """For vocabulary indices, -1 being masked. Training swaps or masks some, per ensemble member."""
        settings, vectors, count = self.settings, self.vectors, len(self.vectors)
        if not self.training:
            table = self._projected(torch.cat([self.centre, vectors]))
            return layers.gathered(table, labels + 1)
        used, rows = labels.unique(return_inverse=True)
        similarity = vectors[used] @ vectors.T - 2 * functional.one_hot(used, count)
        table = self._projected(torch.cat([vectors[used], blend_weights(similarity) @ vectors, self.centre]))
        chance = torch.rand(settings.members, len(labels), device=labels.device)
        rows = torch.where(chance < settings.label_swap, rows + len(used), rows)
        return layers.gathered(table, torch.where(chance > 1 - settings.label_blank, 2 * len(used), rows))

    def _projected(self, vectors: Tensor) -> Tensor:
        return self.projection((vectors - self.centre) * self.settings.label_gain).float()
