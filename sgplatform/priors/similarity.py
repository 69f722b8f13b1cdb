"""How alike two labels are, from a text encoder or a GloVe file."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sgplatform.errors import InputError
from sgplatform.models.embeddings import embed_labels
from sgplatform.scene.geometry import Floats

_WORD = re.compile(r"[^\W_]+")


def label_vectors(labels: Sequence[str], embeddings: str | Path) -> Floats:
    """Unit vectors. `embeddings` is a GloVe file, or the hub name or folder of a text encoder."""
    path = Path(embeddings)
    if path.is_file() or isinstance(embeddings, Path) and not path.is_dir() or path.suffix == ".txt":
        return glove_vectors(labels, path)
    return embed_labels(labels, str(embeddings)).astype(np.float64)


def glove_vectors(labels: Sequence[str], path: Path) -> Floats:
    raise InputError("GloVe files are not read yet")
