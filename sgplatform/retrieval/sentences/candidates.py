"""The rows of some views, gathered from the index, with how well each box fits each of a sentence's texts."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgplatform.retrieval.scene_index.index import NONE, SURE, SceneIndex, runs
from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats, Ints, Mask
from sgplatform.vector_cache import Vectors

_OUTSIDE_COST = 20
_LOG_BATCH = np.log(32_768)
"""SigLIP's logits assume one true pair a batch. Without that prior, they are log likelihood ratios."""


class Texts(NamedTuple):
    columns: dict[str, int]
    vectors: Vectors
    scale: float
    bias: float

    def evidence(self, cosines: Vectors) -> Vectors:
        """In nats: 0 says nothing, and a text that describes the picture well has 5 or more."""
        return self.scale * cosines + np.float32(self.bias + _LOG_BATCH)


class Facts(NamedTuple):
    """Relations or attributes. `ends` are places among the boxes."""

    names: Ints
    scores: Floats
    ends: tuple[Ints, ...]


class Candidates:
    """Each view's boxes follow one that stands for its whole picture, where a thing may be without a box."""

    def __init__(self, index: SceneIndex, views: Ints, texts: Texts | None) -> None:
        self.index, self.views, self.texts = index, views, texts
        self._rows, owners = index.rows("object", views)
        self._places = np.arange(len(owners)) + owners + 1
        self.view: Ints = np.repeat(np.arange(len(views)), np.bincount(owners, minlength=len(views)) + 1)
        self.row: Ints = self._spread(self._rows, NONE)
        self.is_whole: Mask = self.row == NONE
        self.wholes: Ints = np.flatnonzero(self.is_whole)
        self.label: Ints = self._column("label", NONE)
        self.score: Floats = self._column("score", 0)
        self.area: Floats = np.square(self._column("side", 1), dtype=np.float32)
        self._region: Ints = self._column("region", NONE)
        self.has_vector: Mask = self._region != NONE

    def _spread(self, values: np.ndarray, for_whole: float) -> np.ndarray:
        spread = np.full((len(self.view), *values.shape[1:]), for_whole, values.dtype)
        spread[self._places] = values
        return spread

    def _column(self, name: str, for_whole: float) -> np.ndarray:
        return self._spread(self.index[f"object.{name}"][self._rows], for_whole)

    @cached_property
    def boxes(self) -> Floats:
        """In fractions of the picture."""
        boxes = self._spread(self.index["object.box"][self._rows].reshape(-1, 4), 0)
        boxes /= np.tile(self.index["view.size"][self.views], 2)[self.view]
        boxes[self.is_whole, 2:] = 1
        return boxes

    def labelled(self, labels: Collection[str]) -> Mask:
        return self.index.mask_of("object", labels)[self.label]

    @cached_property
    def relations(self) -> Facts:
        return self._facts("relation", "subject", "object")

    @cached_property
    def attributes(self) -> Facts:
        return self._facts("attribute", "owner")

    def _facts(self, table: str, *ends: str) -> Facts:
        rows, _ = self.index.rows(table, self.views)
        names, scores, *objects = (self.index[f"{table}.{name}"][rows] for name in ("name", "score", *ends))
        return Facts(names, scores, tuple(self._places[np.searchsorted(self._rows, its)] for its in objects))

    @cached_property
    def _evidence(self) -> Vectors:
        assert self.texts
        vectors, own = self.texts.vectors, self.has_vector
        cosines = self.index.picture_cosines(self.views, vectors)[self.view]
        cosines[own] = self.index.region_cosines(self.views, self._region[own], cosines[own], vectors)
        return np.ascontiguousarray(self.texts.evidence(cosines).T)

    def evidence(self, text: str) -> Vectors:
        """For each box. One without a vector has its picture's, and all is 0 where there are no vectors."""
        if not (self.texts and text):
            return np.zeros(len(self.view), np.float32)
        return self._evidence[self.texts.columns[text]]

    def best_within(self, places: Ints, evidence: Vectors) -> Vectors:
        """For each of these boxes, the best evidence on it or on a box that lies in it, such as a shirt."""
        parts = np.flatnonzero(self.has_vector)
        bounds = np.searchsorted(self.view[parts], np.arange(len(self.views) + 1))
        views = self.view[places]
        rows, owners = runs(bounds[views], np.diff(bounds)[views] * self.has_vector[places])
        inner, outer = self.boxes[parts[rows]], self.boxes[places[owners]]
        outside = 1 - geometry.intersection(inner, outer) / geometry.area(inner).clip(min=1e-12)
        is_other = self.label[parts[rows]] != self.label[places[owners]]
        best = evidence[places]
        np.maximum.at(best, owners[is_other], (evidence[parts[rows]] - _OUTSIDE_COST * outside)[is_other])
        return best

    def repeats(self, places: Ints, owners: Ints) -> Mask:
        """Which of each owner's boxes are an earlier one under another label, as a `monitor` on a `tv`."""
        regions = np.where(self.has_vector[places], self._region[places], -1 - np.arange(len(places)))
        order = np.lexsort((regions, owners))
        before, after = order[:-1], order[1:]
        same = (regions[before] == regions[after]) & (owners[before] == owners[after])
        found = np.zeros(len(places), bool)
        found[after] = same & (self.label[places[before]] != self.label[places[after]])
        return found & (self.score[places] != SURE)
