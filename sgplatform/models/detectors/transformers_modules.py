"""Detection models of transformers, as modules from tensors to tensors that the runtime can export."""

from collections.abc import Sequence

from torch import Tensor, nn

from sgplatform.hub.download import load_detection_model


class DetectionModule(nn.Module):
    """Takes the processor's tensors in the order of `inputs`, and gives logits and boxes."""

    def __init__(self, name: str, auto_class: str, inputs: Sequence[str]) -> None:
        import transformers

        super().__init__()
        self.model, self._inputs = load_detection_model(getattr(transformers, auto_class), name), inputs

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        outputs = self.model(**dict(zip(self._inputs, tensors, strict=True)))
        return [outputs.logits, outputs.pred_boxes]


class OwlVisionModule(DetectionModule):
    """Only the vision tower, so that one compiled model serves any classes."""

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        return [self.model.image_embedder(tensors[0])[0]]
