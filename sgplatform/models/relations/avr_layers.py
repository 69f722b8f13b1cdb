"""The layers of AVR (Fig. 4, eq. 2 and 4 to 6). The paper gives their number and not their widths."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import roi_pool

from sgplatform.scene import SceneGraph, geometry
from sgplatform.scene.geometry import Floats, Ints

ROI_SIDE = 7
SPATIAL_SIZE = 14


def unit_boxes(scene: SceneGraph) -> Floats:
    return scene.objects.boxes / scene.image.extent


def spatial_features(scene: SceneGraph, pairs: Ints) -> Tensor:
    """F_b, (P, 14): each box's corners and area as fractions of the image, and their relative position."""
    subjects, objects = unit_boxes(scene)[pairs.T]
    parts = [
        *(np.column_stack([side, geometry.area(side)]) for side in (subjects, objects)),
        subjects[:, :2] - objects[:, :2],
        np.log(geometry.sizes(subjects) / geometry.sizes(objects)),
    ]
    return torch.from_numpy(np.hstack(parts)).float()


def two_layers(inputs: int, width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, width), nn.ReLU()
    )


def pooled(feature_map: Tensor, unit_boxes: Tensor) -> Tensor:
    """ROI pooling of a (C, H, W) map under boxes given as fractions of the picture: (N, C, 7, 7)."""
    _, height, width = feature_map.shape
    cells = unit_boxes * unit_boxes.new_tensor([width, height] * 2) - 0.5
    last = cells.new_tensor([width - 1, height - 1] * 2)
    return roi_pool(feature_map[None], [cells.clamp(torch.zeros_like(last), last)], ROI_SIDE)


class VisualBranch(nn.Module):
    """F_v. V_s and V_o come from two dense layers; V_p from three convolutions and two dense layers."""

    def __init__(self, map_channels: int, channels: int, width: int, dropout: float) -> None:
        super().__init__()
        self.box = nn.Sequential(nn.Flatten(), two_layers(map_channels * ROI_SIDE**2, width, dropout))
        convolutions = [
            nn.Conv2d(size, channels, 3, padding=1) for size in (3 * map_channels, channels, channels)
        ]
        self.union = nn.Sequential(
            *(layer for convolution in convolutions for layer in (convolution, nn.ReLU())),
            nn.Flatten(),
            two_layers(channels * ROI_SIDE**2, width, dropout),
        )
        self.joined = nn.Sequential(nn.Dropout(dropout), two_layers(3 * width, width, dropout))

    def forward(
        self, maps: Sequence[Tensor], unit_boxes: Sequence[Tensor], pairs: Sequence[Tensor]
    ) -> Tensor:
        """One map, set of boxes and set of pairs for each image gives (all their pairs, width)."""
        singles, unions, ends, start = [], [], [], 0
        for feature_map, boxes, chosen in zip(maps, unit_boxes, pairs, strict=True):
            used, rows = chosen.unique(return_inverse=True)
            corners = boxes[chosen]
            enclosing = torch.cat([corners[..., :2].amin(dim=1), corners[..., 2:].amax(dim=1)], dim=1)
            singles.append(pooled(feature_map, boxes[used]))
            unions.append(pooled(feature_map, enclosing))
            ends.append(rows + start)
            start += len(used)
        regions, rows = torch.cat(singles), torch.cat(ends)
        stacked = torch.cat([regions[rows].flatten(1, 2), torch.cat(unions)], dim=1)
        return self.joined(torch.cat([self.box(regions)[rows].flatten(1), self.union(stacked)], dim=1))


class Attention(nn.Module):
    """e of eq. 4 to 6, without the outer ReLU of eq. 5, under which eq. 8 could not push a negative down."""

    def __init__(self, sizes: dict[str, int], map_channels: int, width: int) -> None:
        super().__init__()
        self.score = nn.ModuleDict({name: nn.Linear(size, 1) for name, size in sizes.items()})
        if "visual" in sizes:
            self.in_context = two_layers(sizes["visual"] + map_channels, width, 0)
        if "semantic" in sizes:
            self.meaning = nn.Sequential(nn.Linear(sizes["semantic"], width), nn.ReLU())

    def forward(self, name: str, features: Tensor, whole_image: Tensor | None = None) -> Tensor:
        """One branch's term of the sum in eq. 5. The visual one takes F_a too."""
        if whole_image is not None:
            features = self.in_context(torch.cat([features, whole_image], dim=1))
        return self.score[name](self.meaning(features) if name == "semantic" else features)
