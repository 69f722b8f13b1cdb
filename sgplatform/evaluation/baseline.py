"""The counts-only baseline (FREQ of Zellers et al.): what the two labels alone say."""

from collections.abc import Sequence

import numpy as np

from sgplatform.models.relations.base import PairScores, RelationModel
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Ints


class CountsModel(RelationModel):
    """Ranks triples by how often training saw them. Ties and unseen pairs go by the predicate's frequency."""

    version = "counts"

    def __init__(self, statistics: Statistics) -> None:
        self.predicates = tuple(sorted({name for pair in statistics.values() for name in pair.predicates}))
        column = {name: index for index, name in enumerate(self.predicates)}
        self._row = {labels: row for row, labels in enumerate(statistics)}
        self._counts = np.zeros((len(statistics) + 1, len(column)), np.float32)
        for row, pair in enumerate(statistics.values()):
            self._counts[row, [column[name] for name in pair.predicates]] = list(pair.predicates.values())
        self._counts += self._counts.sum(axis=0) / max(self._counts.sum(), 1)

    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        if pairs is None:
            pairs = [np.argwhere(~np.eye(len(scene.objects), dtype=bool)) for scene in scenes]
        return [
            self._score(scene.objects.labels, chosen) for scene, chosen in zip(scenes, pairs, strict=True)
        ]

    def _score(self, labels: Sequence[str], pairs: Ints) -> PairScores:
        names, codes = np.unique(labels, return_inverse=True)
        rows = np.array([self._row.get((s, o), -1) for s in names.tolist() for o in names.tolist()], np.int64)
        counts = self._counts[rows[codes[pairs[:, 0]] * len(names) + codes[pairs[:, 1]]]]
        totals = counts.sum(axis=1)
        return PairScores(pairs, counts / totals[:, None], totals / totals.max(initial=1))
