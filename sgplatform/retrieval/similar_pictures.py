"""How alike stored pictures look to a given one, by their vectors."""

import numpy as np

from sgplatform.retrieval.scene_index.syncing import current_index
from sgplatform.retrieval.scope import Scope
from sgplatform.scene import ImageVectors
from sgplatform.store import Store

LOOKS_SHARE = 0.75
"""Of the score of a scene that has vectors. The graph has the rest."""
_UNRELATED_COSINE = 0.4
"""Any two photos reach about this."""


class Likeness:
    """From 0 to 1, for the images in the scope whose vectors are of the same model."""

    def __init__(self, store: Store, vectors: ImageVectors, scope: Scope) -> None:
        index = current_index(store)
        every = index.views(scope)
        same = (its for model, its in index.groups(every) if model == vectors.model)
        views = next((its for its in same if index.width(its) == vectors.values.shape[1]), every[:0])
        cosines = index.picture_cosines(views, vectors.unit[:1])[:, 0] if len(views) else np.empty(0)
        self._ids, self.covers_all = index.ids_of(views), len(views) == len(every)
        self._values = (
            ((cosines - _UNRELATED_COSINE) / (1 - _UNRELATED_COSINE)).clip(0, 1).astype(float).round(5)
        )

    def __bool__(self) -> bool:
        return len(self._ids) > 0

    def best(self, count: int | None) -> dict[str, float]:
        rows = np.argsort(-self._values, kind="stable")[:count]
        return dict(
            zip(map(bytes.decode, self._ids[rows].tolist()), self._values[rows].tolist(), strict=True)
        )
