"""DETR (Carion et al. 2020) for inference, on the weights that transformers saves.

Pictures of a batch share one size, so nothing is padded or masked. Matrix products run in the 16-bit type;
sums, norms and the heads stay in float32, because bfloat16 would put box corners on a grid of 256 steps.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from sgplatform.models.detectors.resnet import HAS_ONEDNN, FrozenResNet
from sgplatform.models.detectors.resnet_int8 import Int8ResNet

_BACKBONE = "model.backbone.conv_encoder.model."
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _attention_by_rows(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """With heads this narrow, torch's fused kernel takes nearly twice as long on a CPU."""
    key, value = (key.mT * key.shape[-1] ** -0.5).contiguous(), value.contiguous()
    return torch.cat([(rows @ key).softmax(dim=-1) @ value for rows in query.split(256, dim=2)], dim=2)


class DetrNetwork:
    def __init__(
        self,
        config: Mapping[str, Any],
        weights: Mapping[str, Tensor],
        device: torch.device,
        dtype: torch.dtype,
        ranges: Mapping[str, Tensor] | None = None,
    ) -> None:
        """With `ranges`, most of the backbone runs in 8 bits."""
        self._config, self._dtype = config, dtype
        backbone = {
            name.removeprefix(_BACKBONE): weights[name].float() for name in weights if _BACKBONE in name
        }
        like = torch.empty(0, device=device, dtype=dtype)
        self.backbone = Int8ResNet(backbone, like, ranges) if ranges else FrozenResNet(backbone, like)
        self._weights = {
            name.removeprefix("model."): (weight.flatten(1) if weight.ndim > 2 else weight).to(
                device, dtype if any(part in name for part in ("_proj", ".fc")) else torch.float32
            )
            for name, weight in weights.items()
            if _BACKBONE not in name
        }
        self._mean = torch.tensor(_IMAGENET_MEAN, device=device) * 255
        self._std = torch.tensor(_IMAGENET_STD, device=device) * 255

    def normalised(self, pixels: Tensor) -> Tensor:
        """Bytes (B, H, W, 3) as the backbone takes them."""
        width = pixels.shape[2]  # whole rows are vectorised, and runs of three numbers are not
        rows = pixels.flatten(2).float().sub_(self._mean.repeat(width)).div_(self._std.repeat(width))
        return rows.to(self._dtype).view(pixels.shape).permute(0, 3, 1, 2)

    def encode(self, top: Tensor) -> Tensor:
        """From the backbone's last map, a map of the same size."""
        tokens = self._linear("input_projection", top.flatten(2).transpose(1, 2)).float()
        places = self._places(top)
        for index in range(self._config["encoder_layers"]):
            layer, placed = f"encoder.layers.{index}", tokens + places
            tokens = self._feed(layer, self._attend(f"{layer}.self_attn", tokens, placed, placed, tokens))
        return tokens.transpose(1, 2).unflatten(2, top.shape[2:])

    def decode(self, encoded: Tensor) -> Tensor:
        """(B, Q, 6): each query's corners in fractions of the picture, its score and its class."""
        memory = encoded.flatten(2).transpose(1, 2)
        keys, values = (memory + self._places(encoded)).to(self._dtype), memory.to(self._dtype)
        queries = self._weights["query_position_embeddings.weight"]
        slots = queries.new_zeros(len(memory), *queries.shape)
        for index in range(self._config["decoder_layers"]):
            layer, placed = f"decoder.layers.{index}", slots + queries
            slots = self._attend(f"{layer}.self_attn", slots, placed, placed, slots)
            slots = self._feed(
                layer, self._attend(f"{layer}.encoder_attn", slots, slots + queries, keys, values)
            )
        slots = hidden = self._norm("decoder.layernorm", slots)
        for index in range(2):
            hidden = self._linear(f"bbox_predictor.layers.{index}", hidden, relu=True)
        centres, sizes = self._linear("bbox_predictor.layers.2", hidden).sigmoid().chunk(2, dim=-1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)
        scores, classes = self._linear("class_labels_classifier", slots).softmax(dim=-1)[..., :-1].max(dim=-1)
        return torch.cat([boxes.clamp(0, 1), scores[..., None], classes[..., None]], dim=-1)

    def _places(self, maps: Tensor) -> Tensor:
        """(H × W, D): sines and cosines of each cell's row, then of its column."""
        quarter = self._config["d_model"] // 4
        rates = 2 * math.pi / 10_000 ** (torch.arange(quarter, device=maps.device) / quarter)
        steps = [torch.arange(1, cells + 1, device=maps.device) / cells for cells in maps.shape[2:]]
        angles = torch.cartesian_prod(*steps)[..., None] * rates
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)

    def _attend(self, name: str, tokens: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        heads = self._config[f"{name.partition('.')[0]}_attention_heads"]
        query, key, value = (
            self._linear(f"{name}.{part}_proj", inputs).unflatten(-1, (heads, -1)).transpose(1, 2)
            for part, inputs in zip("qkv", (queries, keys, values), strict=True)
        )
        if query.is_cpu and query.dtype == torch.bfloat16 and name.startswith("encoder"):
            attended = _attention_by_rows(query, key, value)
        else:
            attended = functional.scaled_dot_product_attention(query, key, value)
        attended = attended.transpose(1, 2).flatten(2)
        return self._norm(f"{name}_layer_norm", tokens + self._linear(f"{name}.out_proj", attended))

    def _feed(self, layer: str, tokens: Tensor) -> Tensor:
        fed = self._linear(f"{layer}.fc2", self._linear(f"{layer}.fc1", tokens, relu=True))
        return self._norm(f"{layer}.final_layer_norm", tokens + fed)

    def _linear(self, name: str, inputs: Tensor, *, relu: bool = False) -> Tensor:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        inputs = inputs.to(weight.dtype)
        if HAS_ONEDNN and inputs.is_cpu:  # in float32 on AMD, twice as fast as torch's usual library
            return torch.ops.mkldnn._linear_pointwise(
                inputs, weight, bias, "relu" if relu else "none", [], ""
            )
        result = functional.linear(inputs, weight, bias)
        return result.relu_() if relu else result

    def _norm(self, name: str, tokens: Tensor) -> Tensor:
        weight = self._weights[f"{name}.weight"]
        return functional.layer_norm(tokens, weight.shape, weight, self._weights[f"{name}.bias"])
