"""The layers. Every activation is (members, rows, width): the ensemble runs as one batched product."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Dense(nn.Module):
    """A linear layer for each member. Rows without a member axis are given to all."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-1, 1) * gain / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows.expand(len(self.weight), -1, -1), self.weight)


def normalised(rows: Tensor) -> Tensor:
    return functional.layer_norm(rows, rows.shape[-1:])


def gathered(rows: Tensor, index: Tensor) -> Tensor:
    """`rows[:, index]`, through the faster flat kernel. Each member may have its own index."""
    return (
        rows.flatten(0, 1)
        .index_select(0, _flat(index, *rows.shape[:2]))
        .unflatten(0, (len(rows), index.shape[-1]))
    )


def summed(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    total = rows.new_zeros(len(rows) * count, rows.shape[2], dtype=torch.float32)
    total = total.index_add(0, _flat(groups, len(rows), count), rows.flatten(0, 1).float())
    return total.unflatten(0, (len(rows), count))


def _flat(index: Tensor, members: int, count: int) -> Tensor:
    return (index + count * torch.arange(members, device=index.device)[:, None]).flatten()


def pooled(rows: Tensor, weights: Tensor, groups: Tensor, count: int) -> Tensor:
    """Each group's weighted mean, shrunk to zero for small weights, and the log of its total weight."""
    total = summed(weights.expand(len(rows), -1, -1), groups, count)
    return torch.cat([summed(rows * weights, groups, count) / (total + 0.5), total.log1p()], dim=2)


class PairInput(nn.Module):
    """Project each object once, and add the subject, object and geometry projections of each pair."""

    def __init__(self, members: int, width: int, geometry: int, outputs: int) -> None:
        super().__init__()
        self.subject, self.object = Dense(members, width, outputs), Dense(members, width, outputs)
        self.geometry = Dense(members, geometry, outputs)

    def forward(self, objects: Tensor, pairs: Tensor, geometry: Tensor) -> Tensor:
        ends = gathered(self.subject(objects), pairs[:, 0]) + gathered(self.object(objects), pairs[:, 1])
        return ends + self.geometry(geometry)


class ContextLayer(nn.Module):
    """Message passing: attention over outgoing and incoming edges, plus a pooled scene vector.

    Messages are weighted by the sender's detection score, so low-confidence boxes have little effect.
    """

    def __init__(self, members: int, width: int, geometry: int, message: int, dropout: float) -> None:
        super().__init__()
        self.message, self.attention = (
            PairInput(members, width, geometry, message),
            Dense(members, message, 2),
        )
        self.summary = Dense(members, width, message)
        self.update = nn.Sequential(
            Dense(members, width + 3 * (message + 1), width),
            nn.GELU(),
            nn.Dropout(dropout),
            Dense(members, width, width, gain=0.3),
        )

    def forward(
        self, objects: Tensor, scores: Tensor, scenes: Tensor, count: int, edges: Tensor, geometry: Tensor
    ) -> Tensor:
        inputs, rows = normalised(objects), objects.shape[1]
        messages = functional.relu(self.message(inputs, edges, geometry))
        attention = (self.attention(messages).float().clamp(max=6) - 1).exp() * scores[edges].flip(1)
        aggregated = [pooled(messages, attention[..., end, None], edges[:, end], rows) for end in (0, 1)]
        scene = pooled(functional.relu(self.summary(inputs)), scores[None, :, None], scenes, count)
        return objects + self.update(torch.cat([inputs, *aggregated, gathered(scene, scenes)], dim=2))


class PredicateHead(nn.Module):
    def __init__(
        self, members: int, width: int, geometry: int, hidden: int, predicates: int, dropout: float
    ) -> None:
        super().__init__()
        self.input = PairInput(members, width, geometry, hidden)
        self.geometry = nn.Sequential(
            Dense(members, geometry, width), nn.GELU(), Dense(members, width, hidden)
        )
        self.block = nn.Sequential(nn.GELU(), nn.Dropout(dropout), Dense(members, hidden, hidden))
        self.dropout = nn.Dropout(dropout)
        self.output = Dense(members, hidden, predicates)
        self.backwards = Dense(members, hidden, predicates)

    def forward(self, objects: Tensor, pairs: Tensor, geometry: Tensor, *, backwards: bool = False) -> Tensor:
        """Predicate logits with the first of each pair as the subject, or with `backwards` as the object."""
        hidden = self.input(objects, pairs, geometry) + self.geometry(geometry)
        hidden = self.dropout(functional.gelu(hidden + self.block(normalised(hidden))))
        return (self.backwards if backwards else self.output)(hidden).float()


class SalienceHead(nn.Module):
    """Score each pair alone, then adjust for the competing edges at its subject and its object.

    Annotators usually give an object one support, not all. `appeal` and `rivalry` are the two stages, under
    the names that saved weights use.
    """

    def __init__(self, members: int, width: int, geometry: int, hidden: int) -> None:
        super().__init__()
        self.input = PairInput(members, width, geometry, hidden)
        self.appeal = nn.Sequential(
            nn.ReLU(), Dense(members, hidden, hidden), nn.ReLU(), Dense(members, hidden, 4)
        )
        self.rivalry = nn.Sequential(Dense(members, 8, 16), nn.ReLU(), Dense(members, 16, 1, gain=0.3))

    def unary_terms(self, objects: Tensor, pairs: Tensor, geometry: Tensor) -> Tensor:
        return self.appeal(self.input(objects, pairs, geometry)).float()

    def competition(self, unary: Tensor, edges: Tensor, scores: Tensor) -> Tensor:
        """(members, N, 2): the log of the summed odds of each object's outgoing and incoming edges."""
        odds = (unary[..., :1].clamp(max=12) - 2).exp() * scores[edges].flip(1)
        totals = [summed(odds[..., end, None], edges[:, end], len(scores)) for end in (0, 1)]
        return (torch.cat(totals, dim=2) + 0.05).log()

    def forward(self, unary: Tensor, competition: Tensor, pairs: Tensor) -> Tensor:
        both = torch.cat(
            [unary, gathered(competition, pairs[:, 0]), gathered(competition, pairs[:, 1])], dim=2
        )
        return (unary[..., :1] - 2 + self.rivalry(both))[..., 0]
