"""Box geometry as network inputs."""

import torch
from torch import Tensor

BOX_FEATURES = 13
PAIR_FEATURES = 38


def box_features(boxes: Tensor, frames: Tensor) -> Tensor:
    """`frames` is (N, 2): half the width and height of each box's image."""
    placed = boxes / frames.repeat(1, 2)
    log_size = (boxes[:, 2:] - boxes[:, :2]).log()
    at_border = torch.exp(-20 * (1 - placed.abs()).abs())
    shapes = [log_size[:, :1] - log_size[:, 1:], (frames[:, :1] / frames[:, 1:]).log()]
    return torch.cat(
        [1.5 * placed, log_size + 1.5, log_size.mean(1, keepdim=True) + 1.5, at_border, *shapes], 1
    )


def pair_features(subjects: Tensor, objects: Tensor) -> Tensor:
    low, high, other_low, other_high = subjects[:, :2], subjects[:, 2:], objects[:, :2], objects[:, 2:]
    size, other_size = high - low, other_high - other_low
    shift = (low + high - other_low - other_high) / 2
    overlap = torch.minimum(high, other_high) - torch.maximum(low, other_low)
    shared = overlap.clamp(min=0)
    area, other_area, shared_area = (each[:, :1] * each[:, 1:] for each in (size, other_size, shared))
    zoom = 2 * shift.abs() / (size + other_size)
    distance = shift.norm(dim=1, keepdim=True)
    edges = subjects - objects
    ratios = [
        2 * shift / size,
        2 * shift / other_size,
        4 * edges / size.repeat(1, 2),
        4 * edges / other_size.repeat(1, 2),
        10 * overlap,
        5 * shift,
    ]
    ratio = torch.cat(ratios, dim=1)
    within = (2 * shift.abs() / other_size).clamp(max=2)
    return torch.cat(
        [
            ratio.sign() * ratio.abs().log1p(),
            shift / (distance + 1e-3),
            (size / other_size).log(),
            2 * shared / size - 1,
            2 * shared / other_size - 1,
            2 * shared_area / area - 1,
            2 * shared_area / other_area - 1,
            2 * (shared_area / (area + other_area - shared_area)).sqrt(),
            (zoom + 0.2).log(),
            (zoom.amax(dim=1, keepdim=True) + 0.2).log(),
            (distance + 0.02).log() + 1.5,
            2 * within - 2,
            2 * within.amax(dim=1, keepdim=True) - 2,
            2 * within.amin(dim=1, keepdim=True) - 1,
            (area / other_area).log().tanh(),
            torch.tanh(4 * (zoom.amax(dim=1, keepdim=True) - 1)),
            (shift[:, :1].abs() - shift[:, 1:].abs()) / (distance + 1e-3),
        ],
        dim=1,
    )
