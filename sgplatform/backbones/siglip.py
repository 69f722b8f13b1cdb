"""SigLIP 2's vision tower, whose pooling head also runs on the patch tokens under each box."""

import torch
from torch import Tensor, nn

from sgplatform.backbones.base import Normalize
from sgplatform.backbones.device import fast_dtype
from sgplatform.backbones.network_spec import NetworkSpec, noise_examples
from sgplatform.backbones.runtime import Runtime
from sgplatform.hub.download import load_pretrained
from sgplatform.text.siglip import siglip_config

_LEAST_WEIGHT = 1e-9


class SiglipModule(nn.Module):
    def __init__(self, name: str) -> None:
        from transformers import SiglipVisionModel

        super().__init__()
        model = load_pretrained(SiglipVisionModel, name, dtype=torch.float32)
        self.tower, self.normalize = getattr(model, "vision_model", model), Normalize([0.5] * 3, [0.5] * 3)

    def forward(self, pixels: Tensor, weights: Tensor) -> list[Tensor]:
        """Vectors (B, M, D), from the weight (B, M, patches) that each of M regions gives each patch."""
        tower, head = self.tower, self.tower.head
        tokens = tower.encoder(inputs_embeds=tower.embeddings(self.normalize(pixels))).last_hidden_state
        tokens, attention = tower.post_layernorm(tokens), head.attention
        inputs = head.probe.expand(len(tokens), -1, -1), tokens, tokens
        projections = zip(
            inputs, attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3), strict=True
        )
        query, key, value = (
            nn.functional.linear(*each).unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
            for each in projections
        )
        logits = query @ key.transpose(2, 3) / attention.head_dim**0.5
        shares = (logits + weights.clamp(min=_LEAST_WEIGHT).log()[:, None]).softmax(dim=-1)
        pooled = attention.out_proj((shares @ value).transpose(1, 2).flatten(2))
        return [(pooled + head.mlp(head.layernorm(pooled))).float()]


class SiglipVision:
    """It takes square pictures of `side` pixels, which it cuts into `cells` by `cells` patches."""

    def __init__(self, name: str, device: torch.device, precision: str = "auto") -> None:
        config = siglip_config(name).get("vision_config", {})
        self.side = config.get("image_size", 224)
        self.cells = self.side // config.get("patch_size", 16)
        (first,), (second,) = noise_examples((self.side, self.side))
        examples = (first, torch.ones(1, 3, self.cells**2)), (second, torch.eye(2, self.cells**2)[None])
        spec = NetworkSpec(name, SiglipModule, (), examples, int8_linear=precision == "auto")
        self.runtime = Runtime(spec, device, fast_dtype(device, precision))
