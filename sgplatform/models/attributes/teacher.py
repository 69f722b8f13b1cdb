"""Model-labelled attributes: SigLIP 2 compares the crop of each box with a sentence for each answer."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import safe_open
from scipy.special import softmax

from sgplatform.images.reading import file_of, read_upright
from sgplatform.locations import bundled
from sgplatform.models.attributes.people import names_a_person
from sgplatform.models.detectors.cached import box_keys
from sgplatform.models.device import fast_dtype, pick_device
from sgplatform.models.hub import WEIGHTS, load_pretrained, model_folder
from sgplatform.models.vector_cache import VectorCache, Vectors
from sgplatform.scene import Attributes, SceneGraph

DEFAULT_TEACHER = "google/siglip2-base-patch16-224"
LEAST_SCORE = 0.02
_BATCH = 32


@dataclass(frozen=True)
class Question:
    answers: Sequence[str]
    neither: Sequence[str] = ()
    labels: Sequence[str] = ()
    prompts: Sequence[str] = ("a photo of a {answer} {label}.",)
    bias: Sequence[float] | float = 0

    def is_asked_of(self, label: str) -> bool:
        return label in self.labels if self.labels else not names_a_person(label)

    def sentences(self, label: str) -> list[str]:
        answers = (*self.answers, *self.neither)
        return [prompt.format(answer=answer, label=label) for prompt in self.prompts for answer in answers]


class Teacher:
    def __init__(
        self, model: str = DEFAULT_TEACHER, questions: Path | None = None, device: str | None = None
    ) -> None:
        self.source = Path(model).name
        self._model, self._device = model, pick_device(device)
        text = (questions or bundled("models") / "attributes" / "questions.toml").read_text("utf-8-sig")
        self._questions = [Question(**table) for table in tomllib.loads(text)["question"]]
        with safe_open(model_folder(model) / WEIGHTS, "pt") as weights:
            self._sharpness = weights.get_tensor("logit_scale").exp().item()
        self._kept = VectorCache("teacher", model)

    def judge(self, scene: SceneGraph) -> SceneGraph:
        """The scene's boxes with the teacher's attributes, all as predictions."""
        rows = []
        for owner, (label, crop) in enumerate(zip(scene.objects.labels, self._crops(scene), strict=True)):
            for question in self._questions:
                if question.is_asked_of(label):
                    cosines = (self._sentences(question.sentences(label)) @ crop).reshape(
                        len(question.prompts), -1
                    )
                    scores = softmax(
                        self._sharpness * cosines.mean(axis=0, dtype=float) + question.bias
                    ).round(3)
                    answers = zip(question.answers, scores, strict=False)
                    rows += [(owner, name, score) for name, score in answers if score >= LEAST_SCORE]
        owners, names, scores = zip(*rows, strict=True) if rows else ((), (), ())
        return SceneGraph(
            scene.image,
            scene.objects.replace(sources=self.source),
            attributes=Attributes(owners, names, scores, self.source),
            dataset=scene.dataset,
            predicted_by=self.source,
        )

    def _crops(self, scene: SceneGraph) -> list[Vectors]:
        keys = box_keys(scene)
        kept = self._kept.get(keys)
        if missing := [row for row, key in enumerate(keys) if key not in kept]:
            picture = read_upright(file_of(scene.image))
            size = (self._network.config.vision_config.image_size,) * 2
            for start in range(0, len(missing), _BATCH):
                rows = missing[start : start + _BATCH]
                boxes = scene.objects.boxes[rows]
                corners = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).tolist()
                crops = [picture.crop(box).resize(size, Image.Resampling.BILINEAR) for box in corners]
                pixels = torch.from_numpy(np.array(crops)).permute(0, 3, 1, 2) / 127.5 - 1
                kept |= self._embed(
                    [keys[row] for row in rows], self._network.vision_model, pixels.to(self._network.dtype)
                )
        return [kept[key] for key in keys]

    def _sentences(self, sentences: list[str]) -> Vectors:
        kept = self._kept.get(sentences)
        if missing := [sentence for sentence in sentences if sentence not in kept]:
            # It was trained on sentences padded to full length, and reads the last position.
            length = self._network.config.text_config.max_position_embeddings
            tokens = self._tokenizer(missing, padding="max_length", max_length=length, truncation=True)
            kept |= self._embed(missing, self._network.text_model, torch.tensor(tokens["input_ids"]))
        return np.array([kept[sentence] for sentence in sentences])

    @torch.no_grad()
    def _embed(self, keys: list[str], tower: Any, inputs: torch.Tensor) -> dict[str, Vectors]:
        vectors = torch.nn.functional.normalize(tower(inputs.to(self._device)).pooler_output.float(), dim=1)
        fresh = dict(zip(keys, vectors.cpu().numpy(), strict=True))
        self._kept.put(fresh)
        return fresh

    @cached_property
    def _network(self) -> Any:
        from transformers import AutoModel

        return load_pretrained(AutoModel, self._model, dtype=fast_dtype(self._device)).to(self._device)

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return load_pretrained(AutoTokenizer, self._model, ("tokenizer.json", "tokenizer_config.json"))
