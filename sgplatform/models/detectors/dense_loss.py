"""The losses of the dense head's two stages, for one view."""

import torch
from torch import Tensor
from torch.nn import functional

from sgplatform.models.detectors.dense_boxes import moved, offsets_between, overlaps, sizes_of
from sgplatform.models.detectors.dense_network import STRIDES, DenseHead, Hints, Pyramid, level_of
from sgplatform.models.detectors.targets import Targets

_CELLS_A_BOX = 5
_WRONG_IOU, _RIGHT_IOU = 0.35, 0.65
"""Between these, a proposal is partly an object."""


def view_loss(
    head: DenseHead, pyramid: Pyramid, hints: Hints | None, truth: Targets, proposals: int
) -> Tensor:
    """A sum over the view's objects, so that a crowded view weighs more than an empty one."""
    boxes, logits = head.propose(pyramid)
    shown = [head.shortlist(pyramid, boxes, logits, min(proposals, 24 + 3 * len(truth.boxes)))[0]]
    if hints is not None:
        shown.append(hints.boxes[0, :12])
    if head.training:  # early proposals miss most objects
        noise = torch.randn_like(truth.boxes) * torch.rand_like(truth.boxes[:, :1])
        shown.append(moved(truth.boxes, noise * noise.new_tensor([0.15, 0.15, 0.3, 0.3])))
    examined = torch.cat(shown)
    named, better = head.examine(pyramid, examined[None], hints)
    loss = _proposing(head, pyramid, boxes[0], logits[0], truth)
    if len(truth.rejected):
        chances = head.examine(pyramid, truth.rejected[None], hints)[0][0].softmax(dim=1)
        loss = loss - (1 - chances.gather(1, truth.rejected_classes[:, None])).clamp(min=1e-6).log().sum()
    return loss + _examining(examined, named[0], better[0], truth)


def _proposing(head: DenseHead, pyramid: Pyramid, boxes: Tensor, logits: Tensor, truth: Targets) -> Tensor:
    """Of the cells near a box's centre, those that now answer best learn it. All others learn "nothing"."""
    with torch.no_grad():
        near = _cells_near(pyramid, truth.boxes)
        fit = overlaps(boxes[near], truth.boxes[:, None])[0]
        repeated = (near[:, :, None] == near[:, None]).tril(-1).any(dim=2)
        merit = (fit.square() * (logits[near].sigmoid() + 0.05).sqrt()).masked_fill(repeated, -1)
        merit, chosen = merit.topk(_CELLS_A_BOX)
        cells, fit = near.gather(1, chosen).flatten(), fit.gather(1, chosen).flatten()
        share = (merit / merit[:, :1].clamp(min=1e-9)).flatten()
        owners = torch.arange(len(near), device=near.device).repeat_interleave(_CELLS_A_BOX)
        claim = fit + share
        won = (claim >= torch.zeros_like(logits).scatter_reduce(0, cells, claim, "amax")[cells]) & (share > 0)
        cells, owners, weights = cells[won], owners[won], (0.3 + 0.7 * share[won])
        targets = torch.zeros_like(logits).index_put((cells,), fit[won].clamp(min=0.2))
        focus = (logits.sigmoid() - targets).square()
        focus = torch.where(targets > 0, targets, truth.background * focus)
    presence = functional.binary_cross_entropy_with_logits(logits, targets, focus, reduction="sum")
    classes = head.cell_classes(pyramid.cells[0, cells]).float()
    naming = functional.cross_entropy(classes, truth.classes[owners], reduction="none")
    placing = _misplacement(boxes[cells], truth.boxes[owners])
    return (1.5 * presence + (weights * (placing + 0.3 * naming)).sum()) / 3


def _cells_near(pyramid: Pyramid, boxes: Tensor) -> Tensor:
    """(G, 18): a 3×3 patch over the middle of each box, on each of the two levels that suit it best."""
    sizes = sizes_of(boxes)
    levels = level_of(sizes.prod(dim=1, keepdim=True).sqrt() * boxes.new_tensor([0.71, 1.41]))
    strides = boxes.new_tensor(STRIDES)[levels][..., None, None]
    shapes = torch.tensor(pyramid.shapes, device=boxes.device)
    starts = (shapes.prod(dim=1).cumsum(0) - shapes.prod(dim=1))[levels]
    steps = torch.cartesian_prod(*[boxes.new_tensor([-1, 0, 1])] * 2)
    sizes, centres = sizes[:, None, None], ((boxes[:, :2] + boxes[:, 2:]) / 2)[:, None, None]
    points = centres + steps * torch.maximum(sizes / 5, strides.minimum(0.45 * sizes))
    limits = shapes.flip(1)[levels][:, :, None]
    x, y = (points / strides).long().clamp(min=0).minimum(limits - 1).unbind(-1)
    return (starts[..., None] + y * limits[..., 0] + x).flatten(1)


def _examining(examined: Tensor, logits: Tensor, better: Tensor, truth: Targets) -> Tensor:
    """A proposal without a true box is either nothing, or an object that nobody boxed."""
    boxes = torch.cat([truth.boxes, examined.new_zeros(1, 4)])
    iou = overlaps(examined[:, None], boxes[None])[0]
    best, owners = iou.max(dim=1)
    shares = ((iou[:, :-1] - _WRONG_IOU) / (_RIGHT_IOU - _WRONG_IOU)).clamp(0, 1)
    shares = shares / shares.sum(dim=1, keepdim=True).clamp(min=1)
    chances = logits.log_softmax(dim=1)
    # A box that half covers a labelled object is a poor box, and no overlooked object.
    overlooked = (1 - truth.background) * (1 - best / _WRONG_IOU).clamp(min=0)
    nothing = chances[:, -1].exp()
    unboxed = (nothing + overlooked * (1 - nothing)).clamp(min=1e-9).log()
    naming = -(shares * chances[:, truth.classes]).sum() - ((1 - shares.sum(dim=1)) * unboxed).sum()
    near = best >= 0.3
    return (naming + 2 * _misplacement(better[near], boxes[owners[near]]).sum()) / 3


def _misplacement(boxes: Tensor, targets: Tensor) -> Tensor:
    """One less the IoU, and a small pull that also works on boxes which do not meet."""
    return 1.5 * (1 - overlaps(boxes, targets)[0]) + 0.25 * offsets_between(targets, boxes).abs().sum(dim=1)
