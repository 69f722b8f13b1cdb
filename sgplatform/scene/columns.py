"""The three tables of a scene, as validated columns. Names are normalised on the way in."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from sgplatform.errors import InputError
from sgplatform.names import HUMAN, normalise
from sgplatform.scene.geometry import Floats, Ints, Mask

Sources = str | Iterable[str]
"""One source for all rows, or one a row."""


class _Table:
    """Rows held as equally long columns. Treat one as immutable."""

    COLUMNS: ClassVar[tuple[str, ...]]
    scores: Floats
    sources: tuple[str, ...]

    def _finish(self, length: int, scores: ArrayLike | None, sources: Sources) -> None:
        self.scores = np.ones(length) if scores is None else np.asarray(scores, dtype=np.float64)
        self.sources = (sources,) * length if isinstance(sources, str) else tuple(sources)
        kind = type(self).__name__.lower()
        if any(len(getattr(self, column)) != length for column in self.COLUMNS):
            lengths = ", ".join(f"{len(getattr(self, column))} {column}" for column in self.COLUMNS)
            raise InputError(f"the columns of the {kind} differ in length: {lengths}")
        if scores is not None and length and not (self.scores.min() >= 0 and self.scores.max() <= 1):
            raise InputError(f"scores of {kind} must lie between 0 and 1")

    @classmethod
    def _of_valid(cls, columns: Iterable[Any]) -> Self:
        table = cls.__new__(cls)
        vars(table).update(zip(cls.COLUMNS, columns, strict=True))
        return table

    def _columns(self) -> list[Any]:
        return [getattr(self, column) for column in self.COLUMNS]

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """Plain values, in the order of `COLUMNS`."""
        columns = (column if isinstance(column, tuple) else column.tolist() for column in self._columns())
        return zip(*columns, strict=True)

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: Mask | Ints | Sequence[int] | slice) -> Self:
        """The rows chosen by a mask, by indices or by a slice."""
        chosen = np.arange(len(self))[rows]
        indices = chosen.tolist()
        return self._of_valid(
            tuple(column[i] for i in indices) if isinstance(column, tuple) else column[chosen]
            for column in self._columns()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and all(
            mine == theirs if isinstance(mine, tuple) else np.array_equal(mine, theirs, equal_nan=True)
            for mine, theirs in zip(self._columns(), other._columns(), strict=True)
        )

    def as_lists(self) -> dict[str, list[Any]]:
        """The arguments that make this table, as plain values."""
        return {name: np.asarray(getattr(self, name), object).tolist() for name in self.COLUMNS}

    def __repr__(self) -> str:
        columns = (f"{name}={values}" for name, values in self.as_lists().items())
        return f"{type(self).__name__}({', '.join(columns)})"

    def replace(self, **columns: Any) -> Self:
        """A copy with some columns exchanged."""
        return type(self)(**{**vars(self), **columns})

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        return cls._of_valid(
            tuple(chain(*parts)) if isinstance(parts[0], tuple) else np.concatenate(parts)
            for parts in zip(*(table._columns() for table in tables), strict=True)
        )

    @property
    def is_human(self) -> Mask:
        return np.array([source == HUMAN for source in self.sources], dtype=bool)


class Objects(_Table):
    """Boxes are (N, 4): x1, y1, x2, y2 in pixels of the upright picture, with x2 - x1 the width.

    `crowd` is COCO's `iscrowd`: the box holds many objects of its label, which are not boxed one by one.
    """

    COLUMNS = ("boxes", "labels", "scores", "sources", "crowd")

    def __init__(
        self,
        boxes: ArrayLike = (),
        labels: Iterable[str] = (),
        scores: ArrayLike | None = None,
        sources: Sources = HUMAN,
        crowd: ArrayLike | None = None,
    ) -> None:
        self.boxes: Floats = np.asarray(boxes, dtype=np.float64).reshape(-1, 4)
        self.labels = tuple(map(normalise, labels))
        self.crowd: Mask = np.zeros(len(self.labels), bool) if crowd is None else np.asarray(crowd, bool)
        self._finish(len(self.labels), scores, sources)
        usable = np.isfinite(self.boxes).all(axis=1) & (self.boxes[:, 2:] > self.boxes[:, :2]).all(axis=1)
        if not usable.all():
            raise InputError(f"box {self.boxes[~usable][0].tolist()} is empty, inverted or not finite")

    def as_lists(self) -> dict[str, list[Any]]:
        """Hashes of this are stored, so a column that says nothing stays out of it."""
        columns = super().as_lists()
        return columns if self.crowd.any() else {name: columns[name] for name in self.COLUMNS[:-1]}


class Relations(_Table):
    """`pairs` is (E, 2): the rows of subject and object. `salience` is NaN where no model gave one.

    `counts` says how often a row was annotated.
    """

    COLUMNS = ("pairs", "predicates", "scores", "sources", "salience", "counts")

    def __init__(
        self,
        pairs: ArrayLike = (),
        predicates: Iterable[str] = (),
        scores: ArrayLike | None = None,
        sources: Sources = HUMAN,
        salience: ArrayLike | None = None,
        counts: ArrayLike | None = None,
    ) -> None:
        self.pairs: Ints = np.asarray(pairs, dtype=np.int64).reshape(-1, 2)
        self.predicates = tuple(map(normalise, predicates))
        length = len(self.predicates)
        self.salience: Floats = np.full(length, np.nan) if salience is None else np.asarray(salience, float)
        self.counts: Ints = np.ones(length, np.int64) if counts is None else np.asarray(counts, np.int64)
        self._finish(length, scores, sources)
        if length and self.counts.min() < 1:
            raise InputError("a relation's count must be 1 or more")

    @property
    def subjects(self) -> Ints:
        return self.pairs[:, 0]

    @property
    def objects(self) -> Ints:
        return self.pairs[:, 1]


class Attributes(_Table):
    """`owners` holds the row of the object that has each attribute."""

    COLUMNS = ("owners", "names", "scores", "sources")

    def __init__(
        self,
        owners: ArrayLike = (),
        names: Iterable[str] = (),
        scores: ArrayLike | None = None,
        sources: Sources = HUMAN,
    ) -> None:
        self.owners: Ints = np.asarray(owners, dtype=np.int64)
        self.names = tuple(map(normalise, names))
        self._finish(len(self.names), scores, sources)
