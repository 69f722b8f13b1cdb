"""Changes to a training batch that leave its relations true."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from sgplatform.models.relations.context.batches import Batch

_OPPOSITES = {"left": "right", "right": "left", "east": "west", "west": "east"}
_SIDE = re.compile(rf"(?<![a-z])({'|'.join(_OPPOSITES)})")


def mirrored_rows(names: Sequence[str]) -> list[int]:
    """The row of each name as a mirror shows it, or -1 where the vocabulary lacks that name."""
    row_of = {name: row for row, name in enumerate(names)}
    return [row_of.get(_SIDE.sub(lambda side: _OPPOSITES[side[0]], name), -1) for name in names]


def turn(batch: Batch, mirrored_predicates: Tensor, *, overhead: bool) -> None:
    """Mirror half the scenes, exchanging left and right. Overhead views also turn upside down and sideways.

    A scene stays as it is if its predicates cannot follow. The network is told of the turn, so it can
    still learn a direction that no word here names.
    """
    owners, mirrored = batch.scenes[batch.related[:, 0]], mirrored_predicates[batch.predicates]
    stuck = mirrored != batch.predicates if overhead else mirrored < 0
    free = torch.zeros_like(batch.turned[:, 0]).index_add(0, owners, stuck.float()) == 0
    turns = (torch.rand_like(batch.turned) < 0.5) & free[:, None]
    turns[:, 1:] &= overhead
    each = turns[batch.scenes]
    boxes = torch.where(each[:, :2].repeat(1, 2), -batch.boxes.roll(2, dims=1), batch.boxes)
    batch.boxes = torch.where(each[:, 2:], boxes.unflatten(1, (2, 2)).flip(2).flatten(1), boxes)
    batch.frames = torch.where(each[:, 2:], batch.frames.flip(1), batch.frames)
    batch.predicates = torch.where(turns[owners, 0], mirrored, batch.predicates)
    batch.turned = turns.float()


def jitter(batch: Batch, spread: float) -> None:
    """Move each side by a share of the box's size, as a detector would. Scenes get from none to twice it."""
    sizes = (batch.boxes[:, 2:] - batch.boxes[:, :2]).repeat(1, 2)
    amounts = 2 * spread * torch.rand_like(batch.turned[:, :1])[batch.scenes]
    batch.boxes = batch.boxes + sizes * (amounts * torch.randn_like(sizes)).clamp(-0.4, 0.4)
