"""Builds a scene row by row, as annotation files give it."""

import math
from collections.abc import Sequence
from typing import Any

from sgplatform.names import HUMAN, normalise
from sgplatform.scene.columns import Attributes, Objects, Relations
from sgplatform.scene.graph import ImageInfo, SceneGraph


class SceneBuilder:
    """A relation added twice becomes one row with count 2; an attribute added twice stays one row."""

    def __init__(self, source: str = HUMAN) -> None:
        self._source = source
        self._objects: list[tuple[Sequence[float], str, float, str, bool]] = []
        self._relations: dict[tuple[int, str, int, str], list[Any]] = {}
        self._attributes: dict[tuple[int, str, str], tuple[int, str, float, str]] = {}

    def add_object(
        self,
        label: str,
        box: Sequence[float],
        score: float = 1.0,
        source: str | None = None,
        crowd: bool = False,
    ) -> int:
        """Return the new object's row."""
        self._objects.append((box, label, score, source or self._source, crowd))
        return len(self._objects) - 1

    def add_relation(
        self,
        subject: int,
        predicate: str,
        object: int,
        score: float = 1.0,
        source: str | None = None,
        salience: float | None = None,
        count: int = 1,
    ) -> None:
        source = source or self._source
        row = [(subject, object), predicate, score, source, math.nan if salience is None else salience, 0]
        self._relations.setdefault((subject, normalise(predicate), object, source), row)[-1] += count

    def add_attribute(self, owner: int, name: str, score: float = 1.0, source: str | None = None) -> None:
        source = source or self._source
        self._attributes.setdefault((owner, normalise(name), source), (owner, name, score, source))

    def build(self, image: ImageInfo, **fields: Any) -> SceneGraph:
        """`fields` are the remaining ones of `SceneGraph`, such as `dataset` and `split`."""
        return SceneGraph(
            image,
            Objects(*zip(*self._objects, strict=True)),
            Relations(*zip(*self._relations.values(), strict=True)),
            Attributes(*zip(*self._attributes.values(), strict=True)),
            **fields,
        )
