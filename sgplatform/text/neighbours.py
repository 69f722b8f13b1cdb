"""Finds the labels that are nearest in meaning. `synonyms` has the thresholds."""

from collections.abc import Sequence

from sgplatform.text.embeddings import embed_labels
from sgplatform.text.synonyms import points_elsewhere


def ranked_by_meaning(phrase: str, names: Sequence[str]) -> list[tuple[float, str]]:
    """Cosines and names, nearest first, without the names of another direction."""
    names = [name for name in names if not points_elsewhere(name, phrase)]
    vectors = embed_labels([phrase, *names])
    return sorted(zip((vectors[1:] @ vectors[0]).tolist(), names, strict=True), reverse=True)


def nearest_names(labels: Sequence[str], names: Sequence[str], least_cosine: float) -> dict[str, str]:
    """The nearest name of each label that has one so near."""
    if not (labels and names):
        return {}
    cosines = embed_labels(labels) @ embed_labels(names).T
    return {
        label: names[row.argmax()]
        for label, row in zip(labels, cosines, strict=True)
        if row.max() >= least_cosine
    }
