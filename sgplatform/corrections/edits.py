"""The edits that a reviewer can make. Rows are those of `Review.scene`."""

from dataclasses import dataclass
from typing import Literal

from sgplatform.scene.corrections import Kind

Corners = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels of the upright picture. What lies outside the picture is cut off."""


@dataclass(frozen=True)
class Accept:
    """Make a prediction a human label, along with the objects that carry it."""

    kind: Kind
    row: int


@dataclass(frozen=True)
class Reject:
    """Say that a prediction or a label is false. An object takes its relations and attributes along."""

    kind: Kind
    row: int


@dataclass(frozen=True)
class Rename:
    """Accept it under another name, and reject the old one."""

    kind: Kind
    row: int
    name: str


@dataclass(frozen=True)
class Move:
    """Accept an object with another box."""

    row: int
    box: Corners


@dataclass(frozen=True)
class AddObject:
    """Later edits of the same call know it by the next row after the scene's objects."""

    label: str
    box: Corners


@dataclass(frozen=True)
class AddRelation:
    subject: int
    predicate: str
    object: int


@dataclass(frozen=True)
class AddAttribute:
    owner: int
    name: str


@dataclass(frozen=True)
class Withdraw:
    """Forget one correction. A `rejection` goes by its row in `Review.rejections`."""

    kind: Literal["object", "relation", "attribute", "rejection"]
    row: int


@dataclass(frozen=True)
class MarkReviewed:
    """Take the scene out of the review queue, and change nothing."""


Edit = Accept | Reject | Rename | Move | AddObject | AddRelation | AddAttribute | Withdraw | MarkReviewed
