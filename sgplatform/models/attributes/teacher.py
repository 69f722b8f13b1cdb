"""Model-labelled attributes: SigLIP 2 compares the crop of each box with a sentence for each answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from scipy.special import softmax

from sgplatform.backbones.crops import crop_vectors
from sgplatform.backbones.device import fast_dtype, pick_device
from sgplatform.hub.download import WEIGHTS, load_pretrained, model_folder
from sgplatform.locations import bundled
from sgplatform.models.attributes.people import names_a_person
from sgplatform.modelzoo.settings import read_toml
from sgplatform.scene import Attributes, SceneGraph
from sgplatform.vector_cache import VectorCache, Vectors

DEFAULT_TEACHER = "google/siglip2-base-patch16-224"
LEAST_SCORE = 0.02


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
        asked = read_toml(questions or bundled("models") / "attributes" / "questions.toml")
        self._questions = [Question(**table) for table in asked["question"]]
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
        def embed(crops: NDArray[np.uint8]) -> Vectors:
            pixels = torch.from_numpy(crops).permute(0, 3, 1, 2) / 127.5 - 1
            return self._embed(self._network.vision_model, pixels.to(self._network.dtype))

        return crop_vectors(scene, (self._side, self._side), self._kept, embed)

    @cached_property
    def _side(self) -> int:
        from transformers import AutoConfig

        return load_pretrained(AutoConfig, self._model).vision_config.image_size

    def _sentences(self, sentences: list[str]) -> Vectors:
        kept = self._kept.get(sentences)
        if missing := [sentence for sentence in sentences if sentence not in kept]:
            # It was trained on sentences padded to full length, and reads the last position.
            length = self._network.config.text_config.max_position_embeddings
            tokens = self._tokenizer(missing, padding="max_length", max_length=length, truncation=True)
            vectors = self._embed(self._network.text_model, torch.tensor(tokens["input_ids"]))
            self._kept.put(fresh := dict(zip(missing, vectors, strict=True)))
            kept |= fresh
        return np.array([kept[sentence] for sentence in sentences])

    @torch.no_grad()
    def _embed(self, tower: Any, inputs: torch.Tensor) -> Vectors:
        pooled = tower(inputs.to(self._device)).pooler_output
        return torch.nn.functional.normalize(pooled.float(), dim=1).cpu().numpy()

    @cached_property
    def _network(self) -> Any:
        from transformers import AutoModel

        return load_pretrained(AutoModel, self._model, dtype=fast_dtype(self._device)).to(self._device)

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return load_pretrained(AutoTokenizer, self._model, ("tokenizer.json", "tokenizer_config.json"))
