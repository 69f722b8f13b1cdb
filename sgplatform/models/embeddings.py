"""Text embeddings of labels. Each is computed once and kept, so most commands never load the encoder."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from sgplatform.models.hub import load_pretrained
from sgplatform.models.vector_cache import VectorCache, Vectors

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
_BATCH = 256


def embed_labels(labels: Sequence[str], encoder: str = DEFAULT_ENCODER) -> Vectors:
    """Unit vectors, (len(labels), D)."""
    kept = VectorCache("embeddings", encoder)
    vectors = kept.get(set(labels))
    # Labels of like length share a batch, so little of it is padding.
    missing = sorted(set(labels) - set(vectors), key=lambda label: (len(label), label))
    for start in range(0, len(missing), _BATCH):
        batch = missing[start : start + _BATCH]
        fresh = dict(zip(batch, _encode(batch, encoder), strict=True))
        kept.put(fresh)
        vectors.update(fresh)
    return np.array([vectors[label] for label in labels], dtype=np.float32)


def _encode(labels: list[str], encoder: str) -> Vectors:
    import torch

    tokenizer, network = _load(encoder)
    with torch.inference_mode():
        tokens = tokenizer(labels, padding=True, truncation=True, return_tensors="pt")
        summed = (network(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
        return torch.nn.functional.normalize(summed.float(), dim=1).numpy()


@cache
def _load(encoder: str) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoTokenizer

    return load_pretrained(AutoTokenizer, encoder, TOKENIZER_FILES), load_pretrained(AutoModel, encoder)
