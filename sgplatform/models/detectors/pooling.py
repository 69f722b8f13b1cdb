"""Features of boxes, pooled from maps of any stride in one matrix product a map."""

from collections.abc import Sequence

import torch
from torch import Tensor


def centre_weights(starts: Tensor, ends: Tensor, cells: int) -> Tensor:
    """(..., cells): each cell's share of a parabola over a span, given as fractions of the axis.

    A box's corners are mostly background, so its middle counts more.
    """
    edges = torch.linspace(0, 1, cells + 1, device=starts.device)
    starts, ends = starts.clamp(0, 1 - 1e-5), ends.clamp(0, 1)
    along = ((edges - starts[..., None]) / (ends - starts).clamp(min=1e-5)[..., None]).clamp(0, 1)
    return (along * along * (3 - 2 * along)).diff(dim=-1)


def pool_boxes(maps: Sequence[Tensor], boxes: Tensor) -> Tensor:
    """Maps (B, C, H, W) and boxes (B, N, 4), as fractions of the picture, give (B, N, sum of C)."""
    pooled = []
    for level in maps:
        batch, channels, height, width = level.shape
        rows = centre_weights(boxes[..., 1], boxes[..., 3], height).to(level.dtype)
        columns = centre_weights(boxes[..., 0], boxes[..., 2], width)
        strips = rows @ level.permute(0, 2, 3, 1).reshape(batch, height, width * channels)
        pooled.append((columns[:, :, None] @ strips.unflatten(-1, (width, channels)).float())[:, :, 0])
    return torch.cat(pooled, dim=-1)
