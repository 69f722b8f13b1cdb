"""A small two-stage detection head on the feature maps of a frozen backbone.

Every cell of a three-level pyramid proposes a box. The second stage pools each proposal with its context,
classifies it and regresses its box. Shapes are static, so a batch needs no loop and no synchronisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sgplatform.backbones.base import Backbone
from sgplatform.backbones.cuda_graphs import constant
from sgplatform.backbones.pca import fit_pca
from sgplatform.backbones.pooling import pool_boxes
from sgplatform.errors import ModelError
from sgplatform.models.detectors.dense_boxes import (
    apply_deltas,
    box_deltas,
    iou_and_coverage,
    multilevel_roi_align,
    sizes_of,
)
from sgplatform.scene.nms import fast_nms_on_device

STRIDES = (16, 32, 64)
ANCHOR_CELLS = 4
"""The side of a level's anchors, in cells."""
REDUCED_CHANNELS = (64, 256, 256, 256)
"""For the backbone's levels from stride 8 on. A fourth is a second map of stride 32, such as an encoder's."""
_INT8_SCALE = 16
"""Reduced maps are int8, with this many steps to a standard deviation."""
_GRID, _FINE_GRID, _CONTEXT_SCALE = 5, 4, 1.35
_PROPOSAL_IOU, _WHITENING = 0.7, 0.8
HINTS, _HINT_LABELS = 24, 128


@dataclass(frozen=True)
class DenseShape:
    width: int = 128
    hidden: int = 256
    dropout: float = 0.15
    keep_coco: bool = True
    """DETR's own boxes are kept, and guide the head."""


class PcaReduction(nn.Module):
    """The principal components of each backbone map. Training caches these, at a tenth of the maps' size."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.channels = list(map(min, channels, REDUCED_CHANNELS))
        self.layers = nn.ModuleList(map(nn.Linear, channels, self.channels)).requires_grad_(False)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Maps (B, C, H, W) give bytes (B, H, W, C')."""
        reduced = [layer(level.permute(0, 2, 3, 1)) for layer, level in zip(self.layers, maps, strict=True)]
        return [level.mul_(_INT8_SCALE).round_().clamp_(-127, 127).to(torch.int8) for level in reduced]

    def fit(self, cells: Sequence[Tensor]) -> None:
        """Partial PCA whitening, on sampled cells (N, C) of each map."""
        for layer, samples in zip(self.layers, cells, strict=True):
            assert isinstance(layer, nn.Linear)
            fit_pca(layer, samples, _WHITENING)


class Hints(NamedTuple):
    """The backbone's top detections, as context: boxes (B, HINTS, 4) in pixels, classes and scores."""

    boxes: Tensor
    classes: Tensor
    scores: Tensor


class Pyramid(NamedTuple):
    frozen: list[Tensor]
    """The reduced maps, (B, H, W, C)."""
    cells: Tensor
    """(B, N, width): the cells of all levels, row by row."""
    shapes: list[tuple[int, int]]
    anchors: Tensor
    """(N, 4)."""
    extent: Tensor
    """Width, height, width, height."""


class _Residual(nn.Conv2d):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input.relu())


class DenseHead(nn.Module):
    def __init__(self, shape: DenseShape, classes: int, channels: Sequence[int]) -> None:
        """`channels` are those of the maps that `head_levels` picks."""
        super().__init__()
        self.reduction, self._dropout = PcaReduction(channels), shape.dropout
        width, hidden, (fine, middle, *tops) = shape.width, shape.hidden, self.reduction.channels
        self.from_middle, self.from_top = nn.Linear(4 * fine + middle, width), nn.Linear(sum(tops), width)
        self.coarse = nn.Sequential(_Residual(width), _Residual(width, 2), _Residual(width))
        self.medium, self.fine = _Residual(width), _Residual(width)
        self.proposal = nn.Linear(width, 5)
        self.cell_classes = nn.Linear(width, classes)
        """For an auxiliary loss, which makes the pyramid tell classes apart from the first step."""
        self.grid, self.fine_grid = nn.Linear(width, 48), nn.Linear(fine, 24)
        self.where = nn.Linear(8, hidden)
        self.shape = nn.Linear(48 * _GRID**2 + 24 * _FINE_GRID**2 + width, hidden)
        self.look = nn.Linear(middle + sum(tops), hidden)
        self.hint_labels, self.hint_places = nn.Embedding(_HINT_LABELS, 48), nn.Linear(11, 48)
        self.hint_pairs, self.hinted = nn.Linear(48, 64), nn.Linear(64, hidden)
        self.think = nn.Linear(hidden, hidden)
        self.classes, self.offsets = nn.Linear(hidden, classes + 1), nn.Linear(hidden, 4)
        with torch.no_grad():
            self.hint_labels.weight.mul_(0.3)
            for layer in (self.proposal, self.offsets):
                layer.weight.mul_(0.1)
                layer.bias.zero_()
            self.proposal.bias[4] = -4
            self.classes.bias[-1] = 4
        self.to(memory_format=torch.channels_last)

    def pyramid(self, reduced: Sequence[Tensor], dtype: torch.dtype) -> Pyramid:
        fine, middle, *tops = frozen = [self._dequantize(level.to(dtype)) for level in reduced]
        folded = fine.unflatten(1, (-1, 2)).unflatten(3, (-1, 2)).transpose(2, 3).flatten(3)
        low = self.from_middle(torch.cat([folded, middle], dim=-1)).permute(0, 3, 1, 2)
        mid = self.from_top(torch.cat(tops, dim=-1)).permute(0, 3, 1, 2)
        mid = mid + functional.avg_pool2d(low, 2)
        high = self.coarse(functional.avg_pool2d(mid, 2, ceil_mode=True))
        mid = self.medium(mid + _upsample(high, mid))
        low = self.fine(low + _upsample(mid, low))
        cells = torch.cat([level.flatten(2).transpose(1, 2) for level in (low, mid, high)], dim=1)
        shapes = [(level.shape[2], level.shape[3]) for level in (low, mid, high)]
        anchors = torch.cat([_anchors(*both, cells.device) for both in zip(shapes, STRIDES, strict=True)])
        extent = constant(shapes[0][::-1] * 2, cells.device).float() * STRIDES[0]
        return Pyramid(frozen, functional.rms_norm(cells, cells.shape[-1:]), shapes, anchors, extent)

    def propose(self, pyramid: Pyramid) -> tuple[Tensor, Tensor]:
        """A box (B, N, 4) for each cell, and the logit (B, N) of its overlap with a true one."""
        outputs = self.proposal(pyramid.cells).float()
        return apply_deltas(pyramid.anchors, outputs[..., :4]), outputs[..., 4]

    @torch.no_grad()
    def top_proposals(self, pyramid: Pyramid, boxes: Tensor, logits: Tensor, count: int) -> Tensor:
        """(B, count, 4): the best proposals after NMS."""
        rows = logits.topk(min(4 * count, logits.shape[1])).indices
        boxes = _clip(boxes.take_along_dim(rows[..., None], dim=1), pyramid.extent)
        kept = fast_nms_on_device(iou_and_coverage(boxes[:, :, None], boxes[:, None])[0], _PROPOSAL_IOU)
        rows = (~kept).byte().argsort(dim=1, stable=True)[:, :count]
        return boxes.take_along_dim(rows[..., None], dim=1)

    def refine(self, pyramid: Pyramid, boxes: Tensor, hints: Hints | None) -> tuple[Tensor, Tensor]:
        """For boxes (B, K, 4): the logits of each class and of background, and the regressed boxes."""
        centres, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, sizes_of(boxes)
        around = torch.cat(
            [centres - _CONTEXT_SCALE / 2 * sizes, centres + _CONTEXT_SCALE / 2 * sizes], dim=-1
        )
        scale = sizes.prod(dim=-1).sqrt()
        grid = multilevel_roi_align(
            pyramid.cells, pyramid.shapes, STRIDES, around, level_of(scale), _GRID
        ).relu()
        fine = pyramid.frozen[0]
        detail = multilevel_roi_align(
            fine.flatten(1, 2), [fine.shape[1:3]], [8], around, torch.zeros_like(scale).long(), _FINE_GRID
        )
        detail = self.fine_grid(detail).flatten(2) * (96 / scale).clamp(max=1)[..., None]  # else it aliases
        seen = torch.cat([self.grid(grid).flatten(2), detail, grid.mean(dim=2)], dim=-1)
        pooled = pool_boxes(
            [level.permute(0, 3, 1, 2) for level in pyramid.frozen[1:]], boxes / pyramid.extent
        )
        place = [4 * boxes / pyramid.extent - 2, (sizes / 128).log(), (sizes / pyramid.extent[:2]) * 2]
        state = self.shape(self._channel_dropout(seen)) + self.look(self._channel_dropout(pooled))
        state = state + self.where(torch.cat(place, dim=-1))
        if hints is not None:
            state = state + self._from_hints(boxes, hints)
        state = functional.gelu(state)
        state = self._channel_dropout(state + functional.gelu(self.think(state)))
        better = apply_deltas(boxes, 0.25 * self.offsets(state).float())
        return self.classes(state).float(), better

    def find(self, pyramid: Pyramid, hints: Hints | None, count: int) -> tuple[Tensor, Tensor]:
        """Boxes (B, K, 4) and the probability (B, K, C) of each class."""
        boxes = self.top_proposals(pyramid, *self.propose(pyramid), count)
        if hints is not None:
            boxes = torch.cat([boxes, hints.boxes], dim=1)
        first, boxes = self.refine(pyramid, boxes, hints)
        second, boxes = self.refine(pyramid, _clip(boxes, pyramid.extent), hints)
        probabilities = first.softmax(dim=-1).lerp(second.softmax(dim=-1), 0.6)
        return _clip(boxes, pyramid.extent), probabilities[..., :-1]

    def _from_hints(self, boxes: Tensor, hints: Hints) -> Tensor:
        """Encodes each box's position relative to the hints: a hat is at the top of a person."""
        mine, theirs = boxes[:, :, None], hints.boxes[:, None]
        iou, share = iou_and_coverage(mine, theirs)
        edges = (mine - theirs) / sizes_of(theirs).repeat(1, 1, 1, 2)
        scores = hints.scores[:, None].expand_as(iou)
        places = [2 * edges, box_deltas(theirs, mine), torch.stack([4 * iou, 2 * share, scores], dim=-1)]
        pairs = self.hint_places(torch.cat(places, dim=-1).clamp(-4, 4))
        pairs = pairs + self.hint_labels(hints.classes % _HINT_LABELS)[:, None].to(pairs.dtype)
        weights = (scores * (share + 0.1)).to(pairs.dtype)
        return self.hinted((self.hint_pairs(pairs.relu()).relu() * weights[..., None]).amax(dim=2))

    def _dequantize(self, level: Tensor) -> Tensor:
        """Scales int8 maps back. Training drops whole channels, which is far cheaper than dropping cells."""
        return level.mul_(self._channel_dropout(level.new_full(level.shape[-1:], 1 / _INT8_SCALE)))

    def _channel_dropout(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        return values * functional.dropout(values.new_ones(values.shape[-1:]), self._dropout)


def head_levels(backbone: Backbone) -> slice:
    """The backbone's levels that the head reads."""
    strides = list(backbone.strides)
    start = sum(stride < 8 for stride in strides)
    if strides[start:] not in ([8, 16, 32], [8, 16, 32, 32]) or backbone.fixed_size:
        raise ModelError(f"{backbone.runtime.spec.model} lacks maps of strides 8, 16 and 32 at any size")
    return slice(start, None)


def level_of(scale: Tensor) -> Tensor:
    """The level that suits boxes of this geometric mean side."""
    return (scale / (ANCHOR_CELLS * STRIDES[0])).log2().round().clamp(0, len(STRIDES) - 1).long()


def _upsample(coarse: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(coarse, scale_factor=2)[..., : like.shape[2], : like.shape[3]]


def _anchors(shape: tuple[int, int], stride: int, device: torch.device) -> Tensor:
    rows, columns = (torch.arange(cells, device=device) + 0.5 for cells in shape)
    centres = torch.cartesian_prod(rows, columns).flip(1)
    return stride * torch.cat([centres - ANCHOR_CELLS / 2, centres + ANCHOR_CELLS / 2], dim=1)


def _clip(boxes: Tensor, extent: Tensor) -> Tensor:
    return boxes.clamp(min=0).minimum(extent)
