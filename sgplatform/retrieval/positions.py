"""Predicates such as `@left`, which hold by two objects' boxes alone, whatever relations are stored."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

_MARK = "\t"
"""Begins a position in a pattern. No stored name holds a tab."""
_MARGIN, _NEAR_ZOOM = 0.1, 1.5


class Box(NamedTuple):
    """Arrays, or the Cypher for a node's properties."""

    x1: Any
    y1: Any
    x2: Any
    y2: Any


class _Cypher(str):
    """An expression with NumPy's operators, so that each rule is written once for arrays and for Cypher."""

    def _join(self, operator: str, other: object) -> "_Cypher":
        return _Cypher(f"({self} {operator} {other})")

    def __add__(self, other: object) -> "_Cypher":
        return self._join("+", other)

    def __sub__(self, other: object) -> "_Cypher":
        return self._join("-", other)

    def __mul__(self, other: object) -> "_Cypher":
        return self._join("*", other)

    def __lt__(self, other: object) -> Any:
        return self._join("<", other)

    def __and__(self, other: object) -> "_Cypher":
        return self._join("AND", other)

    def __or__(self, other: object) -> "_Cypher":
        return self._join("OR", other)

    def __invert__(self) -> "_Cypher":
        return _Cypher(f"(NOT {self})")

    def __abs__(self) -> "_Cypher":
        return _Cypher(f"abs({self})")


def _transposed(box: Box) -> Box:
    return Box(box.y1, box.x1, box.y2, box.x2)


def _left(a: Box, b: Box) -> Any:
    """The centre of either box is clear of the other's span."""
    return (a.x1 + a.x2 < b.x1 * 2) | (a.x2 * 2 < b.x1 + b.x2)


def _smaller(a: Box, b: Box) -> Any:
    return (a.x2 - a.x1) * (a.y2 - a.y1) < (b.x2 - b.x1) * (b.y2 - b.y1)


def _inside(a: Box, b: Box) -> Any:
    def across(a: Box, b: Box) -> Any:
        margin = (a.x2 - a.x1) * _MARGIN
        return (b.x1 - a.x1 < margin) & (a.x2 - b.x2 < margin)

    return across(a, b) & across(_transposed(a), _transposed(b)) & _smaller(a, b)


def _near(a: Box, b: Box) -> Any:
    def across(a: Box, b: Box) -> Any:
        return abs(a.x1 + a.x2 - b.x1 - b.x2) < (a.x2 - a.x1 + b.x2 - b.x1) * _NEAR_ZOOM

    return across(a, b) & across(_transposed(a), _transposed(b))


_RULES: dict[str, Callable[[Box, Box], Any]] = {
    "@left": _left,
    "@right": lambda a, b: _left(b, a),
    "@above": lambda a, b: _left(_transposed(a), _transposed(b)),
    "@below": lambda a, b: _left(_transposed(b), _transposed(a)),
    "@inside": _inside,
    "@around": lambda a, b: _inside(b, a),
    "@near": _near,
    "@far": lambda a, b: ~_near(a, b),
    "@smaller": _smaller,
    "@larger": lambda a, b: _smaller(b, a),
}
POSITIONS = tuple(_RULES)


def as_predicates(position: str) -> tuple[str, ...]:
    return (_MARK + position,)


def position_in(predicates: tuple[str, ...] | None) -> str | None:
    return predicates[0].removeprefix(_MARK) if predicates and predicates[0].startswith(_MARK) else None


def holds_between(position: str, boxes: "np.ndarray") -> "np.ndarray":
    """(N, N) for boxes (N, 4): whether the row's box has this position to the column's."""
    return _RULES[position](Box(*boxes.T[:, :, None]), Box(*boxes.T[:, None]))


def holds_for(position: str, subjects: "np.ndarray", targets: "np.ndarray") -> "np.ndarray":
    """The same for pairs of boxes, (P, 4) each."""
    return _RULES[position](Box(*subjects.T), Box(*targets.T))


def cypher_for(position: str, subject: str, target: str) -> str:
    """The same condition on two `Object` nodes."""
    return _RULES[position](
        *(Box(*(_Cypher(f"{node}.{side}") for side in Box._fields)) for node in (subject, target))
    )
