"""A scene's corrections. They refer to boxes, not to rows, so they survive new predictions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from sgplatform.errors import InputError
from sgplatform.names import normalise
from sgplatform.scene.columns import Objects
from sgplatform.scene.geometry import Floats
from sgplatform.text.synonyms import canonical

Box = tuple[float, ...]
Kind = Literal["object", "relation", "attribute"]
Claim = tuple[str, tuple[int, ...]]
"""A predicate and its two pins, or an attribute and its one."""
_VERDICTS = {"accepted": True, "rejected": False, "open": None}


class Thing(NamedTuple):
    label: str
    box: Box


class Pin(NamedTuple):
    """An object that new predictions and annotations are matched to."""

    thing: Thing
    origins: tuple[Thing, ...] = ()
    """The annotations and predictions that it stood for, as they were. A box that a person drew has none."""
    verdict: bool | None = None
    """None for the end of a rejected relation, or a neighbour that must not be taken for another pin."""

    @property
    def shapes(self) -> tuple[Thing, ...]:
        return self.thing, *self.origins


class Rejection(NamedTuple):
    """An object; with `name`, its attribute; with a second object too, a relation from it."""

    kind: Kind
    label: str
    box: Box
    name: str | None = None
    object_label: str | None = None
    object_box: Box | None = None


@dataclass(frozen=True)
class Corrections:
    """Empty ones say that somebody looked and changed nothing."""

    pins: tuple[Pin, ...] = ()
    claims: Mapping[Claim, bool] = field(default_factory=dict)
    """True for accepted, false for rejected. The pins of an accepted claim are accepted too."""
    reviewed: bool = True
    """False once new predictions show something that nobody has looked at."""

    def judged(self, ends: int, verdict: bool) -> list[Claim]:
        """The attributes (one end) or relations (two) with this verdict."""
        return [claim for claim, its in self.claims.items() if its is verdict and len(claim[1]) == ends]

    def rejections(self) -> Iterator[tuple[int | Claim, Rejection]]:
        """Each with its pin or claim."""
        for row, pin in enumerate(self.pins):
            if pin.verdict is False:
                yield row, Rejection("object", *pin.thing)
        for name, (owner,) in self.judged(1, False):
            yield (name, (owner,)), Rejection("attribute", *self.pins[owner].thing, name)
        for name, ends in self.judged(2, False):
            subject, target = (self.pins[end].thing for end in ends)
            yield (name, ends), Rejection("relation", *subject, name, *target)

    def rejected_objects(self) -> Objects:
        """Rejected boxes, and renamed ones under their old label."""
        things = [pin.thing for pin in self.pins if pin.verdict is False]
        for pin in self.pins:
            things += [one for one in pin.origins if canonical(one.label) != canonical(pin.thing.label)][:1]
        return objects_of(things)

    def with_boxes(self, moved: Callable[[Floats], Floats]) -> Self:
        def place(thing: Thing) -> Thing:
            return Thing(thing.label, tuple(moved(np.array([thing.box]))[0].tolist()))

        pins = (Pin(place(pin.thing), tuple(map(place, pin.origins)), pin.verdict) for pin in self.pins)
        return replace(self, pins=tuple(pins))

    def over(self, older: "Corrections") -> "Corrections":
        """Both sets. Where they speak of the same object or claim, these hold."""
        row_of = {thing: row for row, pin in enumerate(self.pins) for thing in pin.shapes}
        row_of |= {pin.thing: row for row, pin in enumerate(self.pins)}
        same = {pin: row for row, pin in enumerate(self.pins)}
        pins, rows = list(self.pins), []
        for pin in older.pins:
            known = (row_of[thing] for thing in pin.shapes if thing in row_of)
            rows.append(row := same.get(pin, next(known, len(pins))))
            if row == len(pins) or (pins[row].verdict is None and pin.verdict is not None):
                pins[row : row + 1] = [pin]
        claims = dict(self.claims)
        for (name, ends), verdict in older.claims.items():
            claims.setdefault((name, tuple(rows[end] for end in ends)), verdict)
        return replace(consistent(pins, claims), reviewed=self.reviewed)

    def to_record(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        words = {verdict: word for word, verdict in _VERDICTS.items()}
        return {
            "pins": [
                pin.thing._asdict()
                | {"verdict": words[pin.verdict], "origins": [one._asdict() for one in pin.origins]}
                for pin in self.pins
            ],
            "claims": [
                {"name": name, "pins": ends, "verdict": words[verdict]}
                for (name, ends), verdict in self.claims.items()
            ],
            **({} if self.reviewed else {"reviewed": False}),
        }

    @staticmethod
    def of_record(
        record: Mapping[str, Any], renamed: Callable[[str, str], str] = lambda _, name: normalise(name)
    ) -> "Corrections":
        """`renamed` is given `labels`, `predicates` or `attributes` and a name. An empty answer drops it."""

        def thing(row: Mapping[str, Any]) -> Thing:
            (box,) = Objects([row["box"]], [row["label"]]).boxes.tolist()
            return Thing(renamed("labels", row["label"]) or normalise(row["label"]), tuple(box))

        def verdict(row: Mapping[str, Any]) -> bool | None:
            if row["verdict"] not in _VERDICTS:
                raise InputError(f"the verdict {row['verdict']!r} is not one of {', '.join(_VERDICTS)}")
            return _VERDICTS[row["verdict"]]

        pins = [
            Pin(
                thing(row),
                tuple(map(thing, row.get("origins", ()))),
                verdict(row) if renamed("labels", row["label"]) else None,
            )
            for row in record.get("pins", ())
        ]
        claims = {}
        for row in record.get("claims", ()):
            ends, its = tuple(row["pins"]), verdict(row)
            if len(ends) not in (1, 2) or not all(type(end) is int and 0 <= end < len(pins) for end in ends):
                raise InputError(
                    f"the correction {row['name']!r} needs one or two of the pins, not {list(ends)}"
                )
            name = renamed("attributes" if len(ends) == 1 else "predicates", row["name"])
            if name and its is not None:
                claims[name, ends] = its
        return replace(consistent(pins, claims), reviewed=record.get("reviewed") is not False)


def consistent(pins: list[Pin], claims: Mapping[Claim, bool]) -> Corrections:
    """Without the accepted claims whose pins are no longer accepted."""
    kept = {
        claim: its for claim, its in claims.items() if not its or all(pins[end].verdict for end in claim[1])
    }
    return Corrections(tuple(pins), kept)


def things_of(objects: Objects) -> list[Thing]:
    return list(map(Thing, objects.labels, map(tuple, objects.boxes.tolist())))


def objects_of(things: list[Thing]) -> Objects:
    return Objects([thing.box for thing in things], [thing.label for thing in things])
