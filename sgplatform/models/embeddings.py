"""Text embeddings of labels. Each is computed once and kept, so most commands never load the encoder."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgplatform.errors import ModelError
from sgplatform.locations import cache_dir

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def embed_labels(labels: Sequence[str], encoder: str = DEFAULT_ENCODER) -> NDArray[np.float32]:
    """Unit vectors, (len(labels), D)."""
    with closing(sqlite3.connect(cache_dir("embeddings") / "labels.sqlite", timeout=60)) as kept, kept:
        kept.execute(
            "CREATE TABLE IF NOT EXISTS vectors (encoder, label, vector, PRIMARY KEY (encoder, label))"
        )
        vectors = {}
        for label in set(labels):
            row = kept.execute("SELECT vector FROM vectors WHERE encoder = ? AND label = ?", (encoder, label))
            if found := row.fetchone():
                vectors[label] = np.frombuffer(found[0], np.float32)
        if missing := sorted(set(labels) - set(vectors)):
            fresh = dict(zip(missing, _encode(missing, encoder), strict=True))
            rows = [(encoder, label, vector.tobytes()) for label, vector in fresh.items()]
            kept.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            vectors.update(fresh)
    return np.array([vectors[label] for label in labels], dtype=np.float32)


def _encode(labels: list[str], encoder: str) -> NDArray[np.float32]:
    import torch

    tokenizer, network = _load(encoder)
    with torch.inference_mode():
        tokens = tokenizer(labels, padding=True, truncation=True, return_tensors="pt")
        summed = (network(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
        return torch.nn.functional.normalize(summed, dim=1).numpy()


@cache
def _load(encoder: str) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(encoder), AutoModel.from_pretrained(encoder).eval()
    except OSError as error:
        raise ModelError(f"cannot load the text encoder {encoder}: {str(error).splitlines()[0]}") from error
