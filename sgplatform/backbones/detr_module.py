"""The stock DETR of transformers, as a module that also returns its feature maps."""

from contextlib import nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from sgplatform.backbones.base import Normalize
from sgplatform.backbones.cuda_graphs import CudaGraphed
from sgplatform.hub.download import load_detection_model

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BATCH_NORM_EPSILON = 1e-5


class DetrModule(nn.Module):
    """The pictures of a batch have one size, so it runs without the padding masks that slow attention."""

    def __init__(self, name: str, cuda_graphs: bool) -> None:
        from transformers import DetrForObjectDetection

        super().__init__()
        self.detr = load_detection_model(DetrForObjectDetection, name)
        self.normalize = Normalize(_IMAGENET_MEAN, _IMAGENET_STD)
        self.encode, self.decode = (
            CudaGraphed(self._encode, cuda_graphs),
            CudaGraphed(self._decode, cuda_graphs),
        )
        _fold_batch_norm(self.detr.model.backbone.model)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """The ResNet's four maps, the encoder's, and the detections."""
        model = self.detr.model
        maps = model.backbone.model(self.normalize(pixels))
        top = model.input_projection(maps[-1])
        positions = model.position_embedding(shape=top.shape, device=top.device, dtype=torch.float32)
        positions = positions.flatten(2).transpose(1, 2)
        memory = self.encode(top.flatten(2).transpose(1, 2), positions)
        return [*maps, memory.transpose(1, 2).reshape(top.shape), self.decode(memory, positions)]

    def _encode(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.detr.model.encoder(tokens, spatial_position_embeddings=positions).last_hidden_state

    def _decode(self, memory: Tensor, positions: Tensor) -> Tensor:
        queries = self.detr.model.query_position_embeddings.weight.expand(len(memory), -1, -1)
        hidden = self.detr.model.decoder(
            torch.zeros_like(queries),
            encoder_hidden_states=memory,
            spatial_position_embeddings=positions,
            object_queries_position_embeddings=queries,
        ).last_hidden_state.float()
        # In bfloat16, corners would lie on a grid of 256 steps.
        device = memory.device.type
        with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
            centres, sizes = self.detr.bbox_predictor(hidden).sigmoid().chunk(2, dim=-1)
            scores, classes = self.detr.class_labels_classifier(hidden).softmax(dim=-1)[..., :-1].max(dim=-1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1).clamp(0, 1)
        return torch.cat([boxes, scores[..., None], classes[..., None].float()], dim=-1)


def _fold_batch_norm(resnet: nn.Module) -> None:
    """DETR's frozen batch norm is two more passes over each map, in float32."""
    for parent in list(resnet.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and (state := norm.state_dict()).get("running_var") is not None:
                statistics = state["running_mean"], state["running_var"], _BATCH_NORM_EPSILON
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, state["weight"], state["bias"]
                )
                setattr(parent, name, nn.Identity())
