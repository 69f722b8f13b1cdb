"""Faster R-CNN (Ren et al. 2015) and Cascade R-CNN (Cai and Vasconcelos 2018), from torchvision's parts.

Each class has a sigmoid of its own, so that training can leave a class undecided where nobody boxed it.
Box regression is shared between the classes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead, concat_box_prediction_layers
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign, clip_boxes_to_image
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from sgplatform.backbones.device import mixed
from sgplatform.hub.download import load_timm, model_config
from sgplatform.models.detectors.rcnn_settings import RcnnSettings
from sgplatform.models.detectors.trunk import Trunk
from sgplatform.scene.nms import nms

_ASPECT_RATIOS = (0.5, 1.0, 2.0)
_ANCHORS = {4: (16, 32), 8: (20, 40), 16: (64, 96), 32: (144, 216), 64: (340, 560)}
"""Sides, by the stride of a pyramid's level."""
_PLAIN_ANCHORS: tuple[int, ...] = (32, 64, 128, 256, 512)
_PRIOR_LOGIT = -4.6
"""Each class starts at a probability of 1%."""
_VGG_HIDDEN = 4096
_MOST_OBJECTS, _MOST_CANDIDATES = 500, 4000
_SAME_OBJECT_IOU = 0.5


class RpnOutput(NamedTuple):
    maps: dict[str, Tensor]
    size: tuple[int, int]
    """The picture's height and width."""
    grids: list[tuple[int, int, int]]
    """The rows, columns and anchors to a cell of each level."""
    anchors: Tensor
    objectness: Tensor
    deltas: Tensor
    boxes: Tensor


class Stage(nn.Module):
    """Classifies regions and regresses their boxes. A later stage has smaller deltas."""

    def __init__(self, inputs: int, hidden: int, classes: int, number: int) -> None:
        super().__init__()
        self.head = TwoMLPHead(inputs, hidden)
        self.named, self.moved = nn.Linear(hidden, classes), nn.Linear(hidden, 4)
        self.coder = BoxCoder(tuple(weight * number for weight in (10.0, 10.0, 5.0, 5.0)))
        for layer, spread, bias in ((self.named, 0.01, _PRIOR_LOGIT), (self.moved, 0.001, 0)):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.constant_(layer.bias, bias)


class RcnnNetwork(nn.Module):
    def __init__(self, settings: RcnnSettings, classes: int) -> None:
        super().__init__()
        self.settings, sizes = settings, settings.sizes
        strides = (
            [each for each in (4, 8, 16, 32) if each >= sizes.finest_stride] if settings.pyramid else [16]
        )
        self.trunk = Trunk(settings.backbone, strides, settings.frozen)
        self.neck, channels, anchors = None, self.trunk.channels[0], [_PLAIN_ANCHORS]
        if settings.pyramid:
            channels, anchors = sizes.channels, [_ANCHORS[stride] for stride in (*strides, 64)]
            self.neck = FeaturePyramidNetwork(self.trunk.channels, channels, LastLevelMaxPool())
        self.rpn = RegionProposalNetwork(
            AnchorGenerator(tuple(anchors), (_ASPECT_RATIOS,) * len(anchors)),
            RPNHead(channels, len(anchors[0]) * len(_ASPECT_RATIOS)),
            fg_iou_thresh=0.7,
            bg_iou_thresh=0.3,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n=dict.fromkeys(("training", "testing"), sizes.proposals * (1 if self.neck else 6)),
            post_nms_top_n=dict.fromkeys(("training", "testing"), sizes.proposals),
            nms_thresh=0.7,
        )
        self.pool = MultiScaleRoIAlign(list(map(str, strides)), sizes.pooled, sizes.sampling)
        is_vgg = (
            not (settings.frozen or settings.pyramid)
            and "vgg" in model_config(settings.backbone)["architecture"]
        )
        self._takes_classifier, hidden = is_vgg, _VGG_HIDDEN if is_vgg else sizes.hidden
        self.stages: Any = nn.ModuleList(
            Stage(channels * sizes.pooled**2, hidden, classes, number + 1)
            for number in range(settings.stages)
        )
        self.to(memory_format=torch.channels_last)

    def take_pretrained(self) -> list[nn.Parameter]:
        """What starts from ImageNet's weights: the trunk, and VGG's two hidden layers in each stage."""
        taken = list(self.trunk.parameters())
        if self._takes_classifier:
            layers = load_timm(self.settings.backbone).pre_logits
            for stage in self.stages:
                for ours, theirs in ((stage.head.fc6, layers.fc1), (stage.head.fc7, layers.fc2)):
                    ours.load_state_dict({"weight": theirs.weight.flatten(1), "bias": theirs.bias})
                taken += stage.head.parameters()
        return taken

    def propose(self, levels: Sequence[Tensor], dtype: torch.dtype) -> RpnOutput:
        """From the trunk's maps of one picture."""
        height, width = (side * self.trunk.strides[0] for side in levels[0].shape[2:])
        maps = dict(zip(map(str, self.trunk.strides), levels, strict=True))
        with mixed(levels[0].device, dtype):
            maps = self.neck(maps) if self.neck else maps
            logits, regressions = self.rpn.head(list(maps.values()))
        maps = {name: level.float().contiguous() for name, level in maps.items()}
        picture = ImageList(torch.empty(1, 0, height, width), [(height, width)])
        (anchors,) = self.rpn.anchor_generator(picture, list(maps.values()))
        objectness, deltas = (each.float() for each in concat_box_prediction_layers(logits, regressions))
        with torch.no_grad():
            moved = self.rpn.box_coder.decode_single(deltas, anchors)[None]
            counts = [level.numel() for level in logits]
            (boxes,), _ = self.rpn.filter_proposals(moved, objectness, picture.image_sizes, counts)
        grids = [(level.shape[2], level.shape[3], level.shape[1]) for level in logits]
        return RpnOutput(maps, (height, width), grids, anchors, objectness[:, 0], deltas, boxes)

    def refine(
        self, stage: Stage, rpn_output: RpnOutput, boxes: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Class logits, box deltas, and the regressed boxes."""
        pooled = self.pool(rpn_output.maps, [boxes], [rpn_output.size])
        with mixed(boxes.device, dtype):
            hidden = stage.head(pooled)
        logits, deltas = stage.named(hidden.float()), stage.moved(hidden.float())
        return (
            logits,
            deltas,
            clip_boxes_to_image(stage.coder.decode_single(deltas.detach(), boxes), rpn_output.size),
        )

    def find(
        self, levels: Sequence[Tensor], dtype: torch.dtype, least: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Corners in fractions of the picture, class numbers and scores. The stages' logits are averaged."""
        rpn_output = self.propose(levels, dtype)
        boxes, votes = rpn_output.boxes, []
        for stage in self.stages:
            logits, _, boxes = self.refine(stage, rpn_output, boxes, dtype)
            votes.append(logits)
        scores = torch.stack(votes).mean(dim=0).sigmoid()
        best, places = scores.flatten().topk(min(int((~(scores < least)).sum()), _MOST_CANDIDATES))
        boxes, classes = boxes[places // scores.shape[1]], places % scores.shape[1]
        kept = nms(boxes.detach().cpu().numpy(), classes.cpu().numpy(), _SAME_OBJECT_IOU).nonzero()[0][
            :_MOST_OBJECTS
        ]
        return boxes[kept] / boxes.new_tensor(rpn_output.size[::-1] * 2), classes[kept], best[kept]
