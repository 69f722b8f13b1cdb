"""The losses of an R-CNN on one picture, where the labels may be incomplete."""

import math

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler
from torchvision.ops import box_iou

from sgplatform.models.detectors.dense_boxes import iou_and_coverage
from sgplatform.models.detectors.rcnn_network import RcnnNetwork, RpnOutput
from sgplatform.models.detectors.targets import Targets

_STAGES = ((0.5, 1.0), (0.6, 0.5), (0.7, 0.25))
"""The IoU from which a region is a positive, and the stage's share of the loss."""
_POSITIVE_SHARE = 0.35
_OTHER_ANCHORS = 2048
_UNLABELLED_WEIGHT = 0.1
"""The weight of an unboxed region as a negative for a class that is not annotated on the picture."""


def background_weights(boxed: Tensor, *, complete: bool, partly_labelled: bool) -> Tensor:
    """`boxed` says of each class whether it is annotated on the picture."""
    return torch.where(boxed | complete, 1.0, _UNLABELLED_WEIGHT) * (not partly_labelled)


def rcnn_loss(network: RcnnNetwork, rpn_output: RpnOutput, targets: Targets, dtype: torch.dtype) -> Tensor:
    total, boxes = _proposal_loss(network, rpn_output, targets), rpn_output.boxes
    sampler = BalancedPositiveNegativeSampler(network.settings.sizes.regions, _POSITIVE_SHARE)
    for stage, (least_iou, share) in zip(network.stages, _STAGES, strict=False):
        boxes = torch.cat([boxes, targets.boxes, _jittered(targets.boxes, 1 - least_iou)])
        overlap, nearest = _nearest(boxes, targets.boxes)
        state = (overlap >= least_iou).long()
        state[(state == 0) & _unknown(boxes, targets, 0.5)] = -1
        (objects,), (others,) = sampler([state])
        nearest, count = nearest[objects.bool()], int(objects.sum())
        boxes = torch.cat([boxes[objects.bool()], boxes[others.bool()], targets.rejected])
        if not len(boxes):
            continue
        logits, deltas, moved = network.refine(stage, rpn_output, boxes, dtype)

        truth, weights = torch.zeros_like(logits), targets.background.repeat(len(boxes), 1)
        truth[torch.arange(count), targets.classes[nearest]] = weights[:count] = 1
        rows, rejections = torch.nonzero(box_iou(boxes, targets.rejected) >= 0.5).T
        weights[rows, targets.rejected_classes[rejections]] = 1
        classification = functional.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
        target_deltas = stage.coder.encode_single(targets.boxes[nearest], boxes[:count])
        regression = functional.smooth_l1_loss(deltas[:count], target_deltas, beta=1.0, reduction="sum")
        total = total + share * (classification + regression) / network.settings.sizes.regions
        boxes = moved[(moved[:, 2:] > moved[:, :2]).all(dim=1)]
    return total


def _proposal_loss(network: RcnnNetwork, rpn_output: RpnOutput, targets: Targets) -> Tensor:
    rpn, rows = network.rpn, _candidate_anchors(rpn_output, targets.boxes)
    anchors, objectness = rpn_output.anchors[rows], rpn_output.objectness[rows]
    deltas = rpn_output.deltas[rows]
    (state,), (matched,) = rpn.assign_targets_to_anchors([anchors], [{"boxes": targets.boxes}])
    state[(state == 0) & _unknown(anchors, targets, 0.3)] = -1
    (objects,), (others,) = rpn.fg_bg_sampler([state])
    objects, sampled = objects.bool(), (objects | others).bool()
    target_deltas = rpn.box_coder.encode_single(matched[objects], anchors[objects])
    regression = functional.smooth_l1_loss(deltas[objects], target_deltas, beta=1 / 9, reduction="sum")
    objectness_loss = functional.binary_cross_entropy_with_logits(
        objectness[sampled], state[sampled], reduction="sum"
    )
    return (regression + objectness_loss) / rpn.fg_bg_sampler.batch_size_per_image


def _candidate_anchors(rpn_output: RpnOutput, boxes: Tensor) -> Tensor:
    """The anchors of the four cells around each box's centre, the top-scoring ones, and a random sample.

    Matching all of a picture's 100,000 anchors would take half of a step on a CPU.
    """
    centres, scores = (boxes[:, :2] + boxes[:, 2:]).flip(1) / 2, rpn_output.objectness.detach()
    rows = [torch.randint(len(scores), (_OTHER_ANCHORS,), device=boxes.device)]
    rows.append(scores.topk(min(_OTHER_ANCHORS // 4, len(scores))).indices)
    numbers = torch.arange(len(scores), device=boxes.device).split(
        [math.prod(each) for each in rpn_output.grids]
    )
    for level, (height, width, shapes) in zip(numbers, rpn_output.grids, strict=True):
        steps = centres.new_tensor([rpn_output.size[0] // height, rpn_output.size[1] // width])
        cells = (centres / steps).long()[..., None] + torch.arange(2, device=boxes.device)
        down, across = cells[:, 0, :, None].clamp(max=height - 1), cells[:, 1, None].clamp(max=width - 1)
        rows.append(level.view(height, width, shapes)[down, across].flatten())
    return torch.cat(rows).unique()


def _unknown(boxes: Tensor, targets: Targets, least_overlap: float) -> Tensor:
    """Overlap with an ignored region is a share of the box's own area, as COCO measures it for a crowd."""
    covered = iou_and_coverage(boxes[:, None], targets.ignored[None])[1] > least_overlap
    return covered.any(dim=1) | ~targets.background.any()


def _nearest(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """The greatest IoU of each box with one of the others, which may be none, and that one's row."""
    overlap, rows = functional.pad(box_iou(boxes, others), (0, 1)).max(dim=1)
    return overlap, rows


def _jittered(boxes: Tensor, by: float) -> Tensor:
    """Jittered true boxes, so that the stages learn before the proposals are any good."""
    boxes = boxes.repeat(2, 1)
    return boxes + (torch.rand_like(boxes) - 0.5) * by * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
