"""Data augmentation that keeps the relation labels valid."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from sgplatform.models.relations.context.batches import Batch

_OPPOSITES = {"left": "right", "right": "left", "east": "west", "west": "east"}
_SIDE = re.compile(rf"(?<![a-z])({'|'.join(_OPPOSITES)})")


def mirrored_rows(names: Sequence[str]) -> list[int]:
    """The index of each predicate after a horizontal flip, or -1 if the vocabulary lacks it."""
    row_of = {name: row for row, name in enumerate(names)}
    return [row_of.get(_SIDE.sub(lambda side: _OPPOSITES[side[0]], name), -1) for name in names]


def random_flip(batch: Batch, mirrored_predicates: Tensor, *, overhead: bool) -> None:
    """Flip half the scenes, swapping left and right. Overhead views also flip vertically and transpose.

    A scene is skipped if its predicates have no flipped form. The flips are an input to the network, so it
    can still learn directional predicates that `_OPPOSITES` does not list.
    """
    owners, mirrored = batch.scenes[batch.related[:, 0]], mirrored_predicates[batch.predicates]
    unflippable = mirrored != batch.predicates if overhead else mirrored < 0
    free = torch.zeros_like(batch.flips[:, 0]).index_add(0, owners, unflippable.float()) == 0
    flips = (torch.rand_like(batch.flips) < 0.5) & free[:, None]
    flips[:, 1:] &= overhead
    each = flips[batch.scenes]
    boxes = torch.where(each[:, :2].repeat(1, 2), -batch.boxes.roll(2, dims=1), batch.boxes)
    batch.boxes = torch.where(each[:, 2:], boxes.unflatten(1, (2, 2)).flip(2).flatten(1), boxes)
    batch.frames = torch.where(each[:, 2:], batch.frames.flip(1), batch.frames)
    batch.predicates = torch.where(flips[owners, 0], mirrored, batch.predicates)
    batch.flips = flips.float()


def jitter(batch: Batch, spread: float) -> None:
    """Add Gaussian noise to the box sides, relative to box size. Each scene's σ is up to 2 × `spread`."""
    sizes = (batch.boxes[:, 2:] - batch.boxes[:, :2]).repeat(1, 2)
    amounts = 2 * spread * torch.rand_like(batch.flips[:, :1])[batch.scenes]
    batch.boxes = batch.boxes + sizes * (amounts * torch.randn_like(sizes)).clamp(-0.4, 0.4)
