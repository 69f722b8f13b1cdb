"""Centre-weighted average pooling of boxes from feature maps of any stride."""

from collections.abc import Sequence

import torch
from torch import Tensor


def centre_weights(starts: Tensor, ends: Tensor, cells: int) -> Tensor:
    """(..., cells): each cell's weight under a parabolic window, whose ends are fractions of the axis.

    A box's corners are mostly background, so its middle counts more.
    """
    edges = torch.linspace(0, 1, cells + 1, device=starts.device)
    starts, ends = starts.clamp(0, 1 - 1e-5), ends.clamp(0, 1)
    along = ((edges - starts[..., None]) / (ends - starts).clamp(min=1e-5)[..., None]).clamp(0, 1)
    return (along * along * (3 - 2 * along)).diff(dim=-1)


def pool_boxes(maps: Sequence[Tensor], boxes: Tensor) -> Tensor:
    """Maps (B, C, H, W) and boxes (B, N, 4), as fractions of the picture, give (B, N, sum of C)."""
    return torch.cat([_pool_level(level, boxes) for level in maps], dim=-1)


def _pool_level(level: Tensor, boxes: Tensor) -> Tensor:
    """The first product runs along the axis that needs no copy of the map, in either memory format."""
    _, channels, height, width = level.shape
    rows = centre_weights(boxes[..., 1], boxes[..., 3], height)
    columns = centre_weights(boxes[..., 0], boxes[..., 2], width)
    if level.is_contiguous():
        strips = level.flatten(1, 2) @ columns.mT.to(level.dtype).contiguous()
        return (strips.unflatten(1, (channels, height)) * rows.mT[:, None]).sum(dim=2).mT
    strips = rows.to(level.dtype) @ level.permute(0, 2, 3, 1).flatten(2)
    return (columns[:, :, None] @ strips.unflatten(-1, (width, channels)).float())[:, :, 0]
