"""The multi-label attribute head on ROI features, with a learned colour histogram."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sgplatform.models.detectors.base import Picture
from sgplatform.models.detectors.pooling import centre_weights
from sgplatform.scene.geometry import Floats

GRID = 20
_MARGIN = 2
"""Samples on each side that lie outside the box."""
_COLOUR_BINS = 48


def sample_colours(picture: Picture, boxes: Floats) -> NDArray[np.uint8]:
    """(N, GRID, GRID, 3): pixels on an even grid over each box and its surroundings."""
    steps = (np.arange(GRID) + 0.5 - _MARGIN) / (GRID - 2 * _MARGIN)
    height, width, _ = picture.pixels.shape
    x1, y1, x2, y2 = (boxes / picture.extent).T[..., None]
    rows = ((y1 + steps * (y2 - y1)) * height).astype(int).clip(0, height - 1)
    columns = ((x1 + steps * (x2 - x1)) * width).astype(int).clip(0, width - 1)
    return picture.pixels[rows[:, :, None], columns[:, None, :]]


def _windows() -> Tensor:
    """(3, GRID²): weights for the middle of the box, the whole of it, and the ring around it."""
    insets = torch.tensor([0.3, _MARGIN / GRID])
    lines = centre_weights(insets, 1 - insets, GRID)
    middle, whole = (lines[:, :, None] * lines[:, None, :]).flatten(1)
    ring = (whole < 1e-8).float()
    return torch.stack([middle, whole, ring / ring.sum()])


class AttributeNetwork(nn.Module):
    """Gives a logit for each attribute, and a last one for "this is a person". Label 0 is any unknown one."""

    mean: Tensor
    spread: Tensor
    windows: Tensor
    applies: Tensor
    """(labels + 1, attributes): which attributes an object of each label can have."""

    def __init__(self, features: int, labels: int, attributes: int, hidden: int, dropout: float = 0) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.register_buffer("applies", torch.ones(labels + 1, attributes, dtype=torch.bool))
        self.register_buffer("windows", _windows(), persistent=False)
        self.appearance = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(features, hidden),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, attributes + 1),
        )
        self.bins = nn.Sequential(nn.Linear(5, _COLOUR_BINS), nn.Softmax(dim=-1))
        self.colour = nn.Sequential(
            nn.Linear(3 * _COLOUR_BINS, 128), nn.GELU(), nn.Linear(128, attributes + 1)
        )
        self.label_bias = nn.Parameter(torch.zeros(labels + 1, attributes + 1))

    def forward(self, features: Tensor, colours: Tensor, labels: Tensor) -> Tensor:
        features = (features - self.mean) / self.spread
        if self.training:  # half go without, or the colour branch would lean on features that overfit
            features = features * (torch.rand_like(features[:, :1]) < 0.5)
        return self.appearance(features) + self.colour(self._histograms(colours)) + self.label_bias[labels]

    def _histograms(self, colours: Tensor) -> Tensor:
        red, green, blue = (colours.flatten(1, 2) / 255).unbind(dim=-1)
        light, across, along = (red + green + blue) / 3, red - green, (red + green) / 2 - blue
        # Hues keep their direction in shade when they are taken relative to lightness.
        across, along = across / (light + 0.3), along / (light + 0.3)
        chroma = across.hypot(along)
        axes = torch.stack(
            [2 * light - 1, 2 * across, 2 * along, 2 * chroma - 0.5, 2 * (2 * light - 1) ** 2], -1
        )
        return (self.windows @ self.bins(6 * axes) + 1e-3).sqrt().flatten(1) * 4
