"""SigLIP 2's text tower (Tschannen et al. 2025). `backbones.siglip` has the other one."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor

from sgplatform.chunks import in_chunks
from sgplatform.errors import ModelError
from sgplatform.hub.cache import mapped_tensors
from sgplatform.hub.download import WEIGHTS, loading, model_config, model_folder
from sgplatform.text.layers import Layers, compiled
from sgplatform.vector_cache import Vectors

SIGLIP = "google/siglip2-base-patch16-224"
_TOKENIZER = "tokenizer.model"
_FILES = ("config.json", WEIGHTS, _TOKENIZER)
_BATCH, _MOST_REMEMBERED = 16, 20_000


def siglip_config(name: str) -> dict[str, Any]:
    """It also fetches all that a search will need."""
    config = model_config(name)
    if config.get("model_type") != "siglip":
        raise ModelError(f"{name} is not a SigLIP 2 model for one picture size, as {SIGLIP} is")
    model_folder(name, _FILES)
    return config


class SiglipText:
    """`scale * cosine + bias` is the model's logit that a text and a picture belong together."""

    def __init__(self, name: str) -> None:
        config, folder = siglip_config(name).get("text_config", {}), model_folder(name, _FILES)
        self._depth = config.get("num_hidden_layers", 12)
        self._remembered: dict[str, Vectors] = {}
        with loading(name):
            self._tokenizer = SentencePieceProcessor(model_file=str(folder / _TOKENIZER))
            tensors = mapped_tensors(folder / WEIGHTS)
            self.scale, self.bias = np.exp(tensors["logit_scale"]).item(), tensors["logit_bias"].item()
            self._words, self._positions = (
                tensors[f"text_model.embeddings.{table}_embedding.weight"] for table in ("token", "position")
            )
            layers = Layers(
                tensors, config.get("num_attention_heads", 12), config.get("layer_norm_eps", 1e-6)
            )
            about = (folder / WEIGHTS).stat()
            identity = repr((folder, about.st_size, about.st_ctime_ns, config))
            self._tower = compiled(self._forward, layers, self._positions.shape, identity)

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors, (len(texts), D)."""
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered = {}
        known = self._remembered
        for batch in in_chunks([text for text in dict.fromkeys(texts) if text not in known], _BATCH):
            tokens = self._words[np.array([self._token_ids(text) for text in batch])]
            pooled = self._tower(np.add(tokens, self._positions, dtype=np.float32))
            known.update(zip(batch, pooled / np.linalg.norm(pooled, axis=1, keepdims=True), strict=True))
        return np.array([known[text] for text in texts])

    def _token_ids(self, text: str) -> list[int]:
        """The padding cannot be left out: the model was trained with it, and computes in it."""
        length, tokenizer = len(self._positions), self._tokenizer
        ids = [*tokenizer.encode(text.lower())[: length - 1], tokenizer.eos_id()]
        return ids + [tokenizer.pad_id()] * (length - len(ids))

    def _forward(self, layers: Layers, states: Any) -> Any:
        for index in range(self._depth):
            layer = f"text_model.encoder.layers.{index}"
            normed = layers.norm(f"{layer}.layer_norm1", states)
            parts = (layers.linear(f"{layer}.self_attn.{part}_proj", normed) for part in "qkv")
            states = states + layers.linear(f"{layer}.self_attn.out_proj", layers.attention(*parts))
            hidden = layers.linear(f"{layer}.mlp.fc1", layers.norm(f"{layer}.layer_norm2", states))
            states = states + layers.linear(f"{layer}.mlp.fc2", layers.tanh_gelu(hidden))
        last = layers.last_token(layers.norm("text_model.final_layer_norm", states))
        return layers.linear("text_model.head", last)


@lru_cache(maxsize=4)
def siglip_text(name: str) -> SiglipText:
    return SiglipText(name)


def embed_text(texts: Sequence[str], model: str = SIGLIP) -> Vectors:
    """Unit vectors, (len(texts), D), to compare with the stored vectors of pictures and boxes."""
    return siglip_text(model).encode([texts] if isinstance(texts, str) else texts)
