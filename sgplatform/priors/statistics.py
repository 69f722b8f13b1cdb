"""Counts and box statistics per category pair: AVR's heterogeneous graph and AUG's dictionary M."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from sgplatform.chunks import in_chunks
from sgplatform.names import HUMAN
from sgplatform.scene import SceneGraph, geometry
from sgplatform.scene.geometry import Floats

CategoryPair = tuple[str, str]
_SCENES_PER_CHUNK = 2000


@dataclass(slots=True)
class Moments:
    """The distribution of one scaling factor."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    minimum: float = math.inf
    maximum: float = -math.inf

    @property
    def mean(self) -> float:
        return self.total / self.count if self.count else math.nan

    @property
    def variance(self) -> float:
        return max(self.squares / self.count - self.mean**2, 0.0) if self.count else math.nan

    def observe(self, value: float, times: int) -> None:
        self.count += times
        self.total += value * times
        self.squares += value * value * times
        self.minimum = min(self.minimum, value)
        self.maximum = max(self.maximum, value)

    def add(self, other: "Moments", sign: int) -> None:
        self.count += sign * other.count
        self.total += sign * other.total
        self.squares += sign * other.squares
        if sign > 0:
            self.minimum = min(self.minimum, other.minimum)
            self.maximum = max(self.maximum, other.maximum)

    def loses_extreme(self, part: "Moments", rest: "Moments") -> bool:
        """Whether removing `part` changes the minimum or maximum, which must then be recomputed."""
        return part.minimum <= self.minimum < rest.minimum or part.maximum >= self.maximum > rest.maximum


@dataclass(slots=True)
class PairStatistics:
    """Every relation row falls in exactly one of the four box arrangements. Equal boxes are `contains`."""

    predicates: Counter[str] = field(default_factory=Counter)
    contains: int = 0
    """Rows whose subject box holds the object box: M_C(S, O)."""
    inside: int = 0
    """Rows whose object box holds the subject box: M_C(O, S)."""
    zoom_out: Moments = field(default_factory=Moments)
    """Other overlapping boxes: M_d."""
    zoom_in: Moments = field(default_factory=Moments)
    """Disjoint boxes: M_u."""

    @property
    def count(self) -> int:
        return self.contains + self.inside + self.zoom_out.count + self.zoom_in.count

    def add(self, other: "PairStatistics", sign: int = 1) -> None:
        """Add, or with sign -1 subtract. Subtracting leaves the extremes; see `loses_extreme`."""
        self.predicates = (
            self.predicates + other.predicates if sign > 0 else self.predicates - other.predicates
        )
        self.contains += sign * other.contains
        self.inside += sign * other.inside
        self.zoom_out.add(other.zoom_out, sign)
        self.zoom_in.add(other.zoom_in, sign)

    def loses_extreme(self, part: "PairStatistics", rest: "PairStatistics") -> bool:
        """Whether `part` holds a minimum or maximum that `rest`, a subset of the other rows, lacks."""
        factors = ((each.zoom_out, each.zoom_in) for each in (self, part, rest))
        return any(map(Moments.loses_extreme, *factors))


Statistics = dict[CategoryPair, PairStatistics]


def tally(
    triples: Iterable[tuple[str, str, str]], counts: Iterable[int], boxes: Floats, statistics: Statistics
) -> Statistics:
    """Add relation rows to `statistics`. `boxes` is (E, 2, 4): each row's subject box and object box."""
    subjects, objects = boxes[:, 0], boxes[:, 1]
    for (subject, predicate, target), count, contains, inside, factor in zip(
        triples,
        counts,
        geometry.contains(subjects, objects).tolist(),
        geometry.contains(objects, subjects).tolist(),
        geometry.zoom_factor(subjects, objects).tolist(),
        strict=True,
    ):
        pair = statistics.get((subject, target))
        if pair is None:
            pair = statistics[subject, target] = PairStatistics()
        pair.predicates[predicate] += count
        if contains:
            pair.contains += count
        elif inside:
            pair.inside += count
        else:
            (pair.zoom_out if factor < 1 else pair.zoom_in).observe(factor, count)
    return statistics


def statistics_of(scenes: Iterable[SceneGraph]) -> Statistics:
    """Statistics of the human relations in these scenes, whatever their split."""
    statistics: Statistics = {}
    for some in in_chunks(scenes, _SCENES_PER_CHUNK):
        triples, counts, boxes = [], [], []
        for scene in some:
            relations = scene.relations
            human = [row for row, source in enumerate(relations.sources) if source == HUMAN]
            every_triple = scene.triples()
            triples += [every_triple[row] for row in human]
            counts += relations.counts[human].tolist()
            boxes.append(scene.objects.boxes[relations.pairs[human]])
        tally(triples, counts, np.concatenate(boxes), statistics)
    return statistics
