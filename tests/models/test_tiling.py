"""The detector here knows the truth, and reports only the part of it that lies in its view."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sgplatform.errors import InputError
from sgplatform.models.detectors.base import Detections, Detector, Picture
from sgplatform.models.detectors.tile_merging import ViewDetections, merge
from sgplatform.models.detectors.tiled import TiledDetector
from sgplatform.models.detectors.tiles import TilingSettings
from sgplatform.scene import ImageInfo, Objects, geometry

SMALL = TilingSettings(True, min_scale=1, size=256, overlap=64)
TWO_TILES = np.array([[0, 0, 800, 992], [704, 0, 1504, 992]])


class Seer(Detector):
    """Learns where a view lies from its first pixel. A box's features are its corners in the picture."""

    version, labels, feature_size = "seer", ("car", "lawn"), 4

    def __init__(self, truth, noise=0, whole_sees=0, most=99):
        self.truth, self.noise, self.whole_sees, self.most = truth, noise, whole_sees, most
        self.batch_size, self.views, self.random = 8, [], np.random.default_rng(0)

    def input_size(self, width, height):
        return width, height

    def detect(self, pictures):
        if len(pictures) > self.most:
            raise torch.OutOfMemoryError
        assert len({picture.pixels.shape for picture in pictures}) == 1
        self.views += pictures
        return list(map(self._detect, pictures))

    def _detect(self, view):
        is_whole = view.pixels.shape[1] != view.image.width
        corner = np.tile(view.pixels[0, 0, :2] * (0 if is_whole else 32.0), 2)
        boxes = self.truth.boxes - corner + self.random.uniform(-1, 1, self.truth.boxes.shape) * self.noise
        boxes = boxes.clip(0, view.extent)
        sizes = geometry.sizes(boxes)
        seen = (sizes.min(axis=1) > 2) & (sizes.max(axis=1) >= is_whole * self.whole_sees)
        found = self.truth[seen].replace(boxes=boxes[seen], scores=self.random.uniform(0.5, 1, seen.sum()))
        objects = Objects.concatenate([view.given, found])
        return Detections(objects, (objects.boxes + corner).astype(np.float32))


def picture_of(width, height, known=None, scale=1):
    rows, columns = np.mgrid[:height, :width] // 32
    pixels = np.stack([columns, rows, 100 * (rows % 2)], axis=-1).astype(np.uint8)
    return Picture(ImageInfo("a.jpg", scale * width, scale * height), pixels, known or Objects())


@st.composite
def worlds(draw):
    """Cars that touch, as rectangles that divide the picture, and lawns of another division beneath them."""
    width, height = (32 * draw(st.integers(4, 24)) for _ in range(2))
    random = np.random.default_rng(draw(st.integers(0, 10_000)))

    def divided(box, depth):
        axis = int(np.argmax((box[2:] - box[:2]) * random.uniform(0.3, 1, 2)))
        if not depth or box[axis + 2] - box[axis] < 50:
            return [box] if random.random() < 0.8 else []
        first, second = box.copy(), box.copy()
        first[axis + 2] = second[axis] = random.integers(box[axis] + 24, box[axis + 2] - 24)
        return divided(first, depth - 1) + divided(second, depth - 1)

    cars, lawns = (divided(np.array([0, 0, width, height]), draw(st.integers(*n))) for n in ((3, 7), (0, 2)))
    return width, height, Objects(cars + lawns, ["car"] * len(cars) + ["lawn"] * len(lawns), sources="seer")


@settings(max_examples=150)
@given(worlds(), st.booleans(), st.sampled_from([0, 100]), st.sampled_from([0, 1.5]))
def test_each_object_is_found_once_and_whole(world, whole, whole_sees, noise):
    width, height, truth = world
    tiled = TiledDetector(Seer(truth, noise, whole_sees), replace(SMALL, whole=whole))
    (result,) = tiled.detect([picture_of(width, height)])
    found = result.objects
    close = np.abs(truth.boxes[:, None] - found.boxes).max(axis=-1) <= noise + 0.1
    close &= np.array(truth.labels, str)[:, None] == np.array(found.labels, str)
    assert (close.sum(axis=0) == 1).all() and (close.sum(axis=1) == 1).all()
    assert (np.diff(found.scores) <= 0).all()
    assert geometry.contains(found.boxes + np.array([-1, -1, 1, 1]), result.features).all()


@given(worlds(), st.booleans())
def test_given_boxes_come_first_with_their_own_features(world, whole):
    width, height, truth = world
    known = truth.replace(boxes=4 * truth.boxes + 3, sources="mine")
    tiled = TiledDetector(Seer(truth), replace(SMALL, whole=whole))
    (result,) = tiled.detect([picture_of(width, height, known, scale=4)])
    assert result.objects[: len(known)] == known
    assert result.features[: len(known)] == pytest.approx(known.boxes / 4)
    assert sorted(result.objects.boxes[len(known) :].tolist()) == sorted((4 * truth.boxes).tolist())


@given(st.integers(1, 20_000), st.integers(1, 20_000), st.integers(256, 2000), st.integers(64, 128))
def test_tiles_cover_the_picture_and_are_few(width, height, size, overlap):
    tiling = TilingSettings(size=size, overlap=overlap)
    working = tiling.working_size(width, height)
    tiles = tiling.tiles(*working)
    assert len(np.unique(geometry.sizes(tiles), axis=0)) == 1 and geometry.sizes(tiles).max() <= size
    for axis, length in enumerate(working):
        starts, ends = np.unique(tiles[:, axis]), np.unique(tiles[:, axis + 2])
        assert (starts[0], ends[-1]) == (0, length) and (ends[:-1] - starts[1:] >= overlap).all()
        assert len(starts) == 1 or (len(starts) - 1) * (size - overlap - 62) + overlap < length


@pytest.mark.parametrize(
    ("size", "working", "count"),
    [
        ((6000, 4000), (1504, 992), 2),
        ((1500, 1000), (1504, 992), 2),
        ((4000, 3000), (1504, 1120), 4),
        ((14_000, 14_000), (3488, 3488), 16),
        ((640, 480), (640, 480), 1),
    ],
)
def test_the_working_size(size, working, count):
    assert TilingSettings().working_size(*size) == working
    assert len(TilingSettings().tiles(*working)) == count


def merged(*sightings):
    views, boxes, classes, scores = map(np.array, zip(*sightings, strict=True))
    return [
        each.box.tolist()
        for each in merge(ViewDetections(TWO_TILES, views, boxes * 1.0, classes, scores), 96)
    ]


def test_an_object_that_two_tiles_name_differently_is_one():
    assert merged((0, [720, 10, 760, 60], 0, 0.5), (1, [721, 10, 761, 60], 1, 0.6)) == [[721, 10, 761, 60]]


def test_the_whole_picture_does_not_make_two_neighbours_one():
    left, right = [100, 100, 200, 150], [200, 100, 300, 150]
    assert merged((0, left, 0, 0.6), (0, right, 0, 0.5), (2, [100, 100, 300, 150], 0, 0.9)) == [left, right]


def test_the_pieces_of_a_slanting_fence_are_one():
    fence = [100, 100, 1400, 900]
    pieces = (0, [100, 100, 800, 400], 0, 0.5), (1, [704, 350, 1400, 900], 0, 0.5)
    assert merged(*pieces, (2, fence, 0, 0.6)) == [fence]


def test_a_detector_of_one_input_size_gets_that():
    seer = Seer(Objects())
    seer.input_size = lambda width, height: (200, 200)
    TiledDetector(seer, SMALL).detect([picture_of(512, 256)])
    assert {view.pixels.shape for view in seer.views} == {(200, 200, 3)}


def test_blank_tiles_are_skipped_and_batches_shrink_to_fit():
    seer, picture = Seer(Objects(), most=2), picture_of(640, 640)
    picture.pixels[:, :256] = 0
    TiledDetector(seer, SMALL).detect([picture])
    assert len(seer.views) == 6 + 1


@pytest.mark.parametrize("wrong", [{"min_scale": 0}, {"size": 100}, {"overlap": 600}, {"overlap": 0}])
def test_wrong_settings_are_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        TilingSettings(**wrong)
