"""The losses of an R-CNN on one picture, where the labels may be incomplete."""

import math

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler
from torchvision.ops import box_iou

from sgplatform.models.detectors.rcnn_network import Proposed, RcnnNetwork
from sgplatform.models.detectors.targets import Targets

_STAGES = ((0.5, 1.0), (0.6, 0.5), (0.7, 0.25))
"""The IoU from which a region is an object, and the stage's share of the loss."""
_OBJECT_SHARE = 0.35
_OTHER_ANCHORS = 2048
_DOUBT = 0.1
"""How much an unboxed region counts against a class that nobody boxed on this picture."""


def background_weights(boxed: Tensor, *, complete: bool, partly_labelled: bool) -> Tensor:
    """`boxed` says of each class whether it is annotated on the picture."""
    return torch.where(boxed | complete, 1.0, _DOUBT) * (not partly_labelled)


def rcnn_loss(network: RcnnNetwork, seen: Proposed, targets: Targets, dtype: torch.dtype) -> Tensor:
    total, boxes = _proposal_loss(network, seen, targets), seen.boxes
    sampler = BalancedPositiveNegativeSampler(network.settings.sizes.regions, _OBJECT_SHARE)
    for stage, (least_iou, share) in zip(network.stages, _STAGES, strict=False):
        boxes = torch.cat([boxes, targets.boxes, _shaken(targets.boxes, 1 - least_iou)])
        overlap, nearest = _nearest(boxes, targets.boxes)
        state = (overlap >= least_iou).long()
        state[(state == 0) & _unknown(boxes, targets, 0.5)] = -1
        (objects,), (others,) = sampler([state])
        nearest, count = nearest[objects.bool()], int(objects.sum())
        boxes = torch.cat([boxes[objects.bool()], boxes[others.bool()], targets.rejected])
        if not len(boxes):
            continue
        logits, deltas, moved = network.refine(stage, seen, boxes, dtype)

        truth, weights = torch.zeros_like(logits), targets.background.repeat(len(boxes), 1)
        truth[torch.arange(count), targets.classes[nearest]] = weights[:count] = 1
        rows, refusals = torch.nonzero(box_iou(boxes, targets.rejected) >= 0.5).T
        weights[rows, targets.rejected_classes[refusals]] = 1
        naming = functional.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
        wanted = stage.coder.encode_single(targets.boxes[nearest], boxes[:count])
        moving = functional.smooth_l1_loss(deltas[:count], wanted, beta=1.0, reduction="sum")
        total = total + share * (naming + moving) / network.settings.sizes.regions
        boxes = moved[(moved[:, 2:] > moved[:, :2]).all(dim=1)]
    return total


def _proposal_loss(network: RcnnNetwork, seen: Proposed, targets: Targets) -> Tensor:
    rpn, rows = network.rpn, _candidate_anchors(seen, targets.boxes)
    anchors, objectness, deltas = seen.anchors[rows], seen.objectness[rows], seen.deltas[rows]
    (state,), (matched,) = rpn.assign_targets_to_anchors([anchors], [{"boxes": targets.boxes}])
    state[(state == 0) & _unknown(anchors, targets, 0.3)] = -1
    (objects,), (others,) = rpn.fg_bg_sampler([state])
    objects, sampled = objects.bool(), (objects | others).bool()
    wanted = rpn.box_coder.encode_single(matched[objects], anchors[objects])
    moving = functional.smooth_l1_loss(deltas[objects], wanted, beta=1 / 9, reduction="sum")
    telling = functional.binary_cross_entropy_with_logits(
        objectness[sampled], state[sampled], reduction="sum"
    )
    return (moving + telling) / rpn.fg_bg_sampler.batch_size_per_image


def _candidate_anchors(seen: Proposed, boxes: Tensor) -> Tensor:
    """Those of the four cells around each box's centre, which hold its best; the boldest; and some at random.

    Matching all of a picture's 100,000 anchors would take half of a step on a CPU.
    """
    centres, scores = (boxes[:, :2] + boxes[:, 2:]).flip(1) / 2, seen.objectness.detach()
    rows = [torch.randint(len(scores), (_OTHER_ANCHORS,), device=boxes.device)]
    rows.append(scores.topk(min(_OTHER_ANCHORS // 4, len(scores))).indices)
    numbers = torch.arange(len(scores), device=boxes.device).split([math.prod(each) for each in seen.grids])
    for level, (height, width, shapes) in zip(numbers, seen.grids, strict=True):
        steps = centres.new_tensor([seen.size[0] // height, seen.size[1] // width])
        cells = (centres / steps).long()[..., None] + torch.arange(2, device=boxes.device)
        down, across = cells[:, 0, :, None].clamp(max=height - 1), cells[:, 1, None].clamp(max=width - 1)
        rows.append(level.view(height, width, shapes)[down, across].flatten())
    return torch.cat(rows).unique()


def _unknown(boxes: Tensor, targets: Targets, least_iou: float) -> Tensor:
    return (_nearest(boxes, targets.ignored)[0] >= least_iou) | ~targets.background.any()


def _nearest(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """The greatest IoU of each box with one of the others, which may be none, and that one's row."""
    overlap, rows = functional.pad(box_iou(boxes, others), (0, 1)).max(dim=1)
    return overlap, rows


def _shaken(boxes: Tensor, by: float) -> Tensor:
    """Near misses of the true boxes, so that the stages learn before the proposals are any good."""
    boxes = boxes.repeat(2, 1)
    return boxes + (torch.rand_like(boxes) - 0.5) * by * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
