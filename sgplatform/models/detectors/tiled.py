"""Any detector on large pictures: overlapping tiles for small objects, and the whole picture for areas."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sgplatform.backbones.batching import Batches
from sgplatform.models.detectors.base import Detections, Detector, Picture, scaled
from sgplatform.models.detectors.settings import STRIDE
from sgplatform.models.detectors.tile_merging import ViewDetections, merge, windows_of
from sgplatform.models.detectors.tiles import TilingSettings
from sgplatform.scene import Objects, geometry
from sgplatform.scene.geometry import Floats, Ints

_LARGE = 256
"""A tile shows too little around a box this long to tell where a lawn or a path ends."""


class TiledDetector(Detector):
    """An object's features come from the view that gave its box, or are the mean over its pieces."""

    batch_size = 1
    """A picture's tiles are the batch."""

    def __init__(self, detector: Detector, tiling: TilingSettings) -> None:
        self.detector, self.tiling, self.settings = detector, tiling, detector.settings
        self.version, self.labels = detector.version, detector.labels
        self.feature_version, self.feature_size = detector.feature_version, detector.feature_size
        self._batches = Batches(detector.batch_size)
        # Most detectors take any whole number of cells. Some, such as RT-DETR, have one input size.
        wide, tall = detector.input_size(2 * STRIDE, STRIDE), detector.input_size(STRIDE, 2 * STRIDE)
        self._only_size = wide if wide == tall else None

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        return self.tiling.working_size(width, height)

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        return list(map(self._detect, pictures))

    def _detect(self, picture: Picture) -> Detections:
        height, width, _ = picture.pixels.shape
        tiles, scale = self.tiling.tiles(width, height), np.array([width, height] * 2) / picture.extent
        windows, given = windows_of(tiles), picture.given.boxes * scale
        homes = _homes(given, windows)
        wants_whole = self.tiling.whole and len(tiles) > 1
        views = [
            self._view(picture, window, picture.given.replace(boxes=given)[homes == index])
            for index, window in enumerate(windows if wants_whole or len(tiles) in homes else tiles)
        ]
        answers = self._run(views[: len(tiles)]) + self._run(views[len(tiles) :])

        objects = Objects.concatenate([answer.objects for answer in answers])
        features = np.concatenate([answer.features for answer in answers])
        view_of = np.repeat(np.arange(len(views)), [len(answer.objects) for answer in answers])
        is_given = np.concatenate(
            [np.arange(len(its.objects)) < len(view.given) for view, its in zip(views, answers, strict=True)]
        )
        given_features = features[is_given][np.argsort(np.argsort(homes, kind="stable"))]
        usable = wants_whole | (view_of < len(tiles))
        if wants_whole and self.tiling.sees_whole_well(width, height):
            usable &= (view_of == len(tiles)) | (geometry.sizes(objects.boxes).max(axis=1) < _LARGE)
        rows = np.flatnonzero(~is_given & usable)
        objects, features, view_of = objects[rows], features[rows], view_of[rows]

        boxes = objects.boxes + np.tile(windows[view_of, :2], 2)
        classes = np.unique(objects.labels, return_inverse=True)[1]
        found = merge(ViewDetections(tiles, view_of, boxes, classes, objects.scores), self.tiling.overlap)
        merged = (np.array([each.box for each in found]).reshape(-1, 4) / scale).round(1)
        kept = np.flatnonzero((geometry.sizes(merged) > 0).all(axis=1))
        objects = objects[[found[row].best for row in kept]].replace(boxes=merged[kept])
        areas = geometry.area(boxes).astype(np.float32)
        pooled = [areas[rows] / areas[rows].sum() @ features[rows] for rows in (found[i].parts for i in kept)]
        return Detections(Objects.concatenate([picture.given, objects]), np.vstack([given_features, *pooled]))

    def _view(self, picture: Picture, window: Floats, given: Objects) -> Picture:
        """A picture of its own, whose boxes are in working pixels from the window's corner."""
        left, top, right, bottom = map(int, window)
        pixels, size = picture.pixels[top:bottom, left:right], (right - left, bottom - top)
        fits = max(size) <= self.tiling.size
        wanted = self._only_size or (size if fits else self.tiling.whole_size(*size))
        image = replace(picture.image, width=size[0], height=size[1], digest=None, paths=(), orientation=1)
        return Picture(
            image, scaled(pixels, wanted), given.replace(boxes=given.boxes - [left, top, left, top])
        )

    def _run(self, views: list[Picture]) -> list[Detections]:
        """The margin of a mosaic is one flat colour, and costs nothing."""
        needed = [len(view.given) > 0 or not view.blank for view in views]
        answers = iter(
            self._batches.map(self._detected, [v for v, n in zip(views, needed, strict=True) if n])
        )
        nothing = Detections(Objects(), np.zeros((0, self.feature_size), np.float32))
        return [next(answers) if is_needed else nothing for is_needed in needed]

    def _detected(self, views: Sequence[Picture]) -> list[Detections]:
        return self.detector.detect(
            [replace(view, pixels=np.ascontiguousarray(view.pixels)) for view in views]
        )


def _homes(boxes: Floats, windows: Floats) -> Ints:
    """For each box, the tile that holds it nearest its middle, or else the last window."""
    if len(windows) == 2:
        return np.zeros(len(boxes), int)
    boxes = boxes.clip(0, np.tile(windows[-1, 2:], 2))[:, None]
    distances = np.abs(geometry.centres(boxes) - geometry.centres(windows)).sum(axis=-1)
    distances[:, -1] = windows[-1].sum()
    return np.where(geometry.contains(windows, boxes), distances, np.inf).argmin(axis=1)
