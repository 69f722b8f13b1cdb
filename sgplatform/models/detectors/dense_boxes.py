"""Box arithmetic on tensors of any leading shape, for the dense head. Boxes are corners, in pixels."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from sgplatform.backbones.cuda_graphs import constant


def sizes_of(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=1)


def iou_and_coverage(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU, and the share of `first` that lies in `second`."""
    (left, top, right, bottom), (x1, y1, x2, y2) = first.unbind(-1), second.unbind(-1)
    shared = (right.minimum(x2) - left.maximum(x1)).clamp(min=0)
    shared = shared * (bottom.minimum(y2) - top.maximum(y1)).clamp(min=0)
    own, other = (sizes[..., 0] * sizes[..., 1] for sizes in (sizes_of(first), sizes_of(second)))
    return shared / (own + other - shared), shared / own


def apply_deltas(boxes: Tensor, offsets: Tensor) -> Tensor:
    """R-CNN's box deltas: a shift of the centre in box sizes, then the log of each side's scale."""
    sizes = sizes_of(boxes)
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2 + offsets[..., :2] * sizes
    half = sizes / 2 * offsets[..., 2:].clamp(-4, 4).exp()
    return torch.cat([centres - half, centres + half], dim=-1)


def box_deltas(boxes: Tensor, targets: Tensor) -> Tensor:
    """The inverse of `apply_deltas`."""
    shift = (targets[..., :2] + targets[..., 2:] - boxes[..., :2] - boxes[..., 2:]) / 2
    return torch.cat([shift / sizes_of(boxes), (sizes_of(targets) / sizes_of(boxes)).log()], dim=-1)


def multilevel_roi_align(
    cells: Tensor,
    shapes: Sequence[Sequence[int]],
    strides: Sequence[int],
    boxes: Tensor,
    levels: Tensor,
    side: int,
) -> Tensor:
    """(B, K, side², C): RoIAlign with one sample a bin, at each box's level of the cells (B, N, C).

    One lookup serves all levels. On a CPU its gradient is several times faster than that of `roi_align`.
    """
    table, count = [], 0
    for (height, width), stride in zip(shapes, strides, strict=True):
        table.append((width, height, stride, count))
        count += width * height
    about = constant(tuple(table), boxes.device)[levels]
    limits, spacing, start = about[..., :2, None] - 1, about[..., 2:3, None], about[..., 3]
    steps = (torch.arange(side, device=boxes.device) + 0.5) / side
    points = (boxes[..., :2, None] + steps * (boxes[..., 2:] - boxes[..., :2])[..., None]) / spacing - 0.5
    beyond = (points < -0.5) | (points > limits + 0.5)
    points = points.clamp(min=0).minimum(limits)
    below = points.long()
    near = torch.stack([below, (below + 1).minimum(limits)], dim=-1)  # (B, K, axis, side, 2)
    shares = torch.stack([1 - (points - below), points - below], dim=-1).masked_fill(beyond[..., None], 0)
    start = start + cells.shape[1] * torch.arange(len(cells), device=boxes.device)[:, None]
    rows = start[..., None, None] + near[:, :, 1] * about[..., 0, None, None]
    places = rows[:, :, :, None, :, None] + near[:, :, 0, None, :, None]
    weights = shares[:, :, 1, :, None, :, None] * shares[:, :, 0, None, :, None]
    samples = functional.embedding_bag(
        places.reshape(-1, 4),
        cells.flatten(0, 1).float(),
        per_sample_weights=weights.reshape(-1, 4),
        mode="sum",
    )
    return samples.view(*boxes.shape[:2], side**2, -1).to(cells.dtype)
