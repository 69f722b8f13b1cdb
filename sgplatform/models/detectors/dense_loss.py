"""The losses of the dense head's two stages, for one view."""

import torch
from torch import Tensor
from torch.nn import functional

from sgplatform.models.detectors.dense_boxes import apply_deltas, box_deltas, iou_and_coverage, sizes_of
from sgplatform.models.detectors.dense_network import STRIDES, DenseHead, Hints, Pyramid, level_of
from sgplatform.models.detectors.targets import Targets

_POSITIVES_PER_BOX = 5
_NEGATIVE_IOU, _POSITIVE_IOU = 0.35, 0.65
"""Between these, a proposal has a soft label."""


def view_loss(
    head: DenseHead, pyramid: Pyramid, hints: Hints | None, truth: Targets, proposals: int
) -> Tensor:
    """A sum over the view's objects, so that a crowded view weighs more than an empty one."""
    boxes, logits = head.propose(pyramid)
    shown = [head.top_proposals(pyramid, boxes, logits, min(proposals, 24 + 3 * len(truth.boxes)))[0]]
    if hints is not None:
        shown.append(hints.boxes[0, :12])
    if head.training:  # early proposals miss most objects
        noise = torch.randn_like(truth.boxes) * torch.rand_like(truth.boxes[:, :1])
        shown.append(apply_deltas(truth.boxes, noise * noise.new_tensor([0.15, 0.15, 0.3, 0.3])))
    regions = torch.cat(shown)
    class_logits, regressed = head.refine(pyramid, regions[None], hints)
    loss = _proposal_loss(head, pyramid, boxes[0], logits[0], truth)
    if len(truth.rejected):
        probabilities = head.refine(pyramid, truth.rejected[None], hints)[0][0].softmax(dim=1)
        rejected = probabilities.gather(1, truth.rejected_classes[:, None])
        loss = loss - (1 - rejected).clamp(min=1e-6).log().sum()
    return loss + _box_head_loss(regions, class_logits[0], regressed[0], truth)


def _proposal_loss(
    head: DenseHead, pyramid: Pyramid, boxes: Tensor, logits: Tensor, truth: Targets
) -> Tensor:
    """Dynamic assignment: of the cells near a box's centre, the best-aligned are its positives."""
    with torch.no_grad():
        near = _cells_near(pyramid, truth.boxes)
        fit = iou_and_coverage(boxes[near], truth.boxes[:, None])[0]
        repeated = (near[:, :, None] == near[:, None]).tril(-1).any(dim=2)
        alignment = (fit.square() * (logits[near].sigmoid() + 0.05).sqrt()).masked_fill(repeated, -1)
        alignment, chosen = alignment.topk(_POSITIVES_PER_BOX)
        cells, fit = near.gather(1, chosen).flatten(), fit.gather(1, chosen).flatten()
        share = (alignment / alignment[:, :1].clamp(min=1e-9)).flatten()
        owners = torch.arange(len(near), device=near.device).repeat_interleave(_POSITIVES_PER_BOX)
        claim = fit + share
        won = (claim >= torch.zeros_like(logits).scatter_reduce(0, cells, claim, "amax")[cells]) & (share > 0)
        cells, owners, weights = cells[won], owners[won], (0.3 + 0.7 * share[won])
        targets = torch.zeros_like(logits).index_put((cells,), fit[won].clamp(min=0.2))
        focus = (logits.sigmoid() - targets).square()
        focus = torch.where(targets > 0, targets, truth.background * focus)
    objectness = functional.binary_cross_entropy_with_logits(logits, targets, focus, reduction="sum")
    classes = head.cell_classes(pyramid.cells[0, cells]).float()
    classification = functional.cross_entropy(classes, truth.classes[owners], reduction="none")
    regression = _box_loss(boxes[cells], truth.boxes[owners])
    return (1.5 * objectness + (weights * (regression + 0.3 * classification)).sum()) / 3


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


def _box_head_loss(regions: Tensor, logits: Tensor, regressed: Tensor, truth: Targets) -> Tensor:
    """An unmatched proposal is either background or an unannotated object."""
    boxes = torch.cat([truth.boxes, regions.new_zeros(1, 4)])
    iou = iou_and_coverage(regions[:, None], boxes[None])[0]
    best, owners = iou.max(dim=1)
    shares = ((iou[:, :-1] - _NEGATIVE_IOU) / (_POSITIVE_IOU - _NEGATIVE_IOU)).clamp(0, 1)
    shares = shares / shares.sum(dim=1, keepdim=True).clamp(min=1)
    logs = logits.log_softmax(dim=1)
    # A box that half covers a labelled object is badly localised, not an unannotated object.
    unannotated = (1 - truth.background) * (1 - best / _NEGATIVE_IOU).clamp(min=0)
    background = logs[:, -1].exp()
    unboxed = (background + unannotated * (1 - background)).clamp(min=1e-9).log()
    classification = -(shares * logs[:, truth.classes]).sum() - ((1 - shares.sum(dim=1)) * unboxed).sum()
    near = best >= 0.3
    return (classification + 2 * _box_loss(regressed[near], boxes[owners[near]]).sum()) / 3


def _box_loss(boxes: Tensor, targets: Tensor) -> Tensor:
    """IoU loss, and an L1 term that has a gradient for disjoint boxes too."""
    iou = iou_and_coverage(boxes, targets)[0]
    return 1.5 * (1 - iou) + 0.25 * box_deltas(targets, boxes).abs().sum(dim=1)
