"""Recall metrics of the VRD and Motifs protocols. Independent of the store and of any model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sgplatform.errors import InputError
from sgplatform.evaluation.matching import first_hits
from sgplatform.evaluation.ranking import Prediction, Ranking
from sgplatform.evaluation.tasks import TASKS, VRD_TASKS
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Floats, Ints, Mask


@dataclass(frozen=True)
class Protocol:
    task: str
    at: tuple[int, ...] = ()
    """Each K of R@K: how many triples of an image count. By default, those of the protocol's papers."""
    k: int = 1
    """How many predicates a pair may be given. 1 is the graph constraint."""

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise InputError(f"no task {self.task!r}; choose from {', '.join(TASKS)}")
        object.__setattr__(
            self, "at", tuple(sorted(set(self.at or ((50, 100) if self.pooled else (20, 50, 100)))))
        )
        if min(*self.at, self.k) < 1:
            raise InputError("k and each K of R@K must be 1 or more")
        if self.k > 1 and not self.pooled:
            raise InputError(f"{self.task} has no k: R allows a pair one predicate, and ngR any number")

    @property
    def pooled(self) -> bool:
        """Lu et al. pool all rows and match one to one; Motifs averages over images."""
        return self.task in VRD_TASKS


@dataclass(frozen=True)
class Recall:
    figures: dict[str, float]
    """In percent, such as `R@50`, `mR@50`, `zR@50`, and `ngR@50` without the graph constraint."""
    hits: dict[str, int]
    """The number of ground-truth rows matched, keyed by the names of the R and zR metrics."""
    per_predicate: list[dict[str, Any]]
    images: int
    """Images with at least one ground-truth relation."""
    rows: int
    zero_shot_rows: int


class RecallAccumulator:
    """Accumulates, batch by batch, the rank at which each ground-truth row is first matched.

    `statistics` are the training set's: a triple that they lack is zero-shot, and their predicates count
    in mR. Without them there is no zR, and mR is over the predicates of the truth.
    """

    def __init__(self, protocol: Protocol, statistics: Statistics | None = None) -> None:
        self._protocol = protocol
        self._seen = {(s, p, o) for (s, o), pair in (statistics or {}).items() for p in pair.predicates}
        self._per_pair = {"": protocol.k} if protocol.pooled else {"": protocol.k, "ng": None}
        self._ranks: dict[str, list[Ints]] = {prefix: [] for prefix in self._per_pair}
        self._predicates: list[str] = []
        self._unseen: list[bool] = []
        self._lengths: list[int] = []

    def add(self, truths: Sequence[SceneGraph], predictions: Iterable[Prediction]) -> None:
        """In the `predicate` task, each prediction must be on its truth's own objects."""
        protocol = self._protocol
        scored = [both for both in zip(truths, predictions, strict=True) if len(both[0].relations)]
        if not scored:
            return
        edges = [Ranking(t.objects, t.relations.pairs, t.relations.predicates) for t, _ in scored]
        counts = [truth.relations.counts for truth, _ in scored]
        rows = [_repeated(each, times) for each, times in zip(edges, counts, strict=True)]
        for prefix, per_pair in self._per_pair.items():
            rankings = [prediction.ranked(per_pair, max(protocol.at)) for _, prediction in scored]
            if protocol.task == "predicate" and per_pair == 1:
                rankings = list(map(_once_per_row, rankings, rows))
            if protocol.task == "predicate" and per_pair != 1:
                # A triple is listed once here, so its hit has to count for each time it was annotated.
                ranks = np.repeat(first_hits(edges, rankings, one_to_one=True), np.concatenate(counts))
            else:
                ranks = first_hits(
                    rows, rankings, one_to_one=protocol.pooled, phrase=protocol.task == "phrase"
                )
            self._ranks[prefix].append(ranks)
        for objects, pairs, predicates in rows:
            self._lengths.append(len(pairs))
            self._predicates += predicates
            if self._seen:
                labels, named = objects.labels, zip(pairs.tolist(), predicates, strict=True)
                self._unseen += [(labels[s], p, labels[o]) not in self._seen for (s, o), p in named]

    def result(self) -> Recall:
        if not self._lengths:
            raise InputError("none of the scenes has a human relation to find")
        vocabulary = sorted({*self._predicates, *(predicate for _, predicate, _ in self._seen)})
        code = {name: index for index, name in enumerate(vocabulary)}
        predicates = np.array([code[name] for name in self._predicates])
        images = np.repeat(np.arange(len(self._lengths)), self._lengths)
        unseen = np.array(self._unseen or [False] * len(images))
        everything = np.zeros_like(images)
        weights = self._weights(images, everything)
        by_predicate = self._weights(images, predicates)
        zero_shot = self._weights(images[unseen], everything[unseen])

        figures, hits = {}, {}
        sizes = np.bincount(predicates, minlength=len(vocabulary)).tolist()
        table: list[dict[str, Any]] = [
            {"predicate": name, "rows": size} for name, size in zip(vocabulary, sizes, strict=True)
        ]
        for prefix, ranks in self._ranks.items():
            for limit in self._protocol.at:
                found: Mask = np.concatenate(ranks) < limit
                each = 100 * np.bincount(predicates, found * by_predicate, len(vocabulary))
                name = f"R@{limit}"
                figures[prefix + name] = 100 * float(weights[found].sum())
                figures[f"{prefix}m{name}"] = float(each.mean())
                hits[prefix + name] = int(found.sum())
                if unseen.any():
                    figures[f"{prefix}z{name}"] = 100 * float(zero_shot[found[unseen]].sum())
                    hits[f"{prefix}z{name}"] = int(found[unseen].sum())
                for row, recall in zip(table, each.tolist(), strict=True):
                    row[prefix + name] = recall
        table.sort(key=lambda row: -row["rows"])
        figures = {name: round(figures[name], 10) for name in sorted(figures, key=_kind_of_figure)}
        return Recall(figures, hits, table, len(self._lengths), len(images), int(unseen.sum()))

    def _weights(self, images: Ints, groups: Ints) -> Floats:
        """Each row's weight in its group's recall: uniform over rows if pooled, else over images."""
        if self._protocol.pooled:
            return 1 / np.bincount(groups)[groups]
        cells, cell, sizes = np.unique(
            groups * len(self._lengths) + images, return_inverse=True, return_counts=True
        )
        return 1 / (sizes[cell] * np.bincount(cells // len(self._lengths))[groups])


def _kind_of_figure(name: str) -> int:
    return ["R", "mR", "zR", "ngR", "ngmR", "ngzR"].index(name.partition("@")[0])


def _repeated(ranking: Ranking, times: Ints) -> Ranking:
    return (
        ranking if max(times.tolist(), default=1) == 1 else ranking.take(np.arange(len(times)).repeat(times))
    )


def _once_per_row(ranking: Ranking, truth: Ranking) -> Ranking:
    """Lu et al. predict once per ground-truth row, so a pair with three rows repeats its prediction."""
    asked, answered = (
        (ranking.pairs[:, None] == side.pairs[None]).all(axis=2).sum(axis=1) for side in (truth, ranking)
    )
    return _repeated(ranking, np.where(answered == 1, asked, 1))
