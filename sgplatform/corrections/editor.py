"""Turns edits of a scene's rows into corrections that refer to boxes."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from numbers import Integral
from typing import TypeVar

import numpy as np

from sgplatform.corrections import edits
from sgplatform.errors import InputError
from sgplatform.names import normalise
from sgplatform.scene import Objects, SceneGraph, layers
from sgplatform.scene.corrections import (
    Box,
    Claim,
    Corrections,
    Pin,
    Thing,
    consistent,
    objects_of,
    things_of,
)
from sgplatform.scene.pin_matching import NEIGHBOUR_IOU, match_pins, padded_iou

T = TypeVar("T")
LONGEST_NAME = 200


class Editor:
    """Pins every object of a stored scene as it is now. `corrections` drops the pins that are not needed."""

    def __init__(self, scene: SceneGraph) -> None:
        self._view = layers.merged(scene)
        old, seen = scene.corrections or Corrections(), things_of(self._view.objects)
        self._pins = [Pin(thing) for thing in dict.fromkeys(seen)]
        pin_of = {pin.thing: index for index, pin in enumerate(self._pins)}
        self._pin_of_row = [pin_of[thing] for thing in seen]
        successors = self._carry_over(scene, old.pins)
        self._claims: dict[Claim, bool] = {}
        for (name, ends), verdict in old.claims.items():
            for new_ends in product(*(successors[end][:1] if verdict else successors[end] for end in ends)):
                self._claims[name, new_ends] = verdict or self._claims.get((name, new_ends), False)
        self._rejections: list[int | Claim] = [
            successors[key][0]
            if isinstance(key, int)
            else (key[0], tuple(successors[end][0] for end in key[1]))
            for key, _ in old.rejections()
        ]

    def _carry_over(self, scene: SceneGraph, old: Sequence[Pin]) -> list[list[int]]:
        """For each old pin, the new ones of the objects that match it. The best fit takes its place."""
        both = [layers.human_layer(scene), layers.predicted_layer(scene)]
        rows = np.unique(np.concatenate(layers.match_things(both)), return_inverse=True)[1].tolist()
        sides = [layer.objects for layer in both]
        nearest, fits = (
            np.concatenate(column).tolist()
            for column in zip(*(match_pins(side, old) for side in sides), strict=True)
        )
        things = things_of(Objects.concatenate(sides))
        successors: dict[int, list[int]] = defaultdict(list)
        for member in sorted(range(len(things)), key=lambda member: -fits[member]):
            successors[nearest[member]].append(self._pin_of_row[rows[member]])
        for index, pin in enumerate(old):
            if pin.verdict is False or not successors[index]:
                successors[index] = [len(self._pins)]
                self._pins.append(pin)
            elif pin.verdict:
                self._pins[successors[index][0]] = pin
        for row, thing in zip(rows, things, strict=True):
            pin = self._pins[self._pin_of_row[row]]
            if thing not in (pin.shapes if pin.verdict else pin.origins):
                self._pins[self._pin_of_row[row]] = pin._replace(origins=(*pin.origins, thing))
        return [list(dict.fromkeys(successors[index])) for index in range(len(old))]

    def apply(self, edit: edits.Edit) -> None:
        match edit:
            case edits.Accept("object", row):
                self._accept(self._pin(row))
            case edits.Accept(kind, row):
                self._assert(self._claim(kind, row))
            case edits.Reject("object", row):
                self._set(self._pin(row), False)
            case edits.Reject(kind, row):
                self._claims[self._claim(kind, row)] = False
            case edits.Rename("object", row, name):
                self._change(self._pin(row), label=_name(name))
            case edits.Rename(kind, row, name):
                self._claims[claim := self._claim(kind, row)] = False
                self._assert((_name(name), claim[1]))
            case edits.Move(row, box):
                self._change(self._pin(row), box=self._box(box))
            case edits.AddObject(label, box):
                self._add(Thing(_name(label), self._box(box)))
            case edits.AddRelation(subject, predicate, target):
                if self._pin(subject) == self._pin(target):
                    raise InputError("a relation needs two different objects")
                self._assert((_name(predicate), (self._pin(subject), self._pin(target))))
            case edits.AddAttribute(owner, name):
                self._assert((_name(name), (self._pin(owner),)))
            case edits.Withdraw("rejection", row):
                self._withdraw(_at(self._rejections, row, "rejection"))
            case edits.Withdraw(kind, row):
                self._withdraw(self._pin(row) if kind == "object" else self._claim(kind, row))
            case edits.MarkReviewed():
                pass
            case _:
                raise InputError(f"{edit!r} is not an edit")

    def corrections(self) -> Corrections:
        """The pins that were judged or carry a claim, and their neighbours."""
        accepted = {pin.thing for pin in self._pins if pin.verdict}
        pins = {
            index: left
            for index, pin in enumerate(self._pins)
            if (left := _without_accepted_boxes(pin, accepted))
        }
        claims = consistent(self._pins, self._claims).claims
        claims = {claim: its for claim, its in claims.items() if all(end in pins for end in claim[1])}
        needed = {end for _, ends in claims for end in ends}
        needed |= {index for index, pin in pins.items() if pin.verdict is not None}
        boxes = objects_of([thing for index in needed for thing in pins[index].shapes]).boxes
        kept = [
            index
            for index, pin in pins.items()
            if any((padded_iou(np.array(one.box), boxes) >= NEIGHBOUR_IOU).any() for one in pin.shapes)
        ]
        kept.sort(key=lambda index: not pins[index].verdict)
        new = {index: row for row, index in enumerate(kept)}
        return Corrections(
            tuple(pins[index] for index in kept),
            {(name, tuple(new[end] for end in ends)): its for (name, ends), its in claims.items()},
        )

    def _pin(self, row: int) -> int:
        return _at(self._pin_of_row, row, "object")

    def _claim(self, kind: str, row: int) -> Claim:
        relations, attributes = self._view.relations, self._view.attributes
        if kind == "relation":
            return _at(relations.predicates, row, kind), tuple(map(self._pin, relations.pairs[row]))
        if kind == "attribute":
            return _at(attributes.names, row, kind), (self._pin(attributes.owners[row]),)
        raise InputError(f"the kind {kind!r} is not object, relation or attribute")

    def _box(self, box: Sequence[float]) -> Box:
        image = self._view.image
        if len(box) != 4:
            raise InputError(f"the box {list(box)} is not x1, y1, x2, y2")
        (corners,) = Objects([box], ["box"]).boxes
        x1, y1, x2, y2 = corners.clip(0, None if image.pixel_boxes else image.extent).tolist()
        if x1 == x2 or y1 == y2:
            raise InputError(f"the box {list(box)} lies outside the {image.width}×{image.height} picture")
        return x1, y1, x2, y2

    def _set(self, index: int, verdict: bool) -> None:
        self._pins[index] = self._pins[index]._replace(verdict=verdict)

    def _accept(self, index: int) -> None:
        if self._pins[index].verdict is False:
            raise InputError(f"that {self._pins[index].thing.label} was rejected by an earlier edit")
        self._set(index, True)

    def _assert(self, claim: Claim) -> None:
        for end in claim[1]:
            self._accept(end)
        self._claims[claim] = True

    def _shown_as(self, thing: Thing) -> int | None:
        shown = (index for index in self._pin_of_row if self._pins[index].verdict is not False)
        return next((index for index in shown if self._pins[index].thing == thing), None)

    def _add(self, thing: Thing) -> None:
        if (index := self._shown_as(thing)) is None:
            index = next(
                (index for index, pin in enumerate(self._pins) if pin.thing == thing), len(self._pins)
            )
            self._pins[index : index + 1] = self._pins[index : index + 1] or [Pin(thing)]
        self._set(index, True)
        self._pin_of_row.append(index)

    def _change(self, index: int, label: str | None = None, box: Box | None = None) -> None:
        self._accept(index)
        pin = self._pins[index]
        thing = Thing(label or pin.thing.label, box or pin.thing.box)
        if self._shown_as(thing) not in (None, index):
            raise InputError(f"that very box already holds a {thing.label}; reject one of the two")
        self._pins[index] = pin._replace(thing=thing)

    def _withdraw(self, key: int | Claim) -> None:
        if isinstance(key, int) and (pin := self._pins[key]).verdict is not None:
            first = (*pin.origins, pin.thing)[0]
            # Human relations and attributes need a human object, so one that has them stays accepted.
            carries = pin.verdict and any(its and key in ends for (_, ends), its in self._claims.items())
            if carries and first == pin.thing:
                raise InputError(
                    f"that {first.label} has human relations or attributes; withdraw those, or reject it"
                )
            self._pins[key] = Pin(first, pin.origins, carries or None)
        elif isinstance(key, int) or self._claims.pop(key, None) is None:
            raise InputError("that row carries no correction; to remove it, reject it")


def _without_accepted_boxes(pin: Pin, accepted: set[Thing]) -> Pin | None:
    """What remains of a pin that is not accepted, once those that are have taken their boxes."""
    if pin.verdict:
        return pin
    left = [one for one in (pin.origins if pin.verdict is None else pin.shapes) if one not in accepted]
    if not left:
        return None
    return pin._replace(thing=left[0]) if pin.thing in accepted else pin


def _at(rows: Sequence[T], row: int, kind: str) -> T:
    if not (isinstance(row, Integral) and 0 <= row < len(rows)):
        raise InputError(f"there is no {kind} {row!r}: the scene has {len(rows)}, counted from 0")
    return rows[row]


def _name(text: str) -> str:
    if len(name := normalise(text)) > LONGEST_NAME:
        raise InputError(f"a name has at most {LONGEST_NAME} characters")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError(f"the name {name!r} holds a character that is not text")
    return name
