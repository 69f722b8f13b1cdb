"""Builds a scene from one annotation record, with the same handling of bad rows in every format."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sgplatform.credentials import without_credentials
from sgplatform.errors import InputError
from sgplatform.formats.report import Action
from sgplatform.formats.scores import looks_predicted
from sgplatform.names import HUMAN, normalise
from sgplatform.scene import SceneBuilder
from sgplatform.scene.corrections import Corrections

if TYPE_CHECKING:
    from sgplatform.formats.read_context import ReadContext

_NOTHING: Mapping[str, Any] = {}
_OUTSIDE_TOLERANCE = 1.05


class RecordBuilder:
    """Objects go by the file's own keys. A `row` may give `score`, `source`, `salience` and `count`.

    `fields` say what the file knows of the image: any of `width`, `height`, `split`, `source`, and the other
    fields of `ImageInfo` and `SceneGraph`.
    """

    def __init__(self, reading: "ReadContext", place: str, name: str, fields: Mapping[str, Any]) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{name!r} is not the name of an image")
        self.name, self.place, self.fields = without_credentials(name), place, fields
        self._named_source = source_name(fields.get("source")) or reading.given_source
        self.source: str = self._named_source or reading.source
        self.lists_labels = True
        """False for a record that says nothing about labels, not even that there are none."""
        self.uncorrected: RecordBuilder | None = None
        self.builder = SceneBuilder(self.source)
        self.extent = [1.0, 1.0]
        """How far right and down the boxes reach."""
        self._reading = reading
        self._rows: dict[Hashable, int | None] = {}
        """None for an object that was left out."""

    def __contains__(self, key: Hashable) -> bool:
        return key in self._rows

    def note(self, action: Action, cause: str, detail: str = "") -> None:
        self._reading.note(action, cause, self.place, detail)

    def add_object(
        self, key: Hashable, label: str | None, box: Sequence[float], row: Mapping[str, Any] = _NOTHING
    ) -> None:
        if key in self._rows:
            self.note("left out", "object whose id is already in use", f"object {key}")
            return
        self._rows[key] = None
        x1, y1, x2, y2 = map(float, box)
        if not (x1 <= x2 and y1 <= y2 and math.isfinite(x2 - x1 + y2 - y1)):
            self.note(
                "left out", "inverted or non-finite box", f"object {key}, {label} at {[x1, y1, x2, y2]}"
            )
            return
        if not (name := self._renamed("labels", label, key)):
            return
        if x1 == x2 or y1 == y2:
            self.note("repaired", "box without area, widened to one pixel", f"object {key}")
            x2, y2 = x2 + (x1 == x2), y2 + (y1 == y2)
        self.extent = [max(self.extent[0], x2), max(self.extent[1], y2)]
        self._rows[key] = self.builder.add_object(
            name, (x1, y1, x2, y2), *self._score_and_source(row), row.get("iscrowd") in (1, "1")
        )

    def add_alias(self, alias: Hashable, key: Hashable) -> None:
        self._rows.setdefault(alias, self._rows[key])

    def add_relation(
        self, subject: Hashable, predicate: str | None, target: Hashable, row: Mapping[str, Any] = _NOTHING
    ) -> None:
        first, second = self._rows.get(subject), self._rows.get(target)
        if first is None or second is None:
            self._lose("relation", subject if first is None else target, f"{subject} {predicate} {target}")
        elif name := self._renamed("predicates", predicate, subject):
            salience, count = row.get("salience"), whole_number(row["count"]) if "count" in row else 1
            self.builder.add_relation(first, name, second, *self._score_and_source(row), salience, count)

    def add_attribute(self, key: Hashable, attribute: str | None, row: Mapping[str, Any] = _NOTHING) -> None:
        if (owner := self._rows.get(key)) is None:
            self._lose("attribute", key, str(attribute))
        elif name := self._renamed("attributes", attribute, key):
            self.builder.add_attribute(owner, name, *self._score_and_source(row))

    def add_attributes_of(self, key: Hashable, row: Mapping[str, Any]) -> None:
        """The `attributes` of an object's record, with the scores and sources that our exports add."""
        names = row.get("attributes") or ()
        scores, sources = row.get("attribute_scores"), row.get("attribute_sources")
        for index, name in enumerate([names] if isinstance(names, str) else names):
            if isinstance(name, dict):
                self.add_attribute(key, name["name"], name)
            elif scores and sources:
                self.add_attribute(key, name, {"score": scores[index], "source": sources[index]})
            else:
                self.add_attribute(key, name, {"source": row.get("source")})

    def corrections(self) -> Corrections | None:
        if (record := self.fields.get("corrections")) is None:
            return None
        return Corrections.of_record(record, lambda kind, name: self._renamed(kind, name, "pin"))

    def check_extent(self, width: int, height: int) -> None:
        if self.extent[0] > width * _OUTSIDE_TOLERANCE or self.extent[1] > height * _OUTSIDE_TOLERANCE:
            detail = f"{self.extent[0]:g}×{self.extent[1]:g} on {width}×{height}"
            self.note("noted", "boxes reach well outside the image, kept as they are", detail)

    def _score_and_source(self, row: Mapping[str, Any]) -> tuple[float, str | None]:
        score, source = row.get("score"), source_name(row.get("source"))
        if score is None:
            return 1.0, source
        if self.source == HUMAN and not self._named_source and looks_predicted(row):
            self.note("noted", "scored row among human labels, stored as a prediction", f"score {score}")
            source = self._reading.file_source
        return float(score), source

    def _lose(self, kind: str, key: Hashable, detail: str) -> None:
        if key not in self._rows:
            self.note("left out", f"{kind} with a dangling object id", f"{detail}: no object {key}")
        else:  # the object's own finding says whether that was a fault
            self.note("noted", f"{kind} dropped along with its object", detail)

    def _renamed(self, kind: str, name: str | None, key: Hashable) -> str:
        """Empty if the row is not to be kept."""
        if name is not None and not isinstance(name, str):
            raise InputError(f"{name!r} at object {key} is not text")
        if not name or name.isspace():
            self.note("left out", f"{kind[:-1]} that is empty or not in the vocabulary", f"at object {key}")
            return ""
        name = normalise(name)
        if (new := self._reading.label_map.renames[kind].get(name)) is None:
            return name
        self._reading.renamed.add(name)
        if not new:
            self.note("noted", f"{kind[:-1]} dropped by the label map", name)
        return new


@lru_cache(maxsize=256)
def source_name(source: Any) -> str | None:
    """Model versions keep their spelling, but `Human` must not pass for one."""
    if source is None:
        return None
    return HUMAN if source.strip().lower() == HUMAN else source.strip() or None


def id_text(value: Any) -> str:
    """7, "7" and the 7.0 that pandas makes of it are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def whole_number(value: Any) -> int:
    if not float(value).is_integer():
        raise InputError(f"{value!r} is not a whole number")
    return int(float(value))


def corners(x: Any, y: Any, width: Any, height: Any) -> tuple[float, float, float, float]:
    return float(x), float(y), float(x) + float(width), float(y) + float(height)
