"""The frequency baseline: a relation model that uses the two labels and ignores the boxes."""

from collections.abc import Sequence

import numpy as np

from sgplatform.models.relations.base import PairScores, RelationModel
from sgplatform.priors.prior import Prior
from sgplatform.priors.pruning.search import all_pairs
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Ints


class PriorModel(RelationModel):
    """AVR's Priori_rw. With λ = 0 it is Priori_ds, the counts-only baseline (FREQ of Zellers et al.).

    Salience is the category pair's count over that of the commonest pair, so triples rank by the joint.
    """

    def __init__(self, prior: Prior) -> None:
        self.prior, self.predicates = prior, prior.predicates
        self.version = "prior" if prior.balance else "counts"
        self._commonest = max(pair.predicates.total() for pair in prior.statistics.values())

    def score(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints] | None = None) -> list[PairScores]:
        if not scenes:
            return []
        if pairs is None:
            pairs = [all_pairs(len(scene.objects)) for scene in scenes]
        names = sorted({label for scene in scenes for label in scene.objects.labels})
        row_of = {name: row for row, name in enumerate(names)}
        keys = [
            np.array([row_of[label] for label in scene.objects.labels], np.int64)[chosen] @ [len(names), 1]
            for scene, chosen in zip(scenes, pairs, strict=True)
        ]
        distinct = np.unique(np.concatenate(keys))
        subjects, objects = ([names[row] for row in rows] for rows in np.divmod(distinct, len(names) or 1))
        probabilities, rows = self.prior.scores(subjects, objects)
        salience = ((rows + 1) / (self._commonest + 1)).clip(max=1)
        places = (np.searchsorted(distinct, key) for key in keys)
        return [
            PairScores(chosen, probabilities[place], salience[place])
            for chosen, place in zip(pairs, places, strict=True)
        ]
