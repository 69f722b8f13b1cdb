"""A BERT sentence encoder, such as MiniLM, in numpy.

Labels are a few tokens long, so encoding them takes far less time and memory than importing torch would, and
`sgp import` and `sgp prior` have no other use for it.
"""

import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load_file
from scipy.special import ndtr, softmax
from tokenizers import Tokenizer

from sgplatform.errors import ModelError
from sgplatform.hub.download import WEIGHTS, loading, model_folder
from sgplatform.vector_cache import Vectors

_MOST_TOKENS = 64


class TextEncoder:
    def __init__(self, name: str) -> None:
        folder = model_folder(name, ("config.json", WEIGHTS, "tokenizer.json"))
        with loading(name):
            self._config = json.loads((folder / "config.json").read_bytes())
            if (self._config["model_type"], self._config.get("hidden_act")) != ("bert", "gelu"):
                raise ModelError(f"{name} is not a BERT sentence encoder, as MiniLM and E5 are")
            self._weights = {
                key.removeprefix("bert."): value.astype(np.float32, copy=False)
                for key, value in load_file(folder / WEIGHTS).items()
            }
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
        words, places, kinds = (
            self._weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        states = self._norm("embeddings", words[ids] + places[: ids.shape[1]] + kinds[0])
        for index in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            attended = self._linear(f"{layer}.attention.output.dense", self._attend(layer, states))
            states = self._norm(f"{layer}.attention.output", states + attended)
            hidden = self._linear(f"{layer}.intermediate.dense", states)
            fed = self._linear(f"{layer}.output.dense", hidden * ndtr(hidden))
            states = self._norm(f"{layer}.output", states + fed)
        return states

    def _attend(self, layer: str, states: Vectors) -> Vectors:
        by_head = (*states.shape[:2], self._config["num_attention_heads"], -1)
        query, key, value = (
            self._linear(f"{layer}.attention.self.{part}", states).reshape(by_head).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        weights = softmax(query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5, axis=-1)
        return (weights @ value).swapaxes(1, 2).reshape(states.shape)

    def _linear(self, name: str, inputs: Vectors) -> Vectors:
        return np.tensordot(inputs, self._weights[f"{name}.weight"].T, 1) + self._weights[f"{name}.bias"]

    def _norm(self, name: str, states: Vectors) -> Vectors:
        spread = np.sqrt(states.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return (states - states.mean(axis=-1, keepdims=True)) / spread * scale + shift
