"""What a detector's loss is given for one training view."""

from typing import NamedTuple

import torch
from torch import Tensor


class Targets(NamedTuple):
    """Boxes are in the view's pixels."""

    boxes: Tensor
    classes: Tensor
    ignored: Tensor
    """Crowds, and objects that are mostly outside the view: neither object nor background."""
    rejected: Tensor
    rejected_classes: Tensor
    """A person has said that the rejected box holds no object of this class."""
    background: Tensor
    """How sure it is that an unboxed region is background: one number, or one for each class."""

    def to(self, device: torch.device) -> "Targets":
        return Targets(*(column.to(device) for column in self))
