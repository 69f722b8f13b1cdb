"""Vectors of labels, from a text encoder or a GloVe file."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sgplatform.errors import InputError
from sgplatform.file_io import text_lines
from sgplatform.text.embeddings import embed_labels

Floats = NDArray[np.float64]

_WORD = re.compile(r"[^\W_]+")
_FAULTY_NUMBERS = re.compile(r"[-+\d.,]+(\s+[-+\d.,e]+)+\s*")
_HEADER_LINES = 20


def label_vectors(labels: Sequence[str], embeddings: str | Path) -> Floats:
    """Unit vectors. `embeddings` is a GloVe file, or the hub name or folder of a text encoder."""
    path = Path(embeddings)
    if path.is_file() or path.suffix.lower() in (".txt", ".vec"):
        return glove_vectors(labels, path)
    return embed_labels(labels, str(embeddings)).astype(np.float64)


def glove_vectors(labels: Sequence[str], path: Path) -> Floats:
    """A label's own vector, else the mean of its words'. With neither it is zero, and like no other label."""
    words = [_WORD.findall(label) for label in labels]
    width, found = _read_glove(path, {*labels, *(word for parts in words for word in parts)})
    vectors = np.zeros((len(labels), width))
    for vector, label, parts in zip(vectors, labels, words, strict=True):
        vector += found[label] if label in found else sum(found[word] for word in parts if word in found)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if missing := [label for label, length in zip(labels, lengths, strict=True) if not length]:
        logging.getLogger(__name__).warning(
            "%s has no vector for %d of %d labels, such as %r", path, len(missing), len(labels), missing[0]
        )
    return vectors / np.where(lengths, lengths, 1)


def _read_glove(path: Path, wanted: Collection[str]) -> tuple[int, dict[str, Floats]]:
    """The vectors' length, and those of the wanted words. A word in lower case beats its other spellings."""
    width, found = 0, {}
    for number, line in enumerate(text_lines(path), 1):
        if len(fields := line.split(maxsplit=1)) < 2:
            continue
        word, values = fields
        if not width:
            if len(first := _numbers(values)) >= 2:
                width = len(first)
            elif _FAULTY_NUMBERS.fullmatch(values):
                raise InputError(f"{path}, line {number}: expected finite numbers, written as -0.25")
            elif number > _HEADER_LINES:
                break
            else:
                continue  # a title, or word2vec's line of two counts
        if (name := word.casefold()) not in wanted or (name in found and word != name):
            continue
        if len(vector := _numbers(values)) == width:
            found[name] = vector
        elif len(vector) or len(values.split()) <= width:  # else a token with spaces, as Common Crawl's have
            raise InputError(f"{path}, line {number}: expected {word!r} and {width} numbers, such as -0.25")
    if not width:
        raise InputError(f"{path}: not a GloVe file, whose lines are a word and numbers with spaces between")
    return width, found


def _numbers(text: str) -> Floats:
    """Empty unless the text is finite numbers alone."""
    try:
        numbers = np.array(text.split(), np.float64)
    except ValueError:
        return np.empty(0)
    return numbers if np.isfinite(numbers).all() else np.empty(0)
