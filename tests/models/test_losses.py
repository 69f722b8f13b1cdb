import torch

from sgplatform.models.detectors.rcnn_loss import _unknown
from sgplatform.models.detectors.targets import Targets


def test_a_small_box_inside_a_crowd_is_no_negative():
    targets = Targets._make([None] * len(Targets._fields))._replace(
        ignored=torch.tensor([[0.0, 0, 500, 500]]), background=torch.tensor([True])
    )
    boxes = torch.tensor([[10.0, 10, 30, 30], [495, 0, 515, 20], [600, 0, 620, 20]])
    assert _unknown(boxes, targets, 0.5).tolist() == [True, False, False]
