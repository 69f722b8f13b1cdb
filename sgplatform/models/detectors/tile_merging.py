"""Merges the detections of several views: tiles, and the whole picture.

Two detections are of one object if they agree within the part of the picture that both views show. That holds
for the two halves of a car on a seam, and not for two cars that touch there.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats, Ints, Mask

EDGE = 8
"""A box that ends within this many pixels of a seam may go on beyond it."""
_AGREEING_IOU = 0.5
_RELABELLED_IOU = 0.8
"""Two tiles that draw this nearly the same box see one object, whatever they call it."""
_PART_SHARE = 0.8
_OUTWARDS = np.array([-1, -1, 1, 1])


@dataclass(frozen=True)
class ViewDetections:
    """In working pixels."""

    tiles: Floats
    """(T, 4): a grid that covers the picture."""
    views: Ints
    """(N,): the tile of each detection, or T for the whole picture."""
    boxes: Floats
    classes: Ints
    scores: Floats

    @cached_property
    def windows(self) -> Floats:
        return windows_of(self.tiles)[self.views]

    @cached_property
    def clear(self) -> Floats:
        """(N, 4): the part of each one's view in which no seam can have cut a box."""
        return _clear_parts(self.tiles)[self.views]

    @cached_property
    def cut(self) -> Mask:
        """(N, 4): the sides that lie on a seam."""
        return (self.boxes - self.clear) * _OUTWARDS > 0

    @cached_property
    def in_tile(self) -> Mask:
        return self.views < len(self.tiles)


@dataclass(frozen=True)
class Merged:
    box: Floats
    best: int
    """The detection that gives its label and score."""
    parts: list[int]
    """The detections that make up its box."""


def windows_of(tiles: Floats) -> Floats:
    """(T + 1, 4): the tiles, then the whole picture."""
    return np.vstack([tiles, geometry.enclosing(tiles[0], tiles[-1])])


def merge(seen: ViewDetections, least_whole: float) -> list[Merged]:
    """The best first. What only the whole picture shows must be `least_whole` long."""
    rows = np.flatnonzero(~_seen_better_next_door(seen))
    first, second = rows[_overlapping(seen.boxes[rows])]
    first, second = (each[seen.views[first] != seen.views[second]] for each in (first, second))
    groups = _grouped(seen, rows, first[first < second], second[first < second])
    long = geometry.sizes(seen.boxes).max(axis=1) >= least_whole
    groups = [group for group in groups if seen.in_tile[group[0]] or len(group) > 1 or long[group[0]]]
    found = sorted((_joined(seen, group) for group in groups), key=lambda each: -seen.scores[each.best])
    return _without_fragments(seen, found)


def _clear_parts(tiles: Floats) -> Floats:
    windows = windows_of(tiles)
    return windows + _OUTWARDS * np.where(windows == windows[-1], np.inf, -EDGE)


def _seen_better_next_door(seen: ViewDetections) -> Mask:
    """Pieces that a seam cuts and that end within the overlap: the next tile shows them and more."""
    better = np.zeros(len(seen.boxes), bool)
    clear = _clear_parts(seen.tiles)[:-1]
    for low, high in ((0, 2), (1, 3)):
        starts, ends = np.unique(clear[:, low]), np.unique(clear[:, high])
        step = np.searchsorted(starts, seen.clear[:, low])
        better |= seen.cut[:, low] & (seen.boxes[:, high] <= ends[step - 1])
        better |= seen.cut[:, high] & (seen.boxes[:, low] >= starts[(step + 1) % len(starts)])
    return better


def _overlapping(boxes: Floats) -> Ints:
    """(2, P): every ordered pair of boxes that meet, without the N² table that a mosaic would need."""
    shapes = shapely.box(*boxes.T)
    return shapely.STRtree(shapes).query(shapes)


def _grouped(seen: ViewDetections, rows: Ints, first: Ints, second: Ints) -> list[list[int]]:
    """Joins the pairs that agree best first, and never two detections from one view."""
    shared = _clipped(seen.windows[first], seen.windows[second])
    with np.errstate(invalid="ignore"):
        agreement = geometry.iou(_clipped(seen.boxes[first], shared), _clipped(seen.boxes[second], shared))
    alike = seen.classes[first] == seen.classes[second]
    relabelled = geometry.iou(seen.boxes[first], seen.boxes[second]) >= _RELABELLED_IOU
    relabelled &= seen.in_tile[first] & seen.in_tile[second]
    linked = np.flatnonzero(np.where(alike, agreement >= _AGREEING_IOU, relabelled))
    linked = linked[np.argsort(-(agreement + alike)[linked], kind="stable")]
    group_of, views = {row: [row] for row in rows.tolist()}, seen.views.tolist()
    for one, other in zip(first[linked].tolist(), second[linked].tolist(), strict=True):
        both = group_of[one] + group_of[other]
        if len({views[row] for row in both}) == len(both):
            group_of.update(dict.fromkeys(both, both))
    return [group for row, group in group_of.items() if row == group[0]]


def _joined(seen: ViewDetections, group: list[int]) -> Merged:
    """The box from the best tile that shows all of the object, else the whole picture, else its pieces."""
    if len(group) == 1:
        return Merged(seen.boxes[group[0]], group[0], group)
    rows = np.array(group)[np.lexsort((-seen.scores[group], ~seen.in_tile[group]))]
    extent = np.concatenate([seen.boxes[rows, :2].min(axis=0), seen.boxes[rows, 2:].max(axis=0)])
    complete = rows[geometry.contains(seen.clear[rows], extent)].tolist()
    best = group[seen.scores[group].argmax()]
    return Merged(seen.boxes[complete[0]] if complete else extent, best, complete[:1] or group)


def _without_fragments(seen: ViewDetections, found: list[Merged]) -> list[Merged]:
    """A piece of a winding path has a box that agrees with no other, but it lies within the path's."""
    boxes = np.array([each.box for each in found]).reshape(-1, 4)
    best = np.array([each.best for each in found], int)
    cut = set(np.nonzero(seen.cut)[0].tolist())
    lone_piece = np.array([len(each.parts) == 1 and each.parts[0] in cut for each in found], bool)
    part, whole = _overlapping(boxes)
    areas = geometry.area(boxes)
    inside = geometry.intersection(boxes[part], boxes[whole]) >= _PART_SHARE * areas[part]
    inside &= (areas[part] < areas[whole]) & (seen.classes[best[part]] == seen.classes[best[whole]])
    inside &= lone_piece[part] & (seen.scores[best[part]] <= seen.scores[best[whole]])
    fragments = set(part[inside].tolist())
    return [each for row, each in enumerate(found) if row not in fragments]


def _clipped(boxes: Floats, windows: Floats) -> Floats:
    return boxes.clip(np.tile(windows[:, :2], 2), np.tile(windows[:, 2:], 2))
