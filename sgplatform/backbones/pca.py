"""PCA of feature maps, which makes them small enough to cache for training."""

import torch
from torch import Tensor, nn


@torch.no_grad()
def fit_pca(projection: nn.Linear, samples: Tensor, whitening: float) -> None:
    """Partial PCA whitening of samples (N, C), to a mean variance of 1. `whitening` runs from 0 to 1.

    Full whitening would amplify the noise of the weak components.
    """
    samples, count = samples.float(), projection.out_features
    variances, axes = torch.linalg.eigh(samples.T.cov())
    variances = variances[-count:].clamp(min=1e-4 * variances[-1] + 1e-9)
    gains = variances ** (-whitening / 2)
    gains /= (gains.square() * variances).mean().sqrt()
    # Weights are saved in float16, and cached maps must match the saved model.
    projection.weight.copy_((axes[:, -count:] * gains).T.half())
    projection.bias.copy_(-(projection.weight @ samples.mean(dim=0).to(projection.weight.device)).half())
