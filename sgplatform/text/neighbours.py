"""Finds the labels that are nearest in meaning. `synonyms` has the thresholds."""

from collections.abc import Sequence

from sgplatform.text.embeddings import embed_labels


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
