"""Open-vocabulary detectors: OWL-ViT, OWLv2 and Grounding DINO."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor
from torchvision.ops import box_convert

from sgplatform.errors import InputError
from sgplatform.hub.download import load_pretrained, model_folder
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.detectors.transformers_detector import Prediction, TransformersDetector
from sgplatform.models.detectors.transformers_modules import OwlVisionModule
from sgplatform.scene.geometry import Floats

_TOKENIZER_FILES = ("tokenizer.json", "special_tokens_map.json", "vocab.json", "vocab.txt", "merges.txt")
_TEXTS_AT_ONCE = 256


class ZeroShotDetector(TransformersDetector):
    AUTO_CLASS = "AutoModelForZeroShotObjectDetection"

    def __init__(self, settings: DetectorSettings, device: torch.device) -> None:
        from transformers import AutoTokenizer

        if not settings.classes:
            raise InputError(f"{settings.model} finds what you name: give classes, as with --classes cat,dog")
        super().__init__(settings, device)
        model_folder(settings.model, ["tokenizer_config.json"], _TOKENIZER_FILES)
        self._tokenizer = load_pretrained(AutoTokenizer, settings.model)
        self.labels = sorted(settings.classes)
        self.version += f"/{hashlib.sha256(repr(self.labels).encode()).hexdigest()[:8]}"

    @staticmethod
    def _best(boxes: Tensor, logits: Tensor) -> list[Prediction]:
        scores, classes = logits.sigmoid().max(dim=-1)
        return list(zip(box_convert(boxes, "cxcywh", "xyxy"), classes, scores, strict=True))


class OwlDetector(ZeroShotDetector):
    """The names are embedded once, not for each picture. The vision tower runs in 16 bits."""

    MODULE = OwlVisionModule
    HALF_PRECISIONS = ("half", "auto")

    @cached_property
    def _queries(self) -> Tensor:
        texts = [f"a photo of a {label}" for label in self.labels]
        length = self._config.text_config.max_position_embeddings
        tokens = self._tokenizer(texts, padding=True, max_length=length, truncation=True, return_tensors="pt")
        tower = getattr(self.runtime.module.model, self._config.model_type)
        columns = (
            tokens[name].to(self._device).split(_TEXTS_AT_ONCE) for name in ("input_ids", "attention_mask")
        )
        pooled = [tower.text_model(*some).pooler_output for some in zip(*columns, strict=True)]
        return tower.text_projection(torch.cat(pooled))

    def _postprocess(self, outputs: Sequence[Tensor]) -> list[Prediction]:
        (grid,), model = outputs, self.runtime.module.model
        patches = grid.flatten(1, 2)
        logits = model.class_predictor(patches, self._queries[None])[0]
        return self._best(model.box_predictor(patches, grid), logits)


class GroundingDetector(ZeroShotDetector):
    """A class scores as its best token, so a label is always one of the names, never a phrase across two."""

    EXPORTABLE = False  # its export takes minutes, and OpenVINO then lacks some of its operators

    def __init__(self, settings: DetectorSettings, device: torch.device) -> None:
        super().__init__(settings, device)
        phrases = [f"{label.replace('.', ' ').replace('?', ' ')}. " for label in self.labels]
        tokens = self._tokenizer("".join(phrases), return_offsets_mapping=True, return_tensors="pt").to(
            device
        )
        starts, ends = tokens.pop("offset_mapping")[0].T
        if len(starts) > (most := self._config.max_text_len):
            raise InputError(f"the classes take {len(starts)} tokens, and {settings.model} reads {most}")
        edges = torch.tensor([0, *accumulate(map(len, phrases))], device=device)[:, None]
        self._tokens, self._words = tokens, (starts >= edges[:-1]) & (ends <= edges[1:] - 2) & (ends > starts)

    def _inputs(self, pixels: Tensor) -> tuple[dict[str, Tensor], Floats]:
        inputs, padding = super()._inputs(pixels)
        return inputs | {name: rows.repeat(len(pixels), 1) for name, rows in self._tokens.items()}, padding

    def _postprocess(self, outputs: Sequence[Tensor]) -> list[Prediction]:
        logits, boxes = outputs
        logits = logits[..., None, : self._words.shape[1]].masked_fill(~self._words, -torch.inf)
        return self._best(boxes, logits.amax(dim=-1))


ZERO_SHOT: dict[str, type[ZeroShotDetector]] = {
    "owlvit": OwlDetector,
    "owlv2": OwlDetector,
    "grounding-dino": GroundingDetector,
    "mm-grounding-dino": GroundingDetector,
}
