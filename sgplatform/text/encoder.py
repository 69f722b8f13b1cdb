"""A BERT sentence encoder, such as MiniLM, in numpy."""

import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load_file
from scipy.special import ndtr
from tokenizers import Tokenizer

from sgplatform.errors import ModelError
from sgplatform.hub.download import WEIGHTS, loading, model_folder
from sgplatform.text.layers import Layers
from sgplatform.vector_cache import Vectors

_MOST_TOKENS = 64


class TextEncoder:
    def __init__(self, name: str) -> None:
        folder = model_folder(name, ("config.json", WEIGHTS, "tokenizer.json"))
        with loading(name):
            self._config = json.loads((folder / "config.json").read_bytes())
            if (self._config["model_type"], self._config.get("hidden_act")) != ("bert", "gelu"):
                raise ModelError(f"{name} is not a BERT sentence encoder, as MiniLM and E5 are")
            weights = {key.removeprefix("bert."): its for key, its in load_file(folder / WEIGHTS).items()}
            self._layers = Layers(
                weights, self._config["num_attention_heads"], self._config["layer_norm_eps"]
            )
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)

    def encode(self, texts: Sequence[str]) -> Vectors:
        """The mean of each text's tokens, at unit length. Texts of one length go together, unpadded."""
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        by_length = defaultdict(list)
        for row, ids in enumerate(tokens):
            by_length[len(ids)].append(row)
        vectors = np.empty((len(texts), self._config["hidden_size"]), np.float32)
        for rows in by_length.values():
            vectors[rows] = self._forward(np.array([tokens[row] for row in rows])).mean(axis=1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _forward(self, ids: np.ndarray) -> Vectors:
        linear, norm = self._layers.linear, self._layers.norm
        words, places, kinds = (
            self._layers.weights(f"embeddings.{table}_embeddings.weight")
            for table in ("word", "position", "token_type")
        )
        states = norm("embeddings.LayerNorm", words[ids] + places[: ids.shape[1]] + kinds[0])
        for index in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            parts = (linear(f"{layer}.attention.self.{part}", states) for part in ("query", "key", "value"))
            attended = linear(f"{layer}.attention.output.dense", self._layers.attention(*parts))
            states = norm(f"{layer}.attention.output.LayerNorm", states + attended)
            hidden = linear(f"{layer}.intermediate.dense", states)
            fed = linear(f"{layer}.output.dense", hidden * ndtr(hidden))
            states = norm(f"{layer}.output.LayerNorm", states + fed)
        return states
