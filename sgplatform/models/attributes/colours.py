"""Colour histograms of boxes. A detector learns to ignore colour, so its features say little about it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sgplatform.backbones.pooling import centre_weights
from sgplatform.models.detectors.base import Picture
from sgplatform.scene.geometry import Floats

_GRID, _MARGIN = 20, 2
"""Samples along each side, and how many at each end lie outside the box."""
_LIGHT_BINS, _HUE_BINS = 5, 7
COLOUR_FEATURES = 5 * _LIGHT_BINS * _HUE_BINS**2


def colour_features(samples: Tensor) -> Tensor:
    """(N, COLOUR_FEATURES): histograms of a box's middle, of all of it, and of the ring around it.

    The first two come a second time without the ring's colours, which are likely to be background.
    """
    red, green, blue = (samples / 255).unbind(dim=-1)
    light = 0.3 * red + 0.5 * green + 0.2 * blue
    # Relative to lightness, hues hold in shade. The bins are finest near grey, where names change fastest.
    across, along = (
        _binned(torch.asinh(axis / (light + 0.4) / 0.06) / 6 + 0.5, _HUE_BINS)
        for axis in (red - green, (red + green) / 2 - blue)
    )
    lights = (_WINDOWS.to(light)[:, None] * _binned(light, _LIGHT_BINS).transpose(1, 2)[:, None]).flatten(
        1, 2
    )
    counts = (lights @ (across[..., None] * along[..., None, :]).flatten(2)).reshape(len(samples), 3, -1)
    inside, ring = counts[:, :2], counts[:, 2:]
    figure = inside * inside / (inside + ring + 1e-4)
    return 2 * torch.cat([counts, figure / figure.sum(dim=-1, keepdim=True)], dim=1).sqrt().flatten(1)


def colour_samples(picture: Picture, boxes: Floats) -> NDArray[np.uint8]:
    """(N, _GRID², 3): pixels on an even grid over each box and its surroundings."""
    steps = (np.arange(_GRID) + 0.5 - _MARGIN) / (_GRID - 2 * _MARGIN)
    height, width, _ = picture.pixels.shape
    x1, y1, x2, y2 = (boxes / picture.extent).T[..., None]
    rows = ((y1 + steps * (y2 - y1)) * height).clip(0, height - 1).astype(int)
    columns = ((x1 + steps * (x2 - x1)) * width).clip(0, width - 1).astype(int)
    return picture.pixels[rows[:, :, None], columns[:, None, :]].reshape(-1, _GRID**2, 3)


def _binned(values: Tensor, bins: int) -> Tensor:
    """Soft binning of values from 0 to 1, by linear interpolation."""
    centres = torch.arange(bins, device=values.device)
    return (1 - (values.clamp(0, 1)[..., None] * (bins - 1) - centres).abs()).clamp(min=0)


def _windows() -> Tensor:
    insets = torch.tensor([0.3, _MARGIN / _GRID])
    lines = centre_weights(insets, 1 - insets, _GRID)
    middle, whole = (lines[:, :, None] * lines[:, None, :]).flatten(1)
    ring = (whole < 1e-8).float()
    return torch.stack([middle, whole, ring / ring.sum()])


_WINDOWS = _windows()
