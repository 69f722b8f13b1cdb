"""The multi-label attribute head: a small network on ROI features, and one on colour histograms."""

import torch
from torch import Tensor, nn

from sgplatform.models.attributes.colours import COLOUR_FEATURES


class AttributeNetwork(nn.Module):
    """Gives a logit for each attribute, and a last one for "this is a person". Label 0 is any unknown one."""

    mean: Tensor
    spread: Tensor
    applies: Tensor
    """(labels + 1, attributes): which attributes an object of each label can have."""

    def __init__(self, features: int, labels: int, attributes: int, hidden: int, dropout: float = 0) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.register_buffer("applies", torch.ones(labels + 1, attributes, dtype=torch.bool))
        self.appearance, self.colour = (
            nn.Sequential(
                nn.Dropout(share), nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, attributes + 1)
            )
            for inputs, share in ((features, dropout), (COLOUR_FEATURES, dropout / 4))
        )
        self.label_bias = nn.Parameter(torch.zeros(labels + 1, attributes + 1))

    def forward(self, features: Tensor, colours: Tensor, labels: Tensor) -> Tensor:
        # Scaled down, the features are learned more slowly than the colours, and overfit later.
        features = 0.05 * (features - self.mean) / self.spread
        if self.training:  # half lose their features, so that the colour branch can stand alone
            features = features * (torch.rand_like(features[:, :1]) < 0.5)
        return self.appearance(features) + self.colour(colours) + self.label_bias[labels]
