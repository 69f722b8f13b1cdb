import numpy as np
import pytest
import torch
from torchvision import ops

from sgplatform.scene.nms import fast_nms_on_device, nms, suppressors

CHAIN = np.array([[0, 0, 10, 10], [2, 0, 12, 10], [4, 0, 14, 10]], float)
"""Neighbours have an IoU of 0.67, and the ends of 0.43."""


@pytest.mark.parametrize("count", [0, 1, 40, 700])
def test_it_keeps_what_torchvision_keeps(count):
    random = np.random.default_rng(count)
    corners, classes = random.uniform(0, 60, (count, 2)), random.integers(2, size=count)
    boxes = np.hstack([corners, corners + random.uniform(5, 30, (count, 2))])
    expected = ops.batched_nms(*map(torch.from_numpy, (boxes, -np.arange(count, dtype=float), classes)), 0.5)
    assert np.flatnonzero(nms(boxes, classes, 0.5)).tolist() == expected.tolist()


def test_in_fast_nms_a_suppressed_box_still_suppresses():
    assert nms(CHAIN, ["a"] * 3, 0.5).tolist() == [True, False, True]
    assert nms(CHAIN, ["a"] * 3, 0.5, greedy=False).tolist() == [True, False, False]
    ious = ops.box_iou(*[torch.from_numpy(CHAIN)] * 2)
    assert fast_nms_on_device(ious[None], 0.5).tolist() == [[True, False, False]]


def test_other_labels_have_their_own_threshold():
    assert suppressors(CHAIN, ["a", "b", "a"], 0.4).tolist() == [0, 1, 0]
    assert suppressors(CHAIN, ["a", "b", "a"], 0.5, any_label=0.6).tolist() == [0, 0, 2]
