"""Finds places for tags where they hide neither each other nor the objects."""

import numpy as np

from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats

_GRID = np.stack(np.meshgrid(np.linspace(0.1, 0.9, 7), np.linspace(0.08, 0.92, 9)), axis=-1).reshape(-1, 2)
_AROUND = np.array([(0, -1), (0, 1), (-1, 0), (1, 0), (-0.7, -1), (0.7, -1), (-0.7, 1), (0.7, 1)])
_ARROW_STEPS = np.linspace(0, 1, 61)[:, None]
_BENDS = (0.12, -0.12, 0.3, -0.3, 0.55, -0.55, 0.9, -0.9)


class LabelPlacer:
    def __init__(self, size: tuple[int, int], boxes: Floats) -> None:
        self._size = np.array(size, dtype=float)
        self._boxes = boxes
        self._taken = np.empty((0, 4))
        self._lines = np.empty((0, 2))

    def object_tag(self, box: Floats, tag: Floats, partners: Floats, room: float) -> Floats | None:
        """In or beside the box, and `room` away from the tags that arrows join it to. None if crowded."""
        extent, middle = geometry.sizes(box), geometry.centres(box)
        inside, around = box[:2] + _GRID * extent, middle + _AROUND * (extent + tag) / 2
        places = self._rectangles(np.concatenate([inside, around]), tag)
        centres = geometry.centres(places)
        hidden = (geometry.intersection(places[:, None], self._boxes) / geometry.area(self._boxes)).sum(
            axis=1
        )
        off_centre = np.abs((centres - middle) / (extent + tag)).sum(axis=1)
        gaps = np.abs(centres[:, None] - geometry.centres(partners)) - (tag + geometry.sizes(partners)) / 2
        cramped = (1 - np.hypot(*gaps.clip(0).T).T / room).clip(0).sum(axis=1)
        crowded = self._crowding(places)
        best = np.argmin(30 * crowded + 5 * hidden + off_centre + 3 * cramped)
        return None if crowded[best] > 0.3 else self._take(places[best])

    def arrow(self, start: Floats, end: Floats, tag: Floats) -> tuple[Floats, Floats]:
        """The points of a curve from one tag to another, and the place on it for its own tag."""
        a, b = geometry.centres(start), geometry.centres(end)
        options = []
        for bend in _BENDS:
            curve = _curve(a, b, bend, reach=float(tag[0]))
            curve = curve[~(_within(curve, start, 2) | _within(curve, end, 2))]
            if len(curve) < 8:
                continue
            shares = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2])
            places = self._rectangles(curve[(shares * len(curve)).astype(int)], tag)
            outside = ((curve < 0) | (curve > self._size)).any(axis=1).mean()
            under_tags = _within(curve[:, None], self._taken, 0).any(axis=1).mean()
            covered = _within(curve[[0, -6, -1], None], places, 4).sum(axis=0)
            over_lines = _within(self._lines[:, None], places, 0).any(axis=0)
            costs = 30 * self._crowding(places) + 2 * covered + over_lines + np.abs(shares - 0.5)
            options.append(
                (costs.min() + abs(bend) + 10 * outside + 4 * under_tags, curve, places[costs.argmin()])
            )
        _, curve, place = min(options, key=lambda option: option[0])
        self._lines = np.concatenate([self._lines, curve])
        return curve, self._take(place)

    def _rectangles(self, centres: Floats, tag: Floats) -> Floats:
        corners = np.minimum(centres - tag / 2, self._size - tag).clip(0)
        return np.concatenate([corners, corners + tag], axis=1)

    def _crowding(self, places: Floats) -> Floats:
        return geometry.intersection(places[:, None], self._taken).sum(axis=1) / geometry.area(places)

    def _take(self, place: Floats) -> Floats:
        self._taken = np.concatenate([self._taken, [place + np.array([-2, -2, 2, 2])]])
        return place


def _curve(a: Floats, b: Floats, bend: float, reach: float) -> Floats:
    """A cubic Bézier curve. Between close tags it swings wide, and from a tag to itself it is a loop."""
    length = float(np.hypot(*(b - a)))
    along = (b - a) / length if length else np.array([1.0, 0.0])
    out = np.array([along[1], -along[0]]) * bend * max(length, 2 * reach, 160)
    spread = along * max(reach - length, 0) * abs(bend)
    first, second, t = a + (b - a) / 3 + out - spread, b - (b - a) / 3 + out + spread, _ARROW_STEPS
    return (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * first + t * second) + t**3 * b


def _within(points: Floats, rectangles: Floats, margin: float) -> geometry.Mask:
    return geometry.contains(rectangles + np.array([-margin, -margin, margin, margin]), np.tile(points, 2))
