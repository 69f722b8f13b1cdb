"""Text embeddings of labels. Each is computed once and kept, so most commands never load the encoder."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from sgplatform.chunks import in_chunks
from sgplatform.vector_cache import VectorCache, Vectors

if TYPE_CHECKING:
    from sgplatform.text.encoder import TextEncoder

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH = 512


def embed_labels(labels: Sequence[str], encoder: str = DEFAULT_ENCODER) -> Vectors:
    """Unit vectors, (len(labels), D)."""
    kept = VectorCache("embeddings", encoder)
    vectors = kept.get(set(labels))
    for batch in in_chunks(sorted(set(labels) - set(vectors)), _BATCH):
        fresh = dict(zip(batch, _load(encoder).encode(batch), strict=True))
        kept.put(fresh)
        vectors.update(fresh)
    return np.array([vectors[label] for label in labels], dtype=np.float32)


@cache
def _load(encoder: str) -> "TextEncoder":
    from sgplatform.text.encoder import TextEncoder

    return TextEncoder(encoder)
